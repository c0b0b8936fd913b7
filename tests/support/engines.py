"""Run a model over data through the inference package alone, as plan and a worker do."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data import cut_shards, find_sources, sample_shards
from wattrun.inference.engine import Engine, Hardware, preflight
from wattrun.models.files import fetch_model
from wattrun.spec.sections.inference import DataSpec, InferenceSpec, ModelSpec
from wattrun.store.location import Location


@dataclass
class Outcome:
    output: pa.Table
    rejects: list
    results: list
    tuning: object
    warnings: list

    def column(self, name):
        return self.output[name].to_pylist()


class Job:
    """Settings go by their short names."""

    def __init__(self, folder, model, data, workers=1, **settings):
        def section(kind, **given):
            return kind(**given, **{key: settings.pop(key) for key in list(settings) if key in kind.model_fields})

        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.model, self.data = section(ModelSpec, uri=str(model)), section(DataSpec, uri=str(data))
        self.inference = InferenceSpec(**settings)
        for name, place in fetch_model(self.model, Location).files.items():
            Location(str(self.folder / "model" / name)).copy_from(place)
        sources = find_sources(self.data, self.model.task, Location(str(data)))
        self.shards = cut_shards(sources, self.data, self.model.task, workers, Location(str(self.folder / "scratch")))
        self.sample = sample_shards(self.shards)

    def preflight(self):
        return preflight(self.folder / "model", self.model, self.inference, self.data, self.sample, Location)

    def engine(self, device=None):
        settings = self.model, self.inference, self.data
        return closing(Engine(self.folder / "model", *settings, device or Hardware(2, ()), self.sample, Location))

    def run_shard(self, engine, shard, on_rows=lambda rows: None):
        places = (Location(str(self.folder / kind / f"{shard.index:06d}.parquet")) for kind in ("output", "rejects"))
        return engine.run(shard, *places, on_rows)

    def read(self, kind):
        tables = [pq.read_table(path) for path in sorted(self.folder.glob(f"{kind}/*.parquet"))]
        return pa.concat_tables(tables) if tables else pa.table({})

    def run(self, device=None):
        warnings = self.preflight()
        with self.engine(device) as engine:
            engine.prepare(tuning := engine.propose())
            results = [self.run_shard(engine, shard) for shard in self.shards]
        return Outcome(self.read("output"), self.read("rejects").to_pylist(), results, tuning, warnings)
