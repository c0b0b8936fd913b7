"""Replace the dozen or more nodes that exporters write for attention with ONNX's one operator.

Exporters differ too much for a list of patterns. So a block is found by its outline, and is replaced only if the
textbook formula, worked out on a real batch, gives what the graph gave.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from wattrun.inference.graphs.graph import Graph
from wattrun.inference.session import Feeds


@dataclass(frozen=True)
class _Block:
    """Tensors' names. The query, key, value and output are [rows, tokens, width]."""

    query: str
    key: str
    value: str
    scores: str
    """[rows, heads, tokens, tokens], scaled."""
    biases: tuple[str, ...]
    """What is added to the scores: a mask, and perhaps positions."""
    output: str

    @property
    def tensors(self) -> list[str]:
        return [self.query, self.key, self.value, self.scores, *self.biases, self.output]


def fuse_attention(graph: Graph, feeds: Feeds) -> None:
    if not (blocks := list(_blocks(graph))):
        return
    names = sorted({name for block in blocks for name in block.tensors})
    seen = dict(zip(names, graph.session(names).run(feeds, names), strict=True))
    lengths: dict[tuple[str, ...], str] = {}

    @cache  # Layers share their mask, which is then made once.
    def mask(biases: tuple[str, ...]) -> str:
        total = reduce(lambda one, other: graph.add("Add", one, other), biases)
        rows, tokens = (graph.add("Shape", lengths[biases], start=axis, end=axis + 1) for axis in (0, 1))
        return graph.add("Expand", total, graph.add("Concat", rows, [1], tokens, [1], axis=0))

    for block in blocks:
        if scale := _scale_that_fits(block, seen):
            lengths.setdefault(block.biases, block.query)
            heads = seen[block.scores].shape[1]
            # The keys' bias adds the same to all of a query's scores, which softmax does not see.
            unbiased, bias = graph.with_constant(block.key, "Add")
            key = unbiased if unbiased and bias.ndim == 1 else block.key
            inputs = block.query, key, block.value, *([mask(block.biases)] if block.biases else [])
            graph.add("Attention", *inputs, output=block.output, q_num_heads=heads, kv_num_heads=heads, scale=scale)


def _blocks(graph: Graph) -> Iterator[_Block]:
    for node in graph.nodes():
        merge = graph.made_by(node.input[0], "Transpose") if node.op_type == "Reshape" else None
        if not (mix := merge and graph.made_by(merge.input[0], "MatMul")):
            continue
        # PyTorch zeroes the weights of a token that may see no other, which no text has.
        guard = graph.made_by(mix.input[0], "Where")
        weights = guard.input[2] if guard and graph.made_by(guard.input[0], "IsNaN") else mix.input[0]
        softmax = graph.made_by(graph.before(weights, "Cast", "Identity", "Reshape"), "Softmax")
        if softmax and (found := _scores(graph, graph.before(softmax.input[0], "Cast", "Flatten"))):
            product = graph.makers[graph.before(found[0], "Mul", "Div")]
            sources = [*product.input, mix.input[1]]
            query, key, value = (graph.before(name, "Reshape", "Transpose", "Mul", "Div") for name in sources)
            yield _Block(query, key, value, *found, node.output[0])


def _scores(graph: Graph, name: str, depth: int = 3) -> tuple[str, tuple[str, ...]] | None:
    """Split a sum into the product of queries and keys, and the other terms."""
    if graph.made_by(graph.before(name, "Mul", "Div"), "MatMul"):
        return name, ()
    if depth and (add := graph.made_by(name, "Add")):
        for term, other in (add.input, reversed(add.input)):
            if found := _scores(graph, term, depth - 1):
                return found[0], (*found[1], other)
    return None


def _scale_that_fits(block: _Block, seen: Mapping[str, np.ndarray]) -> float | None:
    scores, output = seen[block.scores], seen[block.output]
    sources = [seen[name] for name in (block.query, block.key, block.value)]
    if scores.ndim != 4 or output.ndim != 3 or any(part.shape != output.shape for part in sources):
        return None
    rows, tokens, width = output.shape
    heads = scores.shape[1]
    if output.dtype != np.float32 or width % heads or scores.shape != (rows, heads, tokens, tokens) or tokens < 2:
        return None
    query, key, value = (part.reshape(rows, tokens, heads, -1).swapaxes(1, 2).astype(float) for part in sources)
    product = query @ key.swapaxes(2, 3)
    with np.errstate(all="ignore"):
        scale = float(np.vdot(product, scores) / np.vdot(product, product))
        logits = sum((seen[name] for name in block.biases), product * scale)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        textbook = (weights / weights.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2).reshape(output.shape)
    return scale if scale > 0 and np.abs(textbook - output).max() <= 1e-4 * np.abs(output).max() else None
