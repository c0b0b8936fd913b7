"""Consecutive rows of a shard, and where they came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import texts_to_arrow, to_arrow
from wattrun.store.records.shards import Part


@dataclass(frozen=True)
class Chunk:
    values: pa.Table
    """The columns that the model reads."""
    copied: pa.Table
    """Those that go to the output."""
    ids: Sequence[str]
    """Which of them name a row."""
    parts: Sequence[Part]
    numbers: np.ndarray
    """Each row's number in its original file, from 0."""
    faults: dict[int, str]
    """Why rows could not be read, by position."""

    def __len__(self) -> int:
        return len(self.values)

    def origins(self) -> pa.Table:
        files = np.repeat(np.arange(len(self.parts)), [part.stop - part.start for part in self.parts])
        names = texts_to_arrow([part.source.name for part in self.parts])
        return pa.table({"source": names.take(to_arrow(files)), "row": to_arrow(self.numbers)})

    def describe(self, position: int, fault: str) -> str:
        """A row's fault, with what finds the row in its file."""
        source, row = self.origins().slice(position, 1).to_pylist()[0].values()
        if re.match(r"line \d", fault):
            return f"{source} {fault}"
        ids = {name: self.copied[name][position] for name in self.ids}
        known_as = ", ".join(f"{name} {value}" for name, value in ids.items() if value.is_valid)
        return f"{source} row {row}{known_as and f' ({known_as})'}: {fault}"

    def keys(self) -> pa.Table:
        """The output's first columns."""
        if self.ids:
            return self.copied
        origins, copied = self.origins(), self.copied
        return pa.Table.from_arrays([*origins.columns, *copied.columns], [*origins.column_names, *copied.column_names])


def join(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    starts = accumulate(map(len, chunks), initial=0)
    return Chunk(
        pa.concat_tables(chunk.values for chunk in chunks),
        pa.concat_tables(chunk.copied for chunk in chunks),
        chunks[0].ids,
        [part for chunk in chunks for part in chunk.parts],
        np.concatenate([chunk.numbers for chunk in chunks]),
        {start + row: why for chunk, start in zip(chunks, starts, strict=False) for row, why in chunk.faults.items()},
    )
