"""Run each product with constant weights in 8 bits. No scale comes from the batch, so batch-mates play no part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto, TensorProto

from wattrun.errors import FatalError
from wattrun.inference.graphs.graph import MICROSOFT, Graph, attributes_of
from wattrun.inference.precision.calibration import observe
from wattrun.inference.precision.quantize import Scheme, choose_scheme, quantize_weights
from wattrun.inference.session import Feeds

SMALLEST_SIDE = 16
NORM_HEADROOM, ATTENTION_HEADROOM = 1.1, 2.0
"""How far a fixed scale reaches beyond the values that calibration saw. Attention's output varies more."""
GELU_LEAST = -0.17
LEFT_IN_FP32 = (0, 1 / 8, 1 / 4, 1 / 2)
"""The shares of the activations, noisiest first, that one attempt after another leaves as they were."""


@dataclass(frozen=True)
class _Product:
    """`output = activation @ weights + bias`."""

    activation: str
    weights: np.ndarray
    bias: np.ndarray
    output: str


def int8_graphs(graph: Graph, calibration: Sequence[Feeds], threads: int, *, signed: bool) -> Iterator[Graph]:
    """The quickest conversion first, and then ever more careful ones."""
    readers = graph.readers()
    products: dict[str, list[_Product]] = {}
    for product in filter(None, (_product(graph, node, readers) for node in graph.nodes())):
        products.setdefault(product.activation, []).append(product)
    if not products:
        raise FatalError("it has no large MatMul, Gemm or Conv with fp32 weights")
    seen = observe(graph, {name: len(group[0].weights) for name, group in products.items()}, calibration, threads)
    # Where only the first token runs, there is little to gain, and too little to calibrate on.
    names = [name for name in products if 2 * seen[name].count > max(one.count for one in seen.values())]
    schemes: dict[str, Scheme] = {}
    rounded: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for name in names:
        tokens, weights = seen[name].tokens, np.concatenate([product.weights for product in products[name]], axis=1)
        schemes[name] = scheme = choose_scheme(tokens, seen[name].bounds, weights, _headroom(graph, name))
        rounded[name] = quantize_weights(weights / scheme.factors[:, None], tokens * scheme.factors)
    names.sort(key=lambda name: schemes[name].noise, reverse=True)
    del seen
    for skipped in sorted({round(share * len(names)) for share in LEFT_IN_FP32}):
        converted, chosen = graph.copy(), names[skipped:]
        folded = _folds(
            graph, {name: schemes[name] for name in chosen}, [p for n in chosen for p in products[n]], readers
        )
        for name in chosen:
            scaled = (
                name
                if name in folded or (schemes[name].factors == 1).all()
                else converted.add("Mul", name, schemes[name].factors)
            )
            given = _quantize(converted, scaled, schemes[name], signed)
            edges = np.cumsum([len(product.bias) for product in products[name]])[:-1]
            parts = (np.split(array, edges, axis=-1) for array in rounded[name])
            for product, levels, scales in zip(products[name], *parts, strict=True):
                factors = next((schemes[n].factors for n, value in folded.items() if value == product.output), 1)
                _multiply(converted, given, levels, scales * factors, replace(product, bias=product.bias * factors))
        yield converted


def _product(graph: Graph, node: NodeProto, readers: dict[str, list[NodeProto | None]]) -> _Product | None:
    if node.op_type not in ("MatMul", "Gemm") or (weights := graph.constants.get(node.input[1])) is None:
        return None
    if weights.dtype != np.float32 or weights.ndim != 2 or min(weights.shape) < SMALLEST_SIDE:
        return None
    settings = attributes_of(node)
    if settings.get("transA") or settings.get("alpha", 1) != 1 or settings.get("beta", 1) != 1:
        return None
    weights, output = weights.T if settings.get("transB") else weights, node.output[0]
    after, *others = readers[output]

    def is_bias(name: str) -> bool:
        return name in graph.constants and graph.constants[name].shape == weights.shape[1:]

    if own := "".join(node.input[2:]):
        return _Product(node.input[0], weights, graph.constants[own], output) if is_bias(own) else None
    if after and not others and after.op_type == "Add" and (bias := next(filter(is_bias, after.input), None)):
        return _Product(node.input[0], weights, graph.constants[bias], after.output[0])
    return _Product(node.input[0], weights, np.zeros(weights.shape[1], np.float32), output)


