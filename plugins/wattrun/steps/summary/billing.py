"""Work out for how long each VM was paid for."""

import time
from collections.abc import Sequence

from wattrun.store.layout import RunFolder
from wattrun.store.records.groups import Attempt, Ledger
from wattrun.store.records.plan import Plan
from wattrun.store.records.vms import VmRecord
from wattrun.store.records.workers import Release, WorkerStatus


def billed_vms(folder: RunFolder) -> list[VmRecord]:
    """The VMs of every try in this folder."""
    attempts = (folder.ledger.find(Ledger) or Ledger()).attempts
    statuses, releases = folder.statuses.read_all(WorkerStatus), folder.releases.read_all(Release)
    vms = folder.vms.read_all(VmRecord)
    return billed_intervals(attempts, statuses, releases, time.time(), vms, folder.plan.read(Plan))


def billed_intervals(
    attempts: Sequence[Attempt],
    statuses: Sequence[WorkerStatus],
    releases: Sequence[Release],
    now: float,
    recorded: Sequence[VmRecord] = (),
    plan: Plan | None = None,
) -> list[VmRecord]:
    status_of = {status.vm: status for status in statuses}
    released = {release.vm: release.at for release in releases}
    attempt_of = {attempt.group.name: attempt for attempt in attempts}
    vms = {vm.name: vm for vm in recorded}
    # Format 1 has no VM records, and a VM's name is all that ties it to its group.
    provisioning = plan.experiment.compute.provisioning if plan else "standard"
    for attempt in attempts:
        for name in {*status_of, *released, *attempt.vms} - vms.keys():
            if name.startswith(f"{attempt.group.name}-"):
                vms[name] = VmRecord.of(name, attempt.group, provisioning, attempt.started)
    billed = []
    for name, vm in sorted(vms.items(), key=lambda item: (attempt_of[item[1].group].started, item[0])):
        attempt, status = attempt_of[vm.group], status_of.get(name)
        start = max(status.booted, attempt.started) if status else vm.start
        end = min(released.get(name) or attempt.deleted or now, vm.end)
        if status:
            # A worker that has ended takes its VM with it.
            end = status.at if status.state in ("stopped", "failed") else max(end, status.at)
        billed.append(vm.model_copy(update={"start": start, "end": max(start, end)}))
    return billed
