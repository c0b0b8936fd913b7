# /// script
# requires-python = "==3.14.*"
# dependencies = [
#     "onnxruntime~=1.32",
#     "onnxscript~=0.7.2",
#     "sentence-transformers~=6.3",
#     "sentencepiece",
#     "timm~=1.1",
#     "torch~=2.16.0",
#     "transformers~=5.27.1",
# ]
# ///
"""`script.py SOURCE TARGET [STEP=FOLDER...]` writes a transformers model as ONNX, and checks it against PyTorch.

The steps are those of sentence-transformers that the graph has to hold.
It runs in an environment of its own, without wattrun, because transformers needs an older tokenizers than ours.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from onnx_ir.passes.common import ClearMetadataAndDocStringPass  # type: ignore[import-not-found]

OPSET = 20
"""The first with Gelu, which a CPU computes much faster whole than in its parts."""
TOLERANCE = 1e-3
"""The largest difference from PyTorch, as a share of the output's largest value."""
MAX_INLINE_BYTES = 1 << 30

_SAFELY = {"local_files_only": True, "trust_remote_code": False}
_WORDS = "The quick brown fox jumps over 13 lazy dogs, and naïvely asks why. "
_HEADS = {
    "ForSequenceClassification": transformers.AutoModelForSequenceClassification,
    "ForImageClassification": transformers.AutoModelForImageClassification,
}
_PARTS = ("EncoderModel", "VisionModel", "VisionModelWithProjection")
_ENCODERS = (*_PARTS, "Model", "ForMaskedLM", "ForPreTraining")
_OUTPUTS = ("logits", "last_hidden_state", "pooler_output", "image_embeds", "sentence_embedding")

Batch = dict[str, Any]


class Outputs(torch.nn.Module):  # type: ignore[misc]
    """The network with its inputs in order, and only the outputs that a task can use."""

    def __init__(self, network: Any, inputs: list[str], steps: list[Any]) -> None:
        super().__init__()
        self.network, self.inputs, self.steps = network, inputs, torch.nn.Sequential(*steps)

    def forward(self, *values: Any) -> tuple[Any, ...]:
        return tuple(self.by_name(dict(zip(self.inputs, values, strict=True))).values())

    def by_name(self, batch: Batch) -> Batch:
        made = self._for_texts(batch) if "input_ids" in batch else self._for_images(batch)
        return {name: made[name] for name in _OUTPUTS if name in made}

    def _for_texts(self, batch: Batch) -> Batch:
        made = {name: value for name, value in self.network(**batch).items() if name != "pooler_output"}
        return made | self.steps({**batch, "token_embeddings": made["last_hidden_state"]}) if self.steps else made

    def _for_images(self, batch: Batch) -> Batch:
        if hasattr(self.network, "get_image_features"):
            return {"image_embeds": self.network.get_image_features(**batch).pooler_output}
        if not hasattr(self.network, "classifier"):
            return dict(self.network(**batch))
        given: list[Any] = []  # What a classifier's last layer is given serves as an embedding.
        with self.network.classifier.register_forward_pre_hook(lambda _, values: given.extend(values)):
            return {"logits": self.network(**batch).logits, "image_embeds": given[0].flatten(1)}