def _headroom(graph: Graph, name: str) -> float | None:
    """Only what is bounded by construction gets a fixed scale, since a row beyond its reach would be clipped."""
    if graph.made_by(name, "Attention"):
        return ATTENTION_HEADROOM
    spelt_out = graph.made_by(graph.before(name, "Add", "Mul", with_constants=True), "Div")
    normalised = graph.made_by(name, "LayerNormalization") or (spelt_out and graph.made_by(spelt_out.input[1], "Sqrt"))
    return NORM_HEADROOM if normalised else None


def _folds(
    graph: Graph, schemes: dict[str, Scheme], products: list[_Product], readers: dict[str, list[NodeProto | None]]
) -> dict[str, str]:
    """Attention's output is a mean of its values, so its factors can go into the product that makes those."""
    outputs = {product.output for product in products}
    pairs = {name: node.input[2] for name in schemes if (node := graph.made_by(name, "Attention"))}
    direct = {name: sum(product.activation == name for product in products) for name in pairs}
    return {
        name: value
        for name, value in pairs.items()
        if value in outputs and len(readers[value]) == 1 and len(readers[name]) == direct[name] == 1
    }


@dataclass(frozen=True)
class _Levels:
    name: str
    zero: np.integer
    step: np.float32 | str
    """A constant, or the tensor that has one for each token."""


def _quantize(graph: Graph, scaled: str, scheme: Scheme, signed: bool) -> _Levels:
    zero = np.int8(scheme.zero - 128) if signed else np.uint8(scheme.zero)
    if scheme.step:
        return _Levels(
            graph.add("QuantizeLinear", scaled, np.float32(scheme.step), zero), zero, np.float32(scheme.step)
        )
    above = graph.add("Mul", graph.add("ReduceMax", scaled, [-1]), np.float32(1 / (255 - scheme.zero)))
    if graph.made_by(scaled, "Gelu"):
        step = graph.add("Max", above, np.float32(-GELU_LEAST / scheme.zero))
    else:
        below = graph.add("Mul", graph.add("ReduceMin", scaled, [-1]), np.float32(-1 / scheme.zero))
        step = graph.add("Max", above, below, np.float32(1e-20))
    # QuantizeLinear takes a scale for each index of one axis, so the tokens of all rows are laid along one.
    steps = graph.add("Reshape", step, [-1])
    zeros = graph.add("Expand", zero, graph.add("Shape", steps))
    shape = graph.add("Shape", scaled)
    levels = graph.add("QuantizeLinear", graph.add("Reshape", scaled, [-1, len(scheme.factors)]), steps, zeros, axis=0)
    return _Levels(graph.add("Reshape", levels, shape), zero, step)


def _multiply(graph: Graph, given: _Levels, weights: np.ndarray, scales: np.ndarray, product: _Product) -> None:
    if given.zero.dtype == np.int8:
        sums = graph.add("Cast", graph.add("MatMulInteger", given.name, weights, given.zero), to=TensorProto.FLOAT)
        result = graph.add("Mul", sums, scales)
    elif isinstance(given.step, str):
        result = graph.add(
            "MatMulIntegerToFloat", given.name, weights, np.float32(1), scales, given.zero, domain=MICROSOFT
        )
    else:
        inputs = given.name, weights, given.step, scales, given.zero, "", product.bias
        graph.add("MatMulIntegerToFloat", *inputs, domain=MICROSOFT, output=product.output)
        return
    graph.add("Add", graph.add("Mul", result, given.step), product.bias, output=product.output)
