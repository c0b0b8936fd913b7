"""Where a model reads only the first token of its last layer, compute only that token there."""

from functools import cache

from onnx import NodeProto

from wattrun.inference.graphs.graph import Graph, attributes_of

_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Erf", "Tanh", "Relu", "Gelu", "Sigmoid", "Cast", "Identity"}


def keep_first_token(graph: Graph) -> None:
    """Needs fused attention, whose keys and values are all that one token takes from the others."""
    for node in graph.nodes():
        index = graph.constants.get(node.input[1]) if node.op_type == "Gather" else None
        if index is not None and index.size == 1 and index.item() == 0 and attributes_of(node).get("axis") == 1:
            layers = [one for one in graph.nodes(node.input[:1]) if one.op_type == "Attention" and not one.domain]
            if layers and (first := _first_token(graph, node.input[0], layers[-1])):
                graph.add("Gather", first, node.input[1], axis=1, output=node.output[0])


def _first_token(graph: Graph, tensor: str, attention: NodeProto) -> str | None:
    """A new tensor, or None if anything between the attention and this one mixes tokens."""
    settings = attributes_of(attention)
    if "q_num_heads" not in settings or settings.get("is_causal") or len(attention.input) > 4:
        return None
    whole = {name for node in graph.nodes(attention.input[1:]) for name in node.output}

    @cache
    def first(name: str) -> str:
        if name in graph.constants and graph.constants[name].ndim < 2:
            return name
        node = graph.makers.get(name)
        if node is attention:
            return graph.again(node, [read if at in (1, 2) else first(read) for at, read in enumerate(node.input)])
        if node and name not in whole and (count := _inputs_by_token(graph, node)):
            return graph.again(node, [*map(first, node.input[:count]), *node.input[count:]])
        # Broadcasting lines shapes up from the right, so this is the tokens' axis at any rank, and in the mask.
        return graph.add("Slice", name, [0], [1], [-2])

    made = first(tensor)
    return None if any(node is attention for node in graph.nodes([made])) else made


def _inputs_by_token(graph: Graph, node: NodeProto) -> int:
    """How many of the leading inputs hold tokens, if the node treats each token alone."""
    if node.domain or len(node.output) > 1:
        return 0
    other = graph.constants.get(node.input[1]) if len(node.input) > 1 else None
    settings = attributes_of(node)
    match node.op_type:
        case "MatMul":
            return int(other is not None and other.ndim == 2)
        case "LayerNormalization":
            return int(settings.get("axis", -1) in (-1, 2))
        case "ReduceMean":
            return int(other is not None and other.tolist() in ([-1], [2]) and settings.get("keepdims", 1) == 1)
    return len(node.input) if node.op_type in _ELEMENTWISE else 0
