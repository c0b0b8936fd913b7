"""Fuse layer normalisation, and on a GPU the additions around it: there each node is a pass over memory."""

import numpy as np

from wattrun.inference.graphs.graph import MICROSOFT, Graph, attributes_of


def fuse_norms(graph: Graph) -> None:
    """`(x - mean) / sqrt(mean((x - mean) ** 2) + epsilon) * gain + shift`, as exporters before opset 17 spell it."""
    for node in graph.nodes():
        scaled, shift = graph.with_constant(node.output[0], "Add")
        divided, gain = graph.with_constant(scaled, "Mul")
        if not ((divide := graph.made_by(divided, "Div")) and (root := graph.made_by(divide.input[1], "Sqrt"))):
            continue
        variance, epsilon = graph.with_constant(root.input[0], "Add")
        centred, power = graph.with_constant(_averaged(graph, variance), "Pow")
        centre = graph.made_by(centred, "Sub")
        is_norm = centre and centred == divide.input[0] and centre.input[0] == _averaged(graph, centre.input[1])
        if centre and is_norm and np.all(power == 2) and gain.ndim == shift.ndim == 1 and epsilon.size == 1:
            inputs = centre.input[0], gain, shift
            graph.add("LayerNormalization", *inputs, output=node.output[0], epsilon=float(epsilon.item()))


def fuse_additions(graph: Graph) -> None:
    """Take a product's bias into the GELU after it, or with the residual into the normalisation."""
    for node in graph.nodes():
        _move_value_bias(graph, node.output[0])
    for node in graph.nodes():
        settings, output = attributes_of(node), node.output[0]
        if node.op_type == "Gelu" and settings.get("approximate", b"none") == b"none":
            if biased := _biased(graph, node.input[0]):
                graph.add("BiasGelu", *biased, output=output, domain=MICROSOFT)
        elif node.op_type == "LayerNormalization" and len(node.input) == 3 and settings.get("axis", -1) == -1:
            terms = add.input if (add := graph.made_by(node.input[0], "Add")) else []
            for term, residual in zip(terms, terms[::-1], strict=True):
                if (biased := _biased(graph, term)) and residual not in graph.constants:
                    inputs, epsilon = (biased[0], residual, *node.input[1:], biased[1]), settings.get("epsilon", 1e-5)
                    graph.add("SkipLayerNormalization", *inputs, output=output, domain=MICROSOFT, epsilon=epsilon)


def _move_value_bias(graph: Graph, name: str) -> None:
    """Attention gives a mean of its values, so their bias can join that of the product after it."""
    product, bias = graph.with_constant(name, "Add")
    mixed, weights = graph.with_constant(product, "MatMul")
    attention = graph.made_by(mixed, "Attention")
    if attention and (values := _biased(graph, attention.input[2])) and weights.shape[:-1] == values[1].shape:
        mixed = graph.again(attention, [*attention.input[:2], values[0], *attention.input[3:]])
        graph.add("Add", graph.add("MatMul", mixed, weights), values[1] @ weights + bias, output=name)


def _biased(graph: Graph, name: str) -> tuple[str, np.ndarray] | None:
    product, bias = graph.with_constant(name, "Add")
    return (product, bias) if graph.made_by(product, "MatMul") and bias.ndim == 1 else None


def _averaged(graph: Graph, name: str) -> str:
    """The tensor of whose last axis this one is the mean, if any."""
    source, axes = graph.with_constant(name, "ReduceMean")
    return source if axes.tolist() == [-1] and attributes_of(graph.makers[name]).get("keepdims", 1) else ""
