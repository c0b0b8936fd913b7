"""What a model's graph says. Parsing is slow, so each question first looks for its words in the file's bytes."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from wattrun.errors import InputError

GRAPH = "model.onnx"

_EXTERNAL_DATA_KEY = b"\n\x08location\x12"
_MOVES = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Concat", "Gather", "Slice"}
_ROUNDS = {"QuantizeLinear", "DequantizeLinear"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Neg", "Reciprocal"}
_FINAL = {"Sigmoid", "HardSigmoid", "Softmax", "Exp"}
_SIZED_BY_VALUES = {"NonZero", "NonMaxSuppression", "Compress", "Unique"}


def external_data(content: bytes, uri: str) -> list[str]:
    """The files that hold its weights, if it keeps them outside."""
    if _EXTERNAL_DATA_KEY not in content:
        return []
    from onnx.external_data_helper import _get_all_tensors

    tensors: Any = _get_all_tensors(_parse(content, uri))
    names = sorted({entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"})
    for name in map(PurePosixPath, names):
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"{uri} keeps weights outside its own folder, in {name}. Export it with them beside it.")
    return names


def last_operator(folder: Path, output: str) -> str | None:
    """The operator that gives an output its values, past any that only move or round them.

    A sigmoid also counts if arithmetic with constants follows it, as in `5 * sigmoid(x)` or `1 / (1 + exp(-x))`.
    """
    from onnx.inliner import inline_local_functions

    model = _parse((folder / GRAPH).read_bytes())
    nodes = (inline_local_functions(model) if model.functions else model).graph.node
    makers = {name: node for node in nodes if node.op_type != "Constant" for name in node.output}
    passed = []
    while node := makers.get(output):
        computed = [name for name in node.input if name in makers]
        if node.op_type in _MOVES | _ROUNDS:
            output = node.input[0]
        elif node.op_type in _ARITHMETIC and len(computed) == 1:
            output = computed[0]
            passed.append(node.op_type)
        else:
            passed.append(node.op_type)
            break
    return passed[-1] if _FINAL.intersection(passed) else next(iter(passed), None)


def class_names(folder: Path) -> list[str] | None:
    """Those of a classifier from scikit-learn, XGBoost or the like. Of several, the last one gives the answer."""
    if b"classlabels_" not in (content := (folder / GRAPH).read_bytes()):
        return None
    attributes = [attribute for node in _parse(content).graph.node for attribute in node.attribute]
    named = [[*map(bytes.decode, one.strings), *map(str, one.ints)] for one in attributes if "classlabels_" in one.name]
    return named[-1] if named else None


def uneven_outputs(folder: Path) -> list[str] | None:
    """Outputs that have a line for each find, as a detector's do, and not one for each row."""
    content = (folder / GRAPH).read_bytes()
    if not re.search(b'"(?s:.)(?:%b)' % "|".join(_SIZED_BY_VALUES).encode(), content):
        return None
    graph = _parse(content).graph
    from_values, uneven = {port.name for port in graph.input} - {one.name for one in graph.initializer}, set[str]()
    for node in graph.node:
        inner = list(_with_inner(node))
        reads = {name for one in inner for name in one.input}
        if reads & uneven or (reads & from_values and any(one.op_type in _SIZED_BY_VALUES for one in inner)):
            uneven.update(filter(None, node.output))
        if reads & from_values and node.op_type not in ("Shape", "Size"):
            from_values.update(filter(None, node.output))
    batch_axes = {axis.dim_param for port in graph.input for axis in port.type.tensor_type.shape.dim[:1]} - {""}
    ports = [(port.name, port.type.tensor_type.shape.dim) for port in graph.output if port.name in uneven]
    return [
        name for name, axes in ports if not (axes and (axes[0].dim_value or axes[0].dim_param in batch_axes))
    ] or None


def _with_inner(node: Any) -> Iterator[Any]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner(inner)


def _parse(content: bytes, uri: str = "The model") -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        raise InputError(f"{uri} is not a valid ONNX file. Export or download it again.") from None
