"""Rewrite an fp32 graph in fp16 or int8. Its inputs and outputs stay as they were."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from wattrun.errors import FatalError
from wattrun.inference.precision.quantize import Scheme, choose_scheme, quantize_weights
from wattrun.inference.providers import Provider
from wattrun.inference.session import Feeds, Session, explain

MAX_BYTES = 2_000_000_000
"""Protobuf cannot hold a larger graph in memory."""
MICROSOFT = "com.microsoft"
SMALLEST_SIDE = 16


def to_fp16(path: Path) -> bytes:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = _load(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            return bytes(convert_float_to_float16(model, keep_io_types=True).SerializeToString())
    except Exception as error:
        raise FatalError(f"it could not be converted ({explain(error)})") from None


@dataclass(frozen=True)
class _Product:
    """`output = activation @ weights + bias`, with constant weights."""

    activation: str
    weights: np.ndarray
    output: str
    bias: str | None = None


def to_int8(path: Path, calibration: Sequence[Feeds], threads: int, *, signed: bool) -> bytes:
    """Quantise each product with constant weights. Every token has its own scale, so batch-mates play no part."""
    model = _load(path)
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    products = {index: found for index, node in enumerate(model.graph.node) if (found := _product(node, constants))}
    if not products or opset < 11:
        raise FatalError("int8 needs a graph of opset 11 or later with large MatMul or Gemm weights")
    seen = _observe(model, sorted({product.activation for product in products.values()}), calibration, threads)

    builder = _Builder(opset, signed)
    for index, node in enumerate(model.graph.node):
        if not (product := products.get(index)):
            builder.nodes.append(node)
            continue
        if product.activation not in builder.quantized:
            readers = [other.weights for other in products.values() if other.activation == product.activation]
            builder.quantize(product.activation, choose_scheme(*seen[product.activation], readers))
        builder.multiply(product)
    _drop_unread(model.graph, {model.graph.node[index].input[1] for index in products}, builder.nodes)
    model.graph.initializer.extend(builder.constants)
    model.graph.ClearField("node")
    model.graph.node.extend(builder.nodes)
    if all(entry.domain != MICROSOFT for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return bytes(model.SerializeToString())


@dataclass(frozen=True)
class _Quantized:
    """The names of an activation's 8-bit levels, their zero, each token's step, and the outlier channels."""

    scheme: Scheme
    levels: str
    zero: str
    step: str
    outliers: str


class _Builder:
    def __init__(self, opset: int, signed: bool) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.quantized: dict[str, _Quantized] = {}
        self._opset, self._signed = opset, signed

    def quantize(self, activation: str, scheme: Scheme) -> None:
        smooth = self._node("Mul", activation, scheme.factors)
        above = self._node("Mul", self._reduce("ReduceMax", smooth), np.float32(1 / (255 - scheme.zero)))
        below = self._node("Mul", self._reduce("ReduceMin", smooth), np.float32(-1 / scheme.zero))
        step = self._node("Max", above, below, np.float32(1e-20))
        zero = self._name(np.int8(scheme.zero - 128) if self._signed else np.uint8(scheme.zero))
        in_steps = self._node("Mul", smooth, self._node("Reciprocal", step))
        levels = self._node("QuantizeLinear", in_steps, np.float32(1), zero)
        outliers = self._node("Gather", activation, scheme.outliers, axis=-1)
        self.quantized[activation] = _Quantized(scheme, levels, zero, step, outliers)

    def multiply(self, product: _Product) -> None:
        given = self.quantized[product.activation]
        weights, scales = quantize_weights(product.weights, given.scheme)
        if self._signed:
            sums = self._node("MatMulInteger", given.levels, weights, given.zero)
            result = self._node("Mul", self._node("Cast", sums, to=TensorProto.FLOAT), scales)
        else:
            inputs = given.levels, weights, np.float32(1), scales, given.zero
            result = self._node("MatMulIntegerToFloat", *inputs, domain=MICROSOFT)
        exact = self._node("MatMul", given.outliers, product.weights[given.scheme.outliers])
        result = self._node("Add", self._node("Mul", result, given.step), exact)
        if product.bias:
            self._node("Add", result, product.bias)
        self.nodes[-1].output[0] = product.output

    def _reduce(self, kind: str, value: str) -> str:
        return self._node(kind, value, np.array([-1])) if self._opset >= 18 else self._node(kind, value, axes=[-1])

    def _node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"wattrun_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [*map(self._name, inputs)], [name], name, **attributes))
        return name

    def _name(self, value: Any) -> str:
        """A name as it is, and anything else as a new constant."""
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"wattrun_constant_{len(self.constants)}"))
        return str(self.constants[-1].name)


def _load(path: Path) -> onnx.ModelProto:
    if sum(file.stat().st_size for file in path.parent.rglob("*")) > MAX_BYTES:
        raise FatalError("only a model under 2 GB can be converted")
    return onnx.load(path)


def _product(node: onnx.NodeProto, constants: dict[str, TensorProto]) -> _Product | None:
    if node.op_type not in ("MatMul", "Gemm") or (tensor := constants.get(node.input[1])) is None:
        return None
    if tensor.data_type != TensorProto.FLOAT or len(tensor.dims) != 2 or min(tensor.dims) < SMALLEST_SIDE:
        return None
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if settings.get("transA") or settings.get("alpha", 1) != 1 or settings.get("beta", 1) != 1:
        return None
    weights = numpy_helper.to_array(tensor)
    return _Product(node.input[0], weights.T if settings.get("transB") else weights, node.output[0], *node.input[2:])


def _drop_unread(graph: onnx.GraphProto, replaced: set[str], nodes: Sequence[onnx.NodeProto]) -> None:
    if any(attribute.HasField("g") for node in nodes for attribute in node.attribute):
        return  # A subgraph may read them. ONNX Runtime finds out.
    ports = {port.name for port in [*graph.input, *graph.output]}
    unread = replaced - ports - {name for node in nodes for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in unread:
            del graph.initializer[index]


def _observe(
    model: onnx.ModelProto, names: list[str], calibration: Sequence[Feeds], threads: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each activation, the largest size that each channel takes, and a few of its tokens."""
    own = len(model.graph.output)
    extra = set(names) - {output.name for output in model.graph.output}
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in sorted(extra))
    session = Session(model.SerializeToString(), "the model", Provider(threads))
    del model.graph.output[own:]

    def measure(feeds: Feeds) -> list[np.ndarray]:
        try:
            values = [value.reshape(-1, value.shape[-1]) for value in session.run(feeds, names)]
        except Exception:  # The row is rejected, with its reason, when its shard runs.
            return []
        return [np.stack([np.abs(tokens).max(axis=0), tokens[len(tokens) // 2]]) for tokens in values]

    with ThreadPoolExecutor(threads) as pool:
        rows = [row for row in pool.map(measure, calibration) if row and all(np.isfinite(part).all() for part in row)]
    if not rows:
        raise FatalError("there are no rows to calibrate it on")
    stacks = (np.stack(parts) for parts in zip(*rows, strict=True))
    return {name: (stack[:, 0].max(axis=0), stack[:, 1]) for name, stack in zip(names, stacks, strict=True)}
