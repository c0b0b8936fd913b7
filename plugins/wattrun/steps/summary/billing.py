"""Work out for how long each VM was paid for."""

from collections.abc import Sequence

from wattrun.energy.accounting.phases import BilledInterval
from wattrun.store.records.groups import Attempt
from wattrun.store.records.workers import Release, WorkerStatus


def billed_intervals(
    attempts: Sequence[Attempt], statuses: Sequence[WorkerStatus], releases: Sequence[Release], now: float
) -> list[BilledInterval]:
    status_of = {status.vm: status for status in statuses}
    released = {release.vm: release.at for release in releases}
    lives = []
    for attempt in attempts:
        group = attempt.group
        heard_of = {vm for vm in [*status_of, *released] if vm.startswith(f"{group.name}-")}
        for vm in sorted(heard_of.union(attempt.vms)):
            status = status_of.get(vm)
            start = max(status.booted, attempt.started) if status else attempt.started
            end = min(released.get(vm) or attempt.deleted or now, group.deadline)
            if status:
                # A worker that has ended takes its VM with it.
                end = status.at if status.state in ("stopped", "failed") else max(end, status.at)
            lives.append(BilledInterval(vm, group.zone, group.machine_type, start, max(start, end)))
    return lives
