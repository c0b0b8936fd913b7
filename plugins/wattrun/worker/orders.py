"""Do what the orders in the store ask, and leave when there are no more."""

import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from wattrun.errors import FatalError
from wattrun.store.records.workers import Order
from wattrun.worker.heartbeat import Heartbeat
from wattrun.worker.helping import help_others
from wattrun.worker.jobs import Jobs, is_sweep

if TYPE_CHECKING:
    from wattrun.worker.shards import ShardRunner

log = logging.getLogger("wattrun.worker")

# Leaving unasked stops the billing even when Airflow is paused or down. A later order gets a new VM.
IDLE_SECONDS = 20
REPORT_SECONDS = 10


def follow_orders(runner: ShardRunner, heartbeat: Heartbeat) -> None:
    plan, inbox = runner.plan, runner.folder.orders(runner.vm)
    # In a sweep, a trial that cannot load fails again when its turn comes, and fails alone.
    with suppress(*[FatalError] if is_sweep(plan.trials) else []):
        runner.load(plan.trials[0])
    heartbeat.update(state="ready")
    leave_at = time.time() + plan.experiment.compute.boot_timeout.total_seconds() + IDLE_SECONDS
    while time.time() < leave_at:
        for name in inbox.names():
            if name.removesuffix(".json") not in heartbeat.status.finished:
                _carry_out((inbox / name).read(Order), runner, heartbeat)
                leave_at = time.time() + IDLE_SECONDS
        time.sleep(0.02 if inbox.is_local else 1)
    log.info("No more work has come, so this worker is leaving.")


def _carry_out(order: Order, runner: ShardRunner, heartbeat: Heartbeat) -> None:
    jobs = Jobs(runner, heartbeat, order.search)
    share, start, next_report = jobs.of_share(order.slot), 0, 0.0

    def report(rows: int) -> None:
        nonlocal next_report
        done, total = start + rows, share[-1].end
        if done > heartbeat.status.share_rows[order.slot] and (done == total or time.time() > next_report):
            next_report = time.time() + REPORT_SECONDS
            log.info("%s of %s rows done.", f"{done:,}", f"{total:,}")
        heartbeat.change(share_rows=heartbeat.status.share_rows | {order.slot: done})

    heartbeat.update(order=order, share_rows=heartbeat.status.share_rows | {order.slot: 0})
    for job, after in zip(share, [*share[1:], None], strict=True):
        if jobs.is_needed(job):
            jobs.do(job, after.shard if after and after.trial is job.trial else None, report)
        report(job.shard.rows)
        start = job.end
    help_others(jobs, order.slot)
    jobs.finish_trial()
    runner.recorder.flush()
    heartbeat.expect(None)
    heartbeat.update(finished=[*heartbeat.status.finished, order.key])
