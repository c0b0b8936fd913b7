# /// script
# requires-python = "==3.14.*"
# dependencies = [
#     "onnxruntime~=1.32",
#     "onnxscript~=0.7.2",
#     "sentencepiece",
#     "timm~=1.1",
#     "torch~=2.16.0",
#     "transformers~=5.27.1",
# ]
# ///
"""`script.py SOURCE TARGET` writes a transformers model as ONNX, and checks it against PyTorch.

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

OPSET = 18
TOLERANCE = 1e-3
"""The largest difference from PyTorch, as a share of the output's largest value."""
MAX_INLINE_BYTES = 1 << 30

_SAFELY = {"local_files_only": True, "trust_remote_code": False}
_WORDS = "The quick brown fox jumps over 13 lazy dogs, and naïvely asks why. "
_HEADS = {
    "ForSequenceClassification": transformers.AutoModelForSequenceClassification,
    "ForImageClassification": transformers.AutoModelForImageClassification,
}
_ENCODERS = ("Model", "ForMaskedLM", "ForPreTraining")

Batch = dict[str, Any]


class Outputs(torch.nn.Module):  # type: ignore[misc]
    """The network with its inputs in order, and only the outputs that a task can use."""

    def __init__(self, network: Any, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.network, self.inputs, self.outputs = network, inputs, outputs

    def forward(self, *values: Any) -> tuple[Any, ...]:
        features: list[Any] = []
        if "image_embeds" in self.outputs:
            hook = self.network.classifier.register_forward_pre_hook(lambda _, given: features.append(given[0]))
        made = dict(self.network(**dict(zip(self.inputs, values, strict=True))))
        if features:
            hook.remove()
            made["image_embeds"] = features[0].flatten(1)
        return tuple(made[name] for name in self.outputs)


def export(source: Path, target: Path) -> None:
    network = load(source)
    batches = text_batches(source, target, network) if network.main_input_name == "input_ids" else images(source)
    inputs = list(batches[0])
    outputs = output_names(network, batches[0])
    wrapped = Outputs(network, inputs, outputs).eval()
    axes = {0: "batch", 1: "tokens"} if "input_ids" in inputs else {0: "batch"}
    torch.onnx.export(
        wrapped,
        tuple(batches[0].values()),
        target / "model.onnx",
        input_names=inputs,
        output_names=outputs,
        dynamic_shapes=(tuple(axes for _ in inputs),),
        opset_version=OPSET,
        external_data=network.get_memory_footprint() > MAX_INLINE_BYTES,
        verbose=False,
    )
    difference = worst_difference(wrapped, target / "model.onnx", batches)
    if not difference <= TOLERANCE:
        sys.exit(f"its ONNX form differs from PyTorch by {difference:.2g}, and the limit is {TOLERANCE:g}")
    versions = {name: version(name) for name in ("torch", "transformers", "onnxscript")}
    (target / "export.json").write_text(json.dumps({"difference": difference, "versions": versions}))


def load(source: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(source, **_SAFELY)
    kind = (config.architectures or ["ForImageClassification" if hasattr(config, "pretrained_cfg") else "Model"])[0]
    loader = next((loader for ending, loader in _HEADS.items() if kind.endswith(ending)), transformers.AutoModel)
    if loader is transformers.AutoModel and not (kind.endswith(_ENCODERS) or (source / "modules.json").exists()):
        sys.exit(f"it is a {kind}, and only encoders and classifiers of texts or images can be")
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


def output_names(network: Any, batch: Batch) -> list[str]:
    made = network(**batch)
    if "input_ids" in batch:
        return ["logits" if "logits" in made else "last_hidden_state"]
    if "logits" in made:
        return ["logits", "image_embeds"] if hasattr(network, "classifier") else ["logits"]
    return [name for name in ("last_hidden_state", "pooler_output") if name in made]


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
            export(*map(Path, sys.argv[1:]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")
