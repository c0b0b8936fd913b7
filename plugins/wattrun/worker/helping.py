"""A VM that has finished its own share takes the slowest shares from their far ends.

There is no lock. An owner skips what has a receipt, helpers skip what another helper has claimed, and a shard that
is done twice all the same is counted as waste.
"""

import math
import time

from wattrun.store.records.groups import Ledger
from wattrun.store.records.workers import Claim, Order, WorkerStatus
from wattrun.worker.jobs import Job, Jobs

# A VM that has missed this many beats is not counted on.
QUIET_BEATS = 10


def help_others(jobs: Jobs, own_slot: int) -> None:
    # Trials can be compared only if each runs the same shards on the same VMs.
    if len(jobs.plan.trials) > 1 or len(jobs.plan.slot_rows) == 1:
        return
    slots = [slot for slot in jobs.folder.ledger.read(Ledger).search.slots if slot != own_slot]
    peers = [
        peer for peer in jobs.folder.statuses.read_all(WorkerStatus) if peer.order and peer.order.search == jobs.search
    ]
    owners = {peer.order.slot: peer for peer in sorted(peers, key=lambda peer: peer.at) if peer.order}
    totals = jobs.plan.slot_rows
    left = [slot for slot in slots if all(peer.share_rows.get(slot) != totals[slot] for peer in peers)]
    waits = {slot: _seconds_until(jobs, owners.get(slot), slot, totals[slot]) for slot in left}
    for slot in sorted(left, key=lambda slot: -waits[slot]):
        if waits[slot] > jobs.beat:
            _help(jobs, slot, owners.get(slot))


def _help(jobs: Jobs, slot: int, owner: WorkerStatus | None) -> None:
    claims, me = jobs.folder.claims(jobs.search, slot), Claim(by=jobs.runner.vm)
    taken = set(claims.names())
    for job in reversed(jobs.of_share(slot)):
        if (name := f"{job.shard.index:06d}.json") in taken:
            continue
        if _seconds_until(jobs, owner, slot, job.end) <= _own_seconds(jobs, owner, job):
            return
        if jobs.is_needed(job) and (claims / name).write_once(me) == me:
            jobs.do(job)
            owner = _owner_now(jobs, slot)


def _owner_now(jobs: Jobs, slot: int) -> WorkerStatus | None:
    order = jobs.folder.assignment(slot).find(Order)
    status = jobs.folder.status(order.vm).find(WorkerStatus) if order else None
    return status if status and status.order == order else None


def _seconds_until(jobs: Jobs, owner: WorkerStatus | None, slot: int, rows: int) -> float:
    """How long it will be before the share's owner has got that far."""
    ahead = rows - (owner.share_rows.get(slot, 0) if owner else 0)
    if ahead <= 0:
        return 0
    if owner is None or owner.state != "ready" or (age := time.time() - owner.at) > QUIET_BEATS * jobs.beat:
        return math.inf
    return ahead * (owner.seconds_per_row or jobs.heartbeat.status.seconds_per_row or 0) - age


def _own_seconds(jobs: Jobs, owner: WorkerStatus | None, job: Job) -> float:
    """With some to spare, so that VMs of one speed do not race each other for their last shards."""
    pace = jobs.heartbeat.status.seconds_per_row or (owner.seconds_per_row if owner else None) or 0
    return 1.5 * job.shard.rows * pace + jobs.beat
