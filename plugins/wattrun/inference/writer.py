"""A shard's output and rejects files."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data.arrays import texts_to_arrow, to_arrow
from wattrun.data.columns import is_text
from wattrun.data.reading import Chunk
from wattrun.errors import FatalError
from wattrun.inference.predictor import Predictions
from wattrun.store.location import Location

ROW_GROUP_BYTES = 2 << 20


def output_table(chunk: Chunk, answers: Predictions) -> pa.Table:
    rows, columns = answers.in_order()
    keys = chunk.keys() if len(rows) == len(chunk) else chunk.keys().take(to_arrow(rows))
    return pa.Table.from_arrays([*keys.columns, *columns.columns], [*keys.column_names, *columns.column_names])


def _open_parquet(stream: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    """A model's floats neither repeat nor compress, and trying costs more than a small model does."""
    texts = [field.name for field in schema if is_text(field.type)]
    integers = [field.name for field in schema if pa.types.is_integer(field.type)]
    return pq.ParquetWriter(
        stream,
        schema,
        use_dictionary=texts,
        column_encoding=dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        compression=dict.fromkeys(texts, "snappy") or "none",
        write_statistics=texts + integers,
    )


class ShardWriter:
    """Takes chunks in order, one at a time."""

    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        self.rows = self.rejected_rows = self.truncated_rows = 0
        self.first_rejection: str | None = None
        self.schema = schema
        self._stream = stream
        self._file: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._rejects: list[pa.Table] = []

    def write(self, chunk: Chunk, answers: Predictions, truncated: frozenset[int]) -> None:
        if answers.faults:
            self._reject(chunk, answers.faults)
        if answers.rows:
            table = self._conform(output_table(chunk, answers))
            self.rows += len(table)
            self.truncated_rows += len(truncated - answers.faults.keys())
            self._held.append(table)
            self._held_bytes += table.get_total_buffer_size()
            if self._held_bytes >= ROW_GROUP_BYTES:
                self.flush()

    def flush(self) -> None:
        self._file = self._file or _open_parquet(self._stream, self.schema)
        if self._held:
            self._file.write_table(pa.concat_tables(self._held))
        self._held, self._held_bytes = [], 0

    def close(self) -> None:
        if self._file:
            self._file.close()

    def write_rejects(self, place: Location) -> None:
        if self._rejects:
            with place.writing() as stream:
                pq.write_table(pa.concat_tables(self._rejects), stream)

    def _conform(self, table: pa.Table) -> pa.Table:
        try:
            return table if table.schema == self.schema else table.cast(self.schema)
        except (ValueError, pa.ArrowException) as error:
            raise FatalError(f"The output's columns or types change from one batch to another: {error}") from None

    def _reject(self, chunk: Chunk, faults: dict[int, str]) -> None:
        rows = sorted(faults)
        positions = to_arrow(np.array(rows))
        table = chunk.origins().take(positions).append_column("reason", texts_to_arrow([faults[row] for row in rows]))
        ids = {name: chunk.copied[name].take(positions) for name in chunk.ids}
        self.first_rejection = self.first_rejection or chunk.describe(rows[0], faults[rows[0]])
        for place, (name, column) in enumerate(ids.items()):
            table = table.add_column(place, f"id_{name}" if name in table.column_names else name, column)
        self.rejected_rows += len(rows)
        self._rejects.append(table)
