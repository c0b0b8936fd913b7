from dataclasses import dataclass

import pyarrow as pa
import pytest

from wattrun.data import cut_shards, find_sources
from wattrun.data.columns import Needs
from wattrun.data.reading import ShardReader
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location

ALL_NUMBERS = Needs([], lambda schema: dict.fromkeys(schema.names, "float64"), "")


@dataclass
class Planned:
    shards: list
    reading: object
    chunks: list

    @property
    def keys(self):
        return pa.concat_tables(chunk.keys() for chunk in self.chunks).to_pydict()

    @property
    def values(self):
        return pa.concat_tables(chunk.values for chunk in self.chunks).to_pydict()


@pytest.fixture(scope="session")
def plan(tmp_path_factory):
    def plan(uri, content="text", workers=1, also=None, whole_files=False, scratch=None, **settings):
        """The shards, and what a worker reads from them."""
        data, scratch = DataSpec(uri=str(uri), **settings), Location(str(scratch or tmp_path_factory.mktemp("scratch")))
        options = {"needs": ALL_NUMBERS if content == "numbers" else None, "also": also, "whole_files": whole_files}
        sources = find_sources(data, content, Location(str(uri)))
        shards, reading = cut_shards(sources, data, content, workers, scratch, **options)
        reader = ShardReader(data, reading, Location)
        chunks = [chunk for shard in shards for chunk in reader.chunks(shard, 1000)]
        reader.close()
        return Planned(shards, reading, chunks)

    return plan


@pytest.fixture(scope="session")
def read(plan, tmp_path_factory):
    def read(file, name="t.csv", **settings):
        """The rows that a model would be given, after their ids, and the faults."""
        path = tmp_path_factory.mktemp("data") / name
        path.write_bytes(file if isinstance(file, bytes) else file.encode())
        chunks = plan(path, **{"id": "id", "columns": ["text"], "max_rejected_rows": 99} | settings).chunks
        if not chunks:
            return [], {}
        (chunk,) = chunks
        rows = zip(*(column.to_pylist() for column in [*chunk.copied.columns, *chunk.values.columns]), strict=True)
        return [row for index, row in enumerate(rows) if index not in chunk.faults], chunk.faults

    return read
