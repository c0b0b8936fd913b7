"""Read trials' outputs back a shard at a time, lined up row by row."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data.arrays import to_arrow
from wattrun.data.reading import rejected_positions
from wattrun.steps.planning.shares import read_shards
from wattrun.steps.summary.trials import Finished


def schema_of(one: Finished) -> pa.Schema:
    with one.folder.output(one.trial.key, 0).open() as stream:
        return pq.read_schema(stream)


def read_output(one: Finished, columns: Sequence[str], beside: Sequence[Finished] = ()) -> Iterator[pa.Table]:
    """The rows of this trial that those `beside` it answered too."""
    outputs = one.folder.outputs(one.trial.key)
    others = [other for other in beside if other.summary.rejected_rows and other is not one]
    shards = read_shards(one.folder) if others else []
    for number, name in enumerate(outputs.names()):
        with (outputs / name).open() as stream:
            table = pq.ParquetFile(stream).read(list(columns), use_threads=False)
        if others:
            ours, *theirs = (
                rejected_positions(shards[number], each.folder.shard_rejects(each.trial.key, number))
                for each in (one, *others)
            )
            answered = np.delete(np.arange(shards[number].rows), ours)
            table = table.filter(to_arrow(~np.isin(answered, np.concatenate(theirs))))
        yield table
