"""Do what the orders in the store ask, and leave when there are no more."""

import logging
import time

from wattrun.store.records.shards import Share
from wattrun.store.records.workers import Order
from wattrun.worker.heartbeat import Heartbeat
from wattrun.worker.shards import ShardRunner

log = logging.getLogger("wattrun.worker")

# Leaving unasked stops the billing even when Airflow is paused or down. A later order gets a new VM.
IDLE_SECONDS = 20
REPORT_SECONDS = 10


def follow_orders(runner: ShardRunner, heartbeat: Heartbeat) -> None:
    inbox, compute = runner.folder.orders(runner.vm), runner.plan.experiment.compute
    # The first order comes only once the rest of the group is up.
    leave_at = time.time() + compute.capacity_wait + compute.boot_timeout.total_seconds() + IDLE_SECONDS
    while time.time() < leave_at:
        for name in inbox.names():
            if name.removesuffix(".json") not in heartbeat.status.finished:
                _carry_out((inbox / name).read(Order), runner, heartbeat)
                leave_at = time.time() + IDLE_SECONDS
        time.sleep(0.03 if inbox.is_local else 1)
    log.info("No more work has come, so this worker is leaving.")


def _carry_out(order: Order, runner: ShardRunner, heartbeat: Heartbeat) -> None:
    folder = runner.folder
    shards = folder.share(order.slot).read(Share).shards
    receipts = set(folder.receipts(order.slot).names())
    total, next_report = sum(shard.rows for shard in shards) * len(runner.plan.trials), 0.0

    def advance(rows: int) -> None:
        nonlocal next_report
        done = heartbeat.advance(order.key, rows)
        if done == total or time.monotonic() > next_report:
            next_report = time.monotonic() + REPORT_SECONDS
            log.info("%s of %s rows done.", f"{done:,}", f"{total:,}")

    for trial in runner.plan.trials:
        for shard in shards:
            if folder.receipt(order.slot, trial.key, shard.index).name in receipts:
                advance(shard.rows)
            else:
                runner.run(order.slot, trial, shard, advance)
    runner.recorder.flush()
    heartbeat.update(finished=[*heartbeat.status.finished, order.key])
