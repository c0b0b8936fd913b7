"""Apply every exact rewrite that suits a loaded model."""

import numpy as np

from wattrun.inference.batching.budget import Budget
from wattrun.inference.graphs.attention import fuse_attention
from wattrun.inference.graphs.ends import pool, scale_pixels
from wattrun.inference.graphs.first_token import keep_first_token
from wattrun.inference.graphs.gelu import fuse_gelu
from wattrun.inference.graphs.graph import Graph
from wattrun.inference.graphs.norms import fuse_additions, fuse_norms
from wattrun.inference.loaded import LoadedModel


def rewrite(graph: Graph, model: LoadedModel, *, fewest_nodes: bool) -> None:
    """Afterwards, the graph takes raw pixels if the model has an image recipe."""
    predictor, first = model.predictor, model.first
    rows = first.rows
    if (lengths := first.encoded.lengths) is not None:
        rows = rows[np.argsort(lengths[rows])][len(rows) // 2 :: -max(len(rows) // 2, 1)]  # One of the two is padded.
    batch = predictor.batches(first.encoded, rows, Budget(rows=min(predictor.constraints.most_rows or 2, 2)))[0]
    fuse_attention(graph, predictor.feeds(first.encoded, batch))
    fuse_gelu(graph)
    fuse_norms(graph)
    if predictor.decoder.pooling:
        pool(graph, predictor.decoder.outputs[0], predictor.decoder.pooling, predictor.decoder.mask)
    keep_first_token(graph)
    if fewest_nodes:
        fuse_additions(graph)
    if model.resolved.image:
        scale_pixels(graph, model.resolved.image)
