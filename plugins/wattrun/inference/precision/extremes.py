"""Unusual texts, on which a conversion's error is largest and which a small sample would miss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from heapq import nlargest

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import texts_to_arrow, to_arrow
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.store.records.shards import Shard

PLACES, ROWS_AT_EACH = 16, 2048

_MEASURES: list[tuple[int, Callable[[str], float]]] = [
    (8, len),
    (512, lambda text: -len(text)),
    (16, lambda text: -len(set(text[:100])) / (len(text[:100]) + 1)),
    (24, lambda text: -sum(map(str.isalpha, text[:100])) / (len(text[:100]) + 1)),
    (24, lambda text: len(text[:100].encode()) / (len(text[:100]) + 1)),
]
"""How many to take of the longest, the shortest, the most repetitive, the least wordy and the least Latin.

The shortest cost next to nothing, and err the most, since they have few tokens to average over.
"""

_ODD_TEXTS = [
    "?",
    "OK",
    "=" * 40,
    "no " * 24,
    "3.14159, 2024-02-29, 1,000,000, 0x1F, 42%",
    "0 1 1 2 3 5 8 13 21 34 55 89 144 233",
    'for (i = 0; i < n; i++) { total += row[i]["cost"]; }',
    "https://example.com/a/b?c=d&e=f#g",
    "Où est la gare ? Wo ist der Bahnhof? ¿Dónde está la estación?",
    "Где находится вокзал? Πού είναι το τρένο;",
    "火车站在哪里 駅はどこですか 기차역이 어디예요",
    "أين محطة القطار स्टेशन कहाँ है 🚆🙂",
]


def extreme_rows(model: LoadedModel, shards: Sequence[Shard]) -> list[EncodedChunk]:
    """The user's own, none twice, found among the first rows of shards from across the data."""
    places = shards[:: -(-len(shards) // PLACES)]
    chunks = [next(model.reader.chunks(shard, ROWS_AT_EACH)) for shard in places]
    texts = {
        " ".join(map(str, values)): (index, row)
        for index, chunk in enumerate(chunks)
        for row, values in enumerate(zip(*chunk.values.to_pydict().values(), strict=True))
        if row not in chunk.faults
    }
    chosen = {texts[text] for count, measure in _MEASURES for text in nlargest(count, texts, key=measure)}
    parts = [chunks[index].values.take(to_arrow(np.array([row]))) for index, row in sorted(chosen)]
    kinds = {part.schema: [other for other in parts if other.schema == part.schema] for part in parts}
    return [_encoded(model, pa.concat_tables(same).combine_chunks()) for same in kinds.values()]


def odd_rows(model: LoadedModel) -> list[EncodedChunk]:
    """Made-up ones, which widen the ranges that calibration sees. Nothing is checked on them."""
    names = model.first.chunk.values.column_names
    return [_encoded(model, pa.table(dict.fromkeys(names, texts_to_arrow(_ODD_TEXTS))))]


def _encoded(model: LoadedModel, values: pa.Table) -> EncodedChunk:
    return encode(model.encoder, replace(model.first.chunk, values=values, faults={}))