def export(source: Path, target: Path, steps: list[str]) -> None:
    network = load(source)
    sees = network.main_input_name == "pixel_values" or (source / "preprocessor_config.json").exists()
    batches = images(source) if sees else text_batches(source, target, network)
    inputs = list(batches[0])
    wrapped = Outputs(network, inputs, [load_step(source, *step.split("=")) for step in steps]).eval()
    axes = {0: "batch", 1: "tokens"} if "input_ids" in inputs else {0: "batch"}
    program = torch.onnx.export(
        wrapped,
        tuple(batches[0].values()),
        input_names=inputs,
        output_names=list(wrapped.by_name(batches[0])),
        dynamic_shapes=(tuple(axes for _ in inputs),),
        opset_version=OPSET,
        verbose=False,
    )
    ClearMetadataAndDocStringPass()(program.model)  # Stack traces, with this machine's paths.
    program.save(target / "model.onnx", external_data=network.get_memory_footprint() > MAX_INLINE_BYTES)
    difference = worst_difference(wrapped, target / "model.onnx", batches)
    if not difference <= TOLERANCE:
        sys.exit(f"its ONNX form differs from PyTorch by {difference:.2g}, and the limit is {TOLERANCE:g}")
    versions = {name: version(name) for name in ("torch", "transformers", "onnxscript")}
    (target / "export.json").write_text(json.dumps({"difference": difference, "versions": versions}))


def load(source: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(source, **_SAFELY)
    kind = (config.architectures or ["ForImageClassification" if hasattr(config, "pretrained_cfg") else "Model"])[0]
    is_encoder = (kind.endswith(_ENCODERS) and "LMHead" not in kind) or (source / "modules.json").exists()
    if not (loader := next((loader for ending, loader in _HEADS.items() if kind.endswith(ending)), None)):
        if not is_encoder:
            sys.exit(f"it is a {kind}, and only encoders and classifiers of texts or images can be")
        # AutoModel would give T5's encoder a decoder, and CLIP's image tower no projection.
        loader = getattr(transformers, kind) if kind.endswith(_PARTS) else transformers.AutoModel
    if getattr(config, "quantization_config", None):
        sys.exit("its weights are quantised")
    # A config can name an attention kernel, which is code from another repository.
    options = {"attn_implementation": "eager", "use_safetensors": True, "dtype": torch.float32}
    network, found = loader.from_pretrained(source, output_loading_info=True, **options, **_SAFELY)
    # transformers fills missing weights with random numbers.
    untrained = {name for name in found["missing_keys"] if not name.startswith("pooler.")}
    if untrained:
        sys.exit(f"its weights lack {min(untrained)}")
    if found["missing_keys"]:
        network.pooler = None
    network.config.use_cache = False
    return network.eval()


def load_step(source: Path, kind: str, folder: str) -> Any:
    from sentence_transformers.sentence_transformer import modules  # type: ignore[import-not-found]

    return getattr(modules, kind).load(str(source), subfolder=folder, **_SAFELY)


def text_batches(source: Path, target: Path, network: Any) -> list[Batch]:
    """The first is traced. The others differ from it in every way that a graph could have frozen."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, padding_side="right", **_SAFELY)
    tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"))
    longest = min(tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 512), 512)
    texts = [[[_WORDS, "Yes.", _WORDS * 2]], [["No"]], [[_WORDS * 60, "Why?"], ["So.", _WORDS]]]
    options = {"padding": True, "truncation": True, "max_length": longest, "return_tensors": "pt"}
    return [dict(tokenizer(*columns, **options)) for columns in texts]


def images(source: Path) -> list[Batch]:
    from PIL import Image

    processor = transformers.AutoImageProcessor.from_pretrained(source, **_SAFELY)
    noise = np.random.default_rng(0).integers(256, size=(3, 24, 32, 3), dtype=np.uint8)
    photos = [Image.fromarray(pixels).resize((320, 240)) for pixels in noise]
    return [{"pixel_values": processor(photos[:rows], return_tensors="pt")["pixel_values"]} for rows in (2, 1, 3)]


def worst_difference(wrapped: Outputs, graph: Path, batches: list[Batch]) -> float:
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    differences = []
    for batch in batches:
        answers = session.run(None, {port.name: batch[port.name].numpy() for port in session.get_inputs()})
        for found, wanted in zip(answers, wrapped(*batch.values()), strict=True):
            differences.append(np.abs(found - wanted.numpy()).max() / np.abs(wanted.numpy()).max())
    return float(np.max(differences))


if __name__ == "__main__":
    try:
        with torch.no_grad():
            export(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")
