"""What to do about the newest attempt: a pure function of the attempts, the observation and the time."""

from collections.abc import Sequence
from dataclasses import dataclass

from wattrun.compute.backend import Observation, Vm
from wattrun.spec.machines import gpus_of
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.records.groups import Attempt, Fault, Group

# A patient run moves on after this long, so that it does not sit in one dry zone while another refills. With nowhere
# else to go it asks afresh, which gives back the VMs of a half-filled group and resets Google's back-off.
ROTATE_SECONDS = 300
# Moving a flex-start group loses its place in the queue, so its turns are long.
QUEUE_SECONDS = 1800
# The least time between two requests for a place where no group of ours is left to retry by itself.
ASK_AGAIN_SECONDS = 30
# How long into a search a place is asked again after a mishap that says nothing about the place.
BAD_LUCK_SECONDS = 900
OWN_QUOTA_SECONDS = 300


@dataclass(frozen=True)
class Placement:
    zone: str
    machine_type: str


@dataclass(frozen=True)
class Ready:
    vms: list[str]


@dataclass(frozen=True)
class KeepWaiting:
    pass


@dataclass(frozen=True)
class MoveTo:
    placement: Placement
    fault: Fault


@dataclass(frozen=True)
class GiveUp:
    fault: Fault


Step = Ready | KeepWaiting | MoveTo | GiveUp


def candidates(compute: ComputeSpec) -> list[Placement]:
    if compute.backend == "local":
        return [Placement("local", "local")]
    return [Placement(zone, machine_type) for machine_type in compute.machine_types for zone in compute.zones]


def next_step(
    compute: ComputeSpec, attempts: Sequence[Attempt], seen: Observation, ready: frozenset[str], now: float
) -> Step:
    """Decide about the last of `attempts`. `ready` names the VMs whose workers have loaded the model."""
    attempt = attempts[-1]
    size = attempt.group.size
    enough = min(compute.min_size or size, size)
    delay = _after_our_own(compute, attempts, seen.fault, now) or _still_queued(compute, attempts, seen, now)
    fault = attempt.fault or _boot_fault(compute, seen) or delay or _loss(attempt, seen, now)
    hopeful = [vm for vm in seen.vms if _may_yet_serve(vm, delay)]
    usable = sorted(vm.name for vm in hopeful if vm.state == "running" and vm.name in ready)
    allowed = compute.boot_timeout.total_seconds() + min(compute.capacity_wait, _turn(compute))
    overdue = now > min(attempt.started + allowed, attempt.group.deadline)

    if len(usable) >= size or (len(usable) >= enough and (overdue or (fault and len(usable) == len(hopeful)))):
        return Ready(usable)
    if fault is None or len(hopeful) >= enough:
        # The group's insert is DONE as soon as the group exists, so no news is not yet good news.
        if not overdue:
            return KeepWaiting()
        fault = Fault(
            code="BOOT_TIMEOUT",
            message=f"{len(usable)} of {size} VMs became ready in time.",
            advice="Read the VMs' logs, or raise compute.boot_timeout.",
        )
    return _move_on(compute, attempts, fault, fault is delay and bool(seen.vms), now)


def _move_on(compute: ComputeSpec, attempts: Sequence[Attempt], fault: Fault, retrying: bool, now: float) -> Step:
    """`retrying` says that the group is still asking for its VMs by itself."""
    age, searched = now - attempts[-1].started, now - attempts[0].started

    def may_clear(fault: Fault) -> bool:
        return searched < max(fault.patience, compute.capacity_wait if fault.shortage else 0)

    queued = compute.provisioning == "flex-start" and fault.shortage and not fault.quota and may_clear(fault)
    if retrying and age < _turn(compute) and (age < fault.patience or queued):
        return KeepWaiting()

    faults = [(past.group, past.fault) for past in attempts[:-1] if past.fault] + [(attempts[-1].group, fault)]
    against = {
        place: [(turn, past) for turn, (group, past) in enumerate(faults) if _rules_out(compute, past, group, place)]
        for place in candidates(compute)
    }
    if untried := [place for place, reasons in against.items() if not reasons]:
        return MoveTo(min(untried, key=lambda place: place.zone not in fault.zones_with_room), fault)

    revisitable = [place for place, reasons in against.items() if all(may_clear(past) for _, past in reasons)]
    if not revisitable:
        return GiveUp(fault)
    if may_clear(fault) and age < (_turn(compute) if retrying else ASK_AGAIN_SECONDS):
        return KeepWaiting()
    longest_ago = sorted(revisitable, key=lambda place: against[place][-1][0])
    return MoveTo(min(longest_ago, key=lambda place: place.zone not in fault.zones_with_room), fault)


