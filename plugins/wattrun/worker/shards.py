"""Run one shard at a time, keeping the current trial's model loaded."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from wattrun.energy.recorder import Recorder
from wattrun.inference.engine import Engine, Hardware
from wattrun.inference.loaded import Workload
from wattrun.store.layout import RunFolder
from wattrun.store.records.plan import Plan, Trial
from wattrun.store.records.results import PrecisionChoice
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

    def run(self, slot: int, trial: Trial, shard: Shard, on_rows: Callable[[int], None]) -> None:
        engine, folder = self.load(trial), self.folder
        output, rejects = folder.output(trial.key, shard.index), folder.shard_rejects(trial.key, shard.index)
        started = time.time()
        with self.recorder.window("inference", trial.key, shard.index):
            result = engine.run(shard, output, rejects, on_rows)
        ended = time.time()
        receipt = Receipt(trial=trial.key, shard=shard.index, vm=self.vm, started=started, ended=ended, result=result)
        # If two workers do one shard, the first to finish did the useful work.
        folder.receipt(slot, trial.key, shard.index).write_once(receipt)

    def load(self, trial: Trial) -> Engine:
        if trial.key not in self._loaded:
            self.close()
            with self.recorder.window("warmup", trial.key):
                self._loaded[trial.key] = self._warm_engine(trial)
        return self._loaded[trial.key]

    def close(self) -> None:
        self._loaded.clear()
        self._resources.close()

    def _warm_engine(self, trial: Trial) -> Engine:
        plan, provider, inference = self.plan, self._device.provider, trial.inference
        assert plan.experiment.data
        if inference.request_rate:
            inference = inference.model_copy(update={"request_rate": inference.request_rate / len(plan.slot_rows)})
        stored = self.folder.store.model(trial.model_hash)
        model_dir = self._resources.enter_context(local_folder({name: stored / name for name in trial.model_files}))
        workload = Workload(
            model_dir, trial.model, inference, plan.experiment.data, plan.reading, plan.sample, stored.at
        )
        engine = Engine(workload, provider)
        self._resources.enter_context(closing(engine))
        agreed = self.folder.tuning(next(first.key for first in plan.trials if first.name == trial.name))
        tuning = agreed.find(PrecisionChoice) or agreed.write_once(engine.propose())
        engine.prepare(tuning)
        log.info("Loaded %s (%s) in %s on %s.", trial.key, trial.name, tuning.precision, provider)
        return engine
