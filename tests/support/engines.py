"""Run a model over data through the inference package alone, as plan and a worker do."""

import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data import cut_shards, find_sources, sample_shards
from wattrun.inference.engine import Engine, Hardware, preflight
from wattrun.inference.loaded import Workload
from wattrun.inference.tasks import task_of
from wattrun.models.files import fetch_model
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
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
        task = task_of(self.model)
        for name, place in fetch_model(self.model, task.model_files, Location).files.items():
            Location(str(self.folder / "model" / name)).copy_from(place)
        sources = find_sources(self.data, task.reads, Location(str(data)))
        self.shards, reading = cut_shards(
            sources, self.data, task.reads, workers, Location(str(self.folder / "scratch"))
        )
        self.sample = sample_shards(self.shards)
        settings = self.model, self.inference, self.data
        self.workload = Workload(self.folder / "model", *settings, reading, self.sample, Location)

    def preflight(self):
        return preflight(self.workload)

    def engine(self, device=None):
        return closing(Engine(self.workload, (device or Hardware(2)).provider))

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