def _turn(compute: ComputeSpec) -> float:
    if compute.provisioning == "flex-start":
        return max(QUEUE_SECONDS, compute.capacity_wait / len(candidates(compute)))
    return ROTATE_SECONDS


def _may_yet_serve(vm: Vm, fault: Fault | None) -> bool:
    if vm.state == "pending":
        return fault is None or (bool(fault.vms) and vm.name not in fault.vms)
    return vm.state == "running" and not vm.boot_failure


def _after_our_own(compute: ComputeSpec, attempts: Sequence[Attempt], fault: Fault | None, now: float) -> Fault | None:
    """VMs that this search has just given up hold their quota until they are gone, and the error outlasts them."""
    if fault and fault.quota and fault.shortage and not fault.patience:
        for past in attempts[:-1]:
            place = Placement(past.group.zone, past.group.machine_type)
            recent = past.vms and now < (past.ended or now) + OWN_QUOTA_SECONDS
            if recent and _rules_out(compute, fault, attempts[-1].group, place):
                return fault.model_copy(update={"patience": OWN_QUOTA_SECONDS})
    return fault


def _still_queued(compute: ComputeSpec, attempts: Sequence[Attempt], seen: Observation, now: float) -> Fault | None:
    """A flex-start VM can queue without any error."""
    until = min(attempts[-1].started + _turn(compute), attempts[0].started + compute.capacity_wait)
    queued = [vm.name for vm in seen.vms if vm.state == "pending"]
    if compute.provisioning != "flex-start" or now < until or not queued:
        return None
    advice = "Add zones or machine types, or raise compute.wait_for_capacity."
    return Fault(code="STILL_QUEUED", message="No capacity came up in time.", shortage=True, vms=queued, advice=advice)


def _boot_fault(compute: ComputeSpec, seen: Observation) -> Fault | None:
    for vm in seen.vms:
        if vm.boot_failure:
            return Fault(code="BOOT_FAILED", message=f"{vm.name}: {vm.boot_failure}", rules_out="everything")
    stopped = next((vm.name for vm in seen.vms if vm.state == "stopped"), None)
    if stopped is None:
        return None
    message = f"{stopped} stopped before the group was ready."
    if compute.provisioning == "spot":
        advice = "Add zones, or use standard provisioning."
        return Fault(code="PREEMPTED", message=message, shortage=True, patience=BAD_LUCK_SECONDS, advice=advice)
    return Fault(code="VM_STOPPED", message=message, advice="Its log may say why.")


def _loss(attempt: Attempt, seen: Observation, now: float) -> Fault | None:
    name = attempt.group.name
    if not seen.exists and (attempt.group.operation or attempt.group.zone == "local"):
        # Whoever deleted it wanted the billing to end.
        return Fault(code="GROUP_VANISHED", message=f"{name} was deleted before it was ready.", rules_out="everything")
    if not seen.exists and now > attempt.started + ASK_AGAIN_SECONDS:
        return Fault(code="NEVER_CREATED", message=f"The request for {name} was cut short.", patience=BAD_LUCK_SECONDS)
    return None


def _rules_out(compute: ComputeSpec, fault: Fault, tried: Group, place: Placement) -> bool:
    same_region, same_type = region_of(place.zone) == region_of(tried.zone), place.machine_type == tried.machine_type
    same_gpus = gpus_of(place.machine_type, compute) == gpus_of(tried.machine_type, compute)
    return {
        "zone": place.zone == tried.zone and same_type,
        "whole_zone": place.zone == tried.zone,
        "region_machine_type": same_region and same_type,
        "region_gpu": same_region and same_gpus,
        "region": same_region,
        "everything": True,
    }[fault.rules_out]
