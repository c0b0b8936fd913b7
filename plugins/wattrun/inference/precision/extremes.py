"""Unusual texts, on which a conversion's error is largest and which a small sample would miss."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from heapq import nlargest, nsmallest

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import texts_to_arrow
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.pipeline import EncodedChunk, encode
from wattrun.store.records.shards import Shard

PLACES, SEARCHED_ROWS = 16, 32_768
SHORT_ROWS, FEWEST_TOKENS_ROWS = 4096, 512
"""Texts of few tokens err the most, with little to average over, and cost next to nothing to check."""

_MEASURES: list[tuple[int, Callable[[str], float]]] = [
    (8, len),
    (16, lambda text: -len(set(text[:100])) / (len(text[:100]) + 1)),
    (24, lambda text: -sum(map(str.isalpha, text[:100])) / (len(text[:100]) + 1)),
    (24, lambda text: len(text[:100].encode()) / (len(text[:100]) + 1)),
]
"""How many to take of the longest, the most repetitive, the least wordy and the least Latin."""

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
    chunks = [next(model.reader.chunks(shard, SEARCHED_ROWS // len(places))) for shard in places]
    texts = {
        " ".join(map(str, values)): (index, row)
        for index, chunk in enumerate(chunks)
        for row, values in enumerate(zip(*chunk.values.to_pydict().values(), strict=True))
        if row not in chunk.faults
    }

    def encoded(chosen: Iterable[str]) -> list[EncodedChunk]:
        parts = [chunks[index].values.slice(row, 1) for index, row in map(texts.__getitem__, chosen)]
        kinds = {part.schema: part for part in parts}
        tables = (pa.concat_tables(part for part in parts if part.schema == kind) for kind in kinds)
        return [_encoded(model, table.combine_chunks()) for table in tables]

    odd = dict.fromkeys(text for count, measure in _MEASURES for text in nlargest(count, texts, key=measure))
    short = encoded(nsmallest(SHORT_ROWS, (text for text in texts if text not in odd), key=len))
    return encoded(odd) + [_fewest_tokens(work) for work in short]


def _fewest_tokens(work: EncodedChunk) -> EncodedChunk:
    lengths = work.encoded.lengths
    assert lengths is not None
    fewest = lengths[work.rows].argsort(kind="stable")[:FEWEST_TOKENS_ROWS]
    return replace(work, rows=np.sort(work.rows[fewest]))


def odd_rows(model: LoadedModel) -> list[EncodedChunk]:
    """Made-up ones, which widen the ranges that calibration sees. Nothing is checked on them."""
    names = model.first.chunk.values.column_names
    return [_encoded(model, pa.table(dict.fromkeys(names, texts_to_arrow(_ODD_TEXTS))))]


def _encoded(model: LoadedModel, values: pa.Table) -> EncodedChunk:
    return encode(model.encoder, replace(model.first.chunk, values=values, faults={}))
