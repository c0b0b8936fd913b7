"""Run shards one after another, with the current trial's model loaded and the last shard's output on its way."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

from wattrun.energy.recorder import Recorder
from wattrun.inference.engine import Engine, Hardware, OnRows
from wattrun.inference.loaded import Workload
from wattrun.inference.precision.runnable import Graphs
from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.results import PrecisionChoice, ShardResult
from wattrun.store.records.shards import Receipt, Shard
from wattrun.store.staging import local_folder

log = logging.getLogger("wattrun.worker")


class ShardRunner:
    def __init__(self, folder: RunFolder, plan: Plan, vm: str, device: Hardware, recorder: Recorder) -> None:
        self.folder = folder
        self.plan = plan
        self.vm = vm
        self.recorder = recorder
        self._device = device
        self._loaded: dict[str, Engine] = {}
        self._resources = ExitStack()
        self._uploader = ThreadPoolExecutor(1, "wattrun-upload")
        self._upload: Future[None] | None = None

    def infer(self, trial: Trial, shard: Shard, on_rows: OnRows, upcoming: Shard | None = None) -> None:
        """Returns before the output and receipt are in the store. `upcoming` is read ahead, and may be skipped."""
        engine, folder = self.load(trial), self.folder
        output, rejects = folder.output(trial.key, shard.index), folder.shard_rejects(trial.key, shard.index)
        started = time.time()

        def upload(window: ExitStack, finish: Callable[[], ShardResult]) -> None:
            with window:
                result = finish()
            receipt = Receipt(
                trial=trial.key, shard=shard.index, vm=self.vm, started=started, ended=time.time(), result=result
            )
            # If two workers do one shard, the first to finish did the useful work.
            folder.shard_receipt(trial.key, shard.index).write_once(receipt)

        with ExitStack() as window:
            window.enter_context(self.recorder.window("inference", trial.key, shard.index))
            finish = engine.run(shard, output, rejects, on_rows, upcoming)
            before, self._upload = self._upload, self._uploader.submit(upload, window.pop_all(), finish)
        if before:
            with engine.writing:
                before.result()

    def drain(self) -> None:
        """Wait until every shard so far has its receipt."""
        upload, self._upload = self._upload, None
        if upload:
            upload.result()

    def load(self, trial: Trial) -> Engine:
        if trial.key not in self._loaded:
            self.drain()
            self.close()
            with self.recorder.window("warmup", trial.key):
                self._loaded[trial.key] = self._warm_engine(trial)
        return self._loaded[trial.key]

    def close(self) -> None:
        with suppress(Exception):  # A shard without a receipt is done again.
            self.drain()
        self._loaded.clear()
        self._resources.close()

    def _warm_engine(self, trial: Trial) -> Engine:
        plan, store, inference = self.plan, self.folder.store, trial.inference
        assert plan.experiment.data
        if inference.request_rate:
            inference = inference.model_copy(update={"request_rate": inference.request_rate / len(plan.slot_rows)})
        stored = store.model(trial.model_hash)
        model_dir = self._resources.enter_context(local_folder({name: stored / name for name in trial.model_files}))
        rows = plan.experiment.data, plan.reading, plan.sample
        workload = Workload(model_dir, trial.model, inference, *rows, stored.at, trial.prepared.resolved)
        engine = Engine(workload, self._device.provider, trial.prepared, Graphs(store))
        self._resources.enter_context(closing(engine))
        agreed = self.folder.tuning(next(first.key for first in plan.trials if first.name == trial.name))
        choice = agreed.find(PrecisionChoice) or agreed.write_once(engine.propose())
        engine.adopt(choice)
        log.info("Loaded %s (%s) in %s on %s.", trial.key, trial.name, choice.precision, engine.provider)
        return engine
