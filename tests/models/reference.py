"""A model's own library's answers, in the exporter's environment. Each line of input is a call, in JSON."""

import json
import sys
from pathlib import Path

import timm
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense
from transformers.image_utils import load_image


def embeddings(model, texts):
    return SentenceTransformer(model, device="cpu").encode(texts).tolist()


def cosines(model, first, second, prompt):
    network = SentenceTransformer(model, device="cpu")
    vectors = [network.encode(texts, prompt=prompt, normalize_embeddings=True) for texts in (first, second)]
    return (vectors[0] * vectors[1]).sum(axis=1).tolist()


def relevance(model, pairs):
    return CrossEncoder(model, device="cpu").predict(pairs).tolist()


def text_classes(model, texts):
    return transformers.pipeline("text-classification", model, device="cpu")(texts, truncation=True)


def image_classes(model, paths):
    if model.startswith("timm/"):
        network = timm.create_model(f"hf_hub:{model}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        best = network(torch.stack([transform(load_image(path)) for path in paths])).softmax(dim=1).max(dim=1)
        return [{"label": f"LABEL_{index}", "score": float(score)} for score, index in zip(*best, strict=True)]
    pipeline = transformers.pipeline("image-classification", model, image_processor=_processor(model), device="cpu")
    return [found[0] for found in pipeline(paths)]


def image_embeddings(model, paths):
    network = transformers.AutoModel.from_pretrained(model)
    pixels = _processor(model)([*map(load_image, paths)], return_tensors="pt")
    return getattr(network, "get_image_features", network)(**pixels).pooler_output.flatten(1).tolist()


def with_dense_layer(model, folder, texts):
    """Saves the model with a further step and a default prompt, and embeds the texts with it."""
    transformer, pooling, normalize = SentenceTransformer(model, device="cpu")
    modules = [transformer, pooling, Dense(384, 48), normalize]
    network = SentenceTransformer(modules=modules, prompts={"query": "Find: "}, default_prompt_name="query")
    network.save(folder, create_model_card=False)
    return embeddings(folder, texts)


def tiny_clip(folder, paths):
    """Saves an untrained CLIP, and embeds the images with it."""
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.CLIPConfig(text_config=tower, vision_config=tower, projection_dim=16)
    transformers.CLIPModel(config).save_pretrained(folder)
    Path(folder, "preprocessor_config.json").write_text('{"feature_extractor_type": "CLIPFeatureExtractor"}')
    return image_embeddings(folder, paths)


def _processor(model):
    return transformers.AutoImageProcessor.from_pretrained(model, backend="pil")


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    with torch.no_grad():
        for function, *arguments in map(json.loads, sys.stdin):
            print(json.dumps(globals()[function](*arguments)), file=answers, flush=True)
