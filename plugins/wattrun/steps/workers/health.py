"""Judge a VM that has an order: a pure function of its heartbeat, the backend's view and the time."""

from wattrun.compute.backend import Observation
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.values import format_duration
from wattrun.store.records.groups import Attempt
from wattrun.store.records.workers import Order, WorkerStatus

SILENCE_SECONDS = 90
# A replacement takes a moment to appear in its group's list.
LISTING_SECONDS = 60
# Progress may have been made that no heartbeat has yet reported.
LATE_SECONDS = 10


def why_lost(
    order: Order, status: WorkerStatus | None, seen: Observation, boot_seconds: float, now: float
) -> str | None:
    """None while the VM may yet finish the order."""
    vm = next((vm for vm in seen.vms if vm.name == order.vm), None)
    if status and status.state in ("failed", "stopped"):
        return f"failed: {status.error}" if status.error else "was shut down"
    # Native code that hangs can silence the heartbeat too.
    if (
        status
        and status.due
        and (status.has_stalled or (vm and vm.state == "running" and now > status.due + LATE_SECONDS))
    ):
        return f"hung on {status.doing}: it made no progress within compute.stall_timeout"
    if vm is None:
        return "is gone" if status or not seen.exists or now > order.issued + LISTING_SECONDS else None
    if vm.boot_failure and status is None:
        return f"failed to boot: {vm.boot_failure}"
    if vm.state == "stopped":
        return "was killed or preempted" + (f" while on {status.doing}" if status and status.doing else "")
    fault = seen.fault if vm.state == "pending" else None
    if fault and vm.name in (fault.vms or [vm.name]) and now > order.issued + fault.patience:
        return f"could not be created: {fault.code}"
    if status is None or status.state == "loading":
        return "did not become ready within boot_timeout" if now > order.issued + boot_seconds else None
    return f"has been silent for {now - status.at:.0f} s" if now > status.at + SILENCE_SECONDS else None


def why_out_of_time(compute: ComputeSpec, attempt: Attempt, status: WorkerStatus | None, now: float) -> str | None:
    """A VM that reaches its limit is not lost, and another must not take its place."""
    deadline = attempt.group.deadline
    if attempt.capped and now > deadline:
        return f"The run reached compute.max_cost_usd (${compute.max_cost_usd:g}). Raise it, and resume the run."
    if compute.provisioning == "flex-start" and status:
        deadline = min(deadline, status.booted + compute.max_run_time.total_seconds())
    limit = f"compute.max_run_time ({format_duration(compute.max_run_time)})"
    return f"The run reached {limit}. Raise it, and resume the run." if now > deadline else None
