"""How busy a GPU is kept, with one that is simulated: it sleeps a tenth of the time that this machine's CPU takes."""

import tempfile
import threading
import time
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks import corpora
from benchmarks.harness import MINILM, model_folder, run_wattrun
from tests.support.cuda.pretend import PretendGpu
from tests.support.engines import Job
from tests.support.models import write_parquet
from wattrun.compute.cores import usable_cores
from wattrun.energy.recorder import Recorder
from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.shards import Part, Shard
from wattrun.store.staging import stage_files
from wattrun.worker.shards import ShardRunner

SHARDS, SHARD_ROWS, SPEEDUP, LEAST_BUSY = 20, 4000, 10, 0.9


class SleepingGpu(PretendGpu):
    """Until it is given a pace, it computes. Then it takes one batch at a time, and answers ones."""

    def __init__(self) -> None:
        super().__init__(threads=usable_cores())
        # Shared with the copy that each precision gets.
        self.card = SimpleNamespace(seconds_per_token=0.0, busy=0.0, lock=threading.Lock())

    def compute(self, session: Any, outputs: list[str], feeds: dict[str, np.ndarray]) -> Any:
        if not self.card.seconds_per_token:
            return session.run(outputs, feeds)
        mask, (port,) = feeds["attention_mask"], session.get_outputs()
        with self.card.lock:
            time.sleep(seconds := int(mask.sum()) * self.card.seconds_per_token)
            self.card.busy += seconds
        return [np.ones((*mask.shape[: len(port.shape) - 1], 384), np.float32)]


def main() -> bool:
    paragraphs = corpora.mixed(SHARD_ROWS)
    with tempfile.TemporaryDirectory() as scratch:
        folder, model, gpu = Path(scratch), model_folder(MINILM), SleepingGpu()
        sample = write_parquet(folder / "sample.parquet", {"text": paragraphs})
        cpu_seconds = run_wattrun(folder, model=MINILM, data=str(sample))["seconds"]
        job = Job(folder, model, write_parquet(folder / "t.parquet", {"text": paragraphs * SHARDS}), batch_size=256)
        source = job.shards[0].parts[0].source
        parts = [Part(source=source, start=at * SHARD_ROWS, stop=(at + 1) * SHARD_ROWS) for at in range(SHARDS)]
        shards = [Shard(index=index, parts=[part]) for index, part in enumerate(parts)]
        with closing(runner_of(job, gpu)) as runner, runner.recorder:
            engine = runner.load(trial := runner.plan.trials[0])
            chunk = next(engine._model.reader.chunks(shards[0], SHARD_ROWS))
            gpu.card.seconds_per_token = cpu_seconds / SPEEDUP / engine._model.encoder(chunk.values).lengths.sum()
            started = time.perf_counter()
            for shard, upcoming in zip_longest(shards, shards[1:]):
                runner.infer(trial, shard, lambda _: None, upcoming)
            runner.drain()
            seconds = time.perf_counter() - started
    busy = gpu.card.busy / seconds
    print(f"{SHARDS} shards of {SHARD_ROWS:,} texts in {seconds:.1f} s: the GPU was busy for {busy:.1%}")
    return bool(busy < LEAST_BUSY)


def runner_of(job: Job, gpu: SleepingGpu) -> ShardRunner:
    """A worker's own runner, which also writes each shard's output and receipt."""
    files = sorted(str(file.relative_to(job.workload.folder)) for file in job.workload.folder.rglob("*.*"))
    stage_files({name: Location(str(job.workload.folder / name)) for name in files}, job.store.model(job.model_hash))
    settings = {"model": job.model, "inference": job.inference, "model_hash": job.model_hash, "model_files": files}
    trial = Trial(name="only", key="only", params={}, prepared=job.prepare("gpu"), **settings)
    experiment = {"name": "feeding", "model": job.model, "data": job.data}
    when = {"run_id": "r", "date": "2027-01-01", "planned_at": time.time()}
    plan = Plan(experiment=experiment, trials=[trial], reading=job.workload.reading, sample=job.sample, **when)
    run = RunFolder(job.store.folders("feeding", "r") / "1")
    return ShardRunner(run, plan, "vm", SimpleNamespace(provider=gpu), Recorder("vm", [], run.samples("vm")))
