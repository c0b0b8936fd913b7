"""Judge a VM that has an order: a pure function of its heartbeat, the backend's view and the time."""

from wattrun.compute.backend import Observation
from wattrun.store.records.workers import Order, WorkerStatus

SILENCE_SECONDS = 90
# A replacement takes a moment to appear in its group's list.
LISTING_SECONDS = 60


def why_lost(
    order: Order, status: WorkerStatus | None, seen: Observation, boot_seconds: float, now: float
) -> str | None:
    """None while the VM may yet finish the order."""
    vm = next((vm for vm in seen.vms if vm.name == order.vm), None)
    if status and status.state in ("failed", "stopped"):
        return f"failed: {status.error}" if status.error else "was shut down"
    if vm is None:
        return "is gone" if status or not seen.exists or now > order.issued + LISTING_SECONDS else None
    if vm.boot_failure and status is None:
        return f"failed to boot: {vm.boot_failure}"
    if vm.state == "stopped":
        return "was killed or preempted"
    fault = seen.fault if vm.state == "pending" else None
    if fault and vm.name in (fault.vms or [vm.name]) and now > order.issued + fault.patience:
        return f"could not be created: {fault.code}"
    if status is None or status.state == "loading":
        return "did not become ready within boot_timeout" if now > order.issued + boot_seconds else None
    return f"has been silent for {now - status.at:.0f} s" if now > status.at + SILENCE_SECONDS else None
