"""Run a model over data through the inference package alone, as plan and a worker do."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wattrun.data import cut_shards, find_sources, sample_shards
from wattrun.inference.engine import Engine
from wattrun.inference.loaded import Workload
from wattrun.inference.precision.runnable import Graphs
from wattrun.inference.preparation import prepare
from wattrun.inference.providers import Provider
from wattrun.inference.tasks import task_of
from wattrun.inference.tasks.encoders.columns import model_needs
from wattrun.models.files import fetch_model
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.inference import InferenceSpec
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.layout import Store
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

    def __init__(self, folder, model, data, workers=1, in_sweep=False, **settings):
        def section(kind, **given):
            return kind(**given, **{key: settings.pop(key) for key in list(settings) if key in kind.model_fields})

        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.model, self.data = section(ModelSpec, uri=str(model)), section(DataSpec, uri=str(data))
        self.inference = InferenceSpec(**settings)
        task = task_of(self.model)
        self.in_sweep, self.store = in_sweep, Store(Location(f"{folder}/store"))
        files = fetch_model(self.model, task.model_files, Location)
        self.model_hash = files.hash
        for name, place in files.files.items():
            Location(str(self.folder / "model" / name)).copy_from(place)
        sources = find_sources(self.data, task.reads, Location(str(data)))
        needs = model_needs([(self.folder / "model", self.model)], self.data) if task.reads == "numbers" else None
        scratch = Location(str(self.folder / "scratch"))
        self.shards, reading = cut_shards(sources, self.data, task.reads, workers, scratch, needs=needs)
        self.sample = sample_shards(self.shards)
        settings = self.model, self.inference, self.data
        self.workload = Workload(self.folder / "model", *settings, reading, self.sample, Location)

    def prepare(self, device="cpu"):
        options = {"devices": [device], "in_sweep": self.in_sweep, "shards": self.shards}
        return prepare(self.workload, self.store, model_hash=self.model_hash, **options)

    def preflight(self):
        return self.prepare().warnings

    def engine(self, provider=None, prepared=None):
        provider = provider or Provider(2)
        prepared = prepared or self.prepare(provider.device)
        workload = replace(self.workload, resolved=prepared.resolved)
        return closing(Engine(workload, provider, prepared, Graphs(self.store)))

    def run_shard(self, engine, shard, on_rows=lambda rows: None, upcoming=None):
        places = (Location(str(self.folder / kind / f"{shard.index:06d}.parquet")) for kind in ("output", "rejects"))
        return engine.run(shard, *places, on_rows, upcoming)()

    def read(self, kind):
        tables = [pq.read_table(path) for path in sorted(self.folder.glob(f"{kind}/*.parquet"))]
        return pa.concat_tables(tables) if tables else pa.table({})

    def run(self, provider=None):
        prepared = self.prepare(provider.device if provider else "cpu")
        with self.engine(provider, prepared) as engine:
            engine.adopt(tuning := engine.propose())
            pairs = zip_longest(self.shards, self.shards[1:])
            results = [self.run_shard(engine, shard, upcoming=upcoming) for shard, upcoming in pairs]
        return Outcome(self.read("output"), self.read("rejects").to_pylist(), results, tuning, prepared.warnings)
