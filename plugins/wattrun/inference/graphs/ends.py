"""Move the task's first and last steps into the graph, so that little is copied to and from the device."""

import numpy as np
from onnx import TensorProto, helper

from wattrun.inference.graphs.graph import Graph
from wattrun.store.records.models import ImageRecipe


def pool(graph: Graph, output: str, pooling: str, mask: str | None) -> None:
    """Make the output a vector for each text, where it was one for each token."""
    maker, kind = graph.makers[output], graph.outputs[output].type.tensor_type.elem_type
    if len(maker.output) > 1 or len(graph.outputs) > 1 or kind != TensorProto.FLOAT or not (mask or pooling == "cls"):
        return
    tokens = graph.again(maker, maker.input)
    match pooling:
        case "cls":
            graph.add("Gather", tokens, 0, axis=1, output=output)
        case "mean":
            weights = graph.add("Unsqueeze", graph.add("Cast", mask, to=TensorProto.FLOAT), [1])
            weights = graph.add("Div", weights, graph.add("ReduceSum", weights, [2]))
            graph.add("Squeeze", graph.add("MatMul", weights, tokens), [1], output=output)
        case "max":
            real = graph.add("Unsqueeze", graph.add("Cast", mask, to=TensorProto.BOOL), [2])
            graph.add(
                "ReduceMax", graph.add("Where", real, tokens, np.float32(-np.inf)), [1], keepdims=0, output=output
            )
        case _:
            last = graph.add("ArgMax", graph.add("Cast", mask, to=TensorProto.FLOAT), axis=1, select_last_index=1)
            graph.add("GatherND", tokens, last, batch_dims=1, output=output)
    graph.outputs[output] = helper.make_tensor_value_info(output, kind, [None, None])


def scale_pixels(graph: Graph, recipe: ImageRecipe) -> None:
    """Make the only input bytes, as [rows, height, width, channels]."""
    [(name, port)], channels_last = graph.inputs.items(), recipe.channels_last
    pixels, shape = (name, [-1]) if channels_last else (graph.add("Transpose", name, perm=[0, 3, 1, 2]), [-1, 1, 1])
    earlier = graph.nodes()
    pixels = graph.add(
        "Mul", graph.add("Cast", pixels, to=TensorProto.FLOAT), np.array(recipe.scale, "f").reshape(shape)
    )
    pixels = graph.add("Add", pixels, np.array(recipe.shift, "f").reshape(shape))
    if recipe.flip_channels:
        pixels = graph.add("Slice", pixels, [-1], [-4], [3 if channels_last else 1], [-1])
    if (kind := port.type.tensor_type.elem_type) != TensorProto.FLOAT:
        pixels = graph.add("Cast", pixels, to=kind)
    for node in (node for node in earlier if name in node.input):
        changed = type(node)()
        changed.CopyFrom(node)
        changed.input[:] = [pixels if read == name else read for read in node.input]
        graph.makers |= dict.fromkeys(node.output, changed)
    sizes = [size.dim_value or size.dim_param or None for size in port.type.tensor_type.shape.dim] or [None] * 4
    sizes = sizes if channels_last else [sizes[axis] for axis in (0, 2, 3, 1)]
    graph.inputs[name] = helper.make_tensor_value_info(name, TensorProto.UINT8, sizes)
