"""Run one shard of one trial: show progress, give way to a faster VM, and keep a failed trial from ending a sweep."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, product
from typing import TYPE_CHECKING, NamedTuple

from wattrun.errors import FatalError, count
from wattrun.store.records.plan import Trial
from wattrun.store.records.results import ShardResult
from wattrun.store.records.shards import Receipt, Shard, Share
from wattrun.store.records.workers import TrialFailure, heartbeat_seconds
from wattrun.worker.heartbeat import Heartbeat

if TYPE_CHECKING:
    from wattrun.worker.shards import ShardRunner

log = logging.getLogger("wattrun.worker")


class Job(NamedTuple):
    trial: Trial
    shard: Shard
    end: int
    """The rows of its share up to its own last one, over all trials."""


class _OvertakenError(Exception):
    """Another VM has finished the shard."""


class Jobs:
    def __init__(self, runner: ShardRunner, heartbeat: Heartbeat, search: int) -> None:
        self.runner, self.heartbeat, self.search = runner, heartbeat, search
        self.folder, self.plan = runner.folder, runner.plan
        self.beat = heartbeat_seconds(self.folder.root)
        self._trial: Trial | None = None
        self._compute = self.plan.experiment.compute
        self._finished: dict[str, set[int]] = {}
        self._failed: set[str] = set()
        self._rejected: dict[str, dict[str, ShardResult]] = {}
        self._next_check = 0.0

    def of_share(self, slot: int) -> list[Job]:
        pairs = list(product(self.plan.trials, self.folder.share(slot).read(Share).shards))
        ends = accumulate(shard.rows for _, shard in pairs)
        return [Job(trial, shard, end) for (trial, shard), end in zip(pairs, ends, strict=True)]

    def is_needed(self, job: Job) -> bool:
        key = job.trial.key
        if key not in self._finished:
            self._finished[key] = self.folder.finished_shards(key)
            self._read_failures()
        if job.trial.name in self._failed or job.shard.index in self._finished[key]:
            return False
        return not self._has_receipt(job)

    def do(self, job: Job, upcoming: Shard | None = None, on_rows: Callable[[int], None] = lambda _: None) -> None:
        """`on_rows` takes the job's rows so far."""
        if job.trial is not self._trial:
            self.finish_trial()
        with self._as_part_of(job.trial):
            if job.trial is not self._trial:
                self._load(job.trial)
            self._infer(job, upcoming, on_rows)
            if time.time() > self._next_check:
                self._next_check = time.time() + 2 * self.beat
                self._read_failures()
                self._check_rejects(job.trial)

    def finish_trial(self) -> None:
        trial, self._trial = self._trial, None
        if trial:
            with self._as_part_of(trial):
                self.runner.drain()
                self._check_rejects(trial)

    def _load(self, trial: Trial) -> None:
        allowed = max(self._compute.stall_timeout, self._compute.boot_timeout)
        self.heartbeat.expect(f"loading {trial.key}", allowed.total_seconds())
        self.runner.load(trial)
        self._trial = trial

    def _infer(self, job: Job, upcoming: Shard | None, on_rows: Callable[[int], None]) -> None:
        doing, stall = _describe(job), self._compute.stall_timeout.total_seconds()
        started = looked = time.time()
        done, before = 0, self.heartbeat.status.seconds_per_row

        def advance(rows: int) -> None:
            nonlocal done, looked
            done, now = done + rows, time.time()
            self.heartbeat.expect(doing, stall)
            # A shard's longest texts go first, so the last shard's pace stands until half is done, or it is overdue.
            if done and (2 * done >= job.shard.rows or now > started + self.beat + job.shard.rows * (before or 0)):
                self.heartbeat.change(seconds_per_row=(now - started) / done)
            on_rows(done)
            if now > looked + self.beat and done < job.shard.rows and len(self.plan.slot_rows) > 1:
                looked = now
                if self._has_receipt(job):
                    raise _OvertakenError

        self.heartbeat.expect(doing, stall)
        try:
            self.runner.infer(job.trial, job.shard, advance, upcoming)
        except _OvertakenError:
            log.info("Another VM has finished %s.", doing)

    @contextmanager
    def _as_part_of(self, trial: Trial) -> Iterator[None]:
        try:
            yield
        except FatalError as error:
            if not is_sweep(self.plan.trials):
                raise
            log.warning("%s has failed, and the other trials go on: %s", trial.name, error)
            failure = TrialFailure(trial=trial.name, reason=str(error))
            (self.folder.trial_failures(self.search) / f"{trial.key}.json").write_once(failure)
            self._failed.add(trial.name)
            self._trial = None
            self.runner.close()

    def _has_receipt(self, job: Job) -> bool:
        return self.folder.shard_receipt(job.trial.key, job.shard.index).exists()

    def _read_failures(self) -> None:
        if is_sweep(self.plan.trials):
            self._failed |= {one.trial for one in self.folder.trial_failures(self.search).read_all(TrialFailure)}

    def _check_rejects(self, trial: Trial) -> None:
        """The limit is on all the VMs' shards together. The summary checks it again; this only stops early."""
        assert self.plan.experiment.data
        folder, results = self.folder.rejects(trial.key), self._rejected.setdefault(trial.key, {})
        for name in set(folder.names()) - results.keys():
            if receipt := self.folder.receipt_of_rejects(trial.key, name).find(Receipt):
                results[name] = receipt.result
        rejected, allowed = (
            sum(one.rejected_rows for one in results.values()),
            self.plan.experiment.data.max_rejected_rows,
        )
        if rejected > allowed:
            first = next(results[name].first_rejection for name in sorted(results) if results[name].rejected_rows)
            raise FatalError(
                f"{count(rejected, 'row')} could not be used, and data.max_rejected_rows is {allowed}. "
                f"The first: {first}\nThey are listed in {folder.uri}."
            )


def is_sweep(trials: list[Trial]) -> bool:
    return len({trial.name for trial in trials}) > 1


def _describe(job: Job) -> str:
    part = job.shard.parts[0]
    return f"shard {job.shard.index} of {job.trial.key} (from row {part.start:,} of {part.source.name})"
