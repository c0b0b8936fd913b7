"""Judge one attempt: which of its VMs are not coming, why, and whether that is worth waiting out."""

from typing import NamedTuple

from wattrun.compute.backend import Vm
from wattrun.compute.failover.places import may_clear, rules_out, untried
from wattrun.compute.failover.situation import Situation, place_of
from wattrun.store.records.groups import Attempt, Fault, Scope

# A patient run moves on after this long, so that it does not sit in one dry zone while another refills. With nowhere
# else to go it asks afresh, which resets Google's back-off.
ROTATE_SECONDS = 300
# Moving a flex-start group loses its place in the queue, so its turns are long.
QUEUE_SECONDS = 1800
# Even a zone with room takes a while to start a flex-start VM.
LEAST_QUEUE_SECONDS = 120
# The least time between two requests for a place where no group of ours is left to retry by itself.
ASK_AGAIN_SECONDS = 30
# How long into a search a place is asked again after a mishap that says nothing about the place.
BAD_LUCK_SECONDS = 900
OWN_QUOTA_SECONDS = 300


class Setback(NamedTuple):
    fault: Fault
    keep: list[str]


def setback_of(situation: Situation, attempt: Attempt) -> Setback | None:
    """None while every VM may yet come. A group's insert is DONE once the group exists, so no news is not good news."""
    starting, usable = situation.starting(attempt), situation.usable(attempt)
    if vanished := _vanished(situation, attempt):
        return Setback(vanished, [])
    delay = _after_our_own(situation, attempt) or _still_queued(situation, attempt)
    fault = attempt.refusal or _boot_fault(situation, starting) or delay or _never_created(situation, attempt)
    keep = situation.working(attempt) + [vm.name for vm in starting if _may_yet_serve(vm, delay)]
    if fault and len(keep) < attempt.claimed:
        is_retrying = fault is delay and bool(starting)
        return None if _is_worth_waiting(situation, attempt, fault, is_retrying) else Setback(fault, keep)
    allowed = situation.compute.boot_timeout.total_seconds() + min(situation.compute.capacity_wait, _turn(situation))
    if len(usable) == attempt.claimed or situation.now <= min(attempt.started + allowed, attempt.group.deadline):
        return None
    late = Fault(
        code="BOOT_TIMEOUT",
        message=f"{len(usable)} of {attempt.claimed} VMs became ready in time.",
        rules_out="nothing" if usable else "zone",
        advice="Read the VMs' logs, or raise compute.boot_timeout.",
    )
    return Setback(late, usable)


def _is_worth_waiting(situation: Situation, attempt: Attempt, fault: Fault, is_retrying: bool) -> bool:
    """`is_retrying` says that the group is still asking for its VMs by itself."""
    age, can_clear = situation.now - attempt.started, may_clear(situation, fault)
    if is_retrying and situation.now > attempt.group.deadline:
        return False
    is_queued = situation.compute.provisioning == "flex-start" and fault.shortage and not fault.quota and can_clear
    if is_retrying and age < _turn(situation) and (age < fault.patience or is_queued):
        return True
    if situation.has_enough or untried(situation, (place_of(attempt), fault)):
        return False
    return can_clear and age < (_turn(situation) if is_retrying else ASK_AGAIN_SECONDS)


def _turn(situation: Situation) -> float:
    if situation.compute.provisioning == "flex-start":
        return max(QUEUE_SECONDS, situation.compute.capacity_wait / len(situation.places))
    return ROTATE_SECONDS


def _may_yet_serve(vm: Vm, fault: Fault | None) -> bool:
    if vm.state == "pending":
        return fault is None or (bool(fault.vms) and vm.name not in fault.vms)
    return vm.state == "running" and not vm.boot_failure


def _after_our_own(situation: Situation, attempt: Attempt) -> Fault | None:
    """VMs that this run races or has just given up hold quota until they are gone, and the error outlasts them."""
    fault, compute = situation.seen[attempt.group.name].fault, situation.compute
    if not (fault and fault.quota and fault.shortage) or fault.patience:
        return fault
    for other in situation.ledger.attempts:
        left_at = other.given_back or other.deleted or situation.now
        gave_up_vms = set(other.vms) - set(other.kept or other.vms if other.is_open else ())
        is_rival = compute.parallel_zones > 1 and other in situation.ledger.current
        is_recent = situation.now < left_at + OWN_QUOTA_SECONDS
        shares_quota = rules_out(compute, fault, place_of(attempt), place_of(other))
        if other is not attempt and (gave_up_vms or is_rival) and is_recent and shares_quota:
            return fault.but(patience=OWN_QUOTA_SECONDS)
    return fault


def _still_queued(situation: Situation, attempt: Attempt) -> Fault | None:
    """A flex-start VM can queue without any error."""
    patience_ends = situation.ledger.search.started + situation.compute.capacity_wait
    until = min(attempt.started + _turn(situation), patience_ends, attempt.group.deadline)
    queued = [vm.name for vm in situation.starting(attempt) if vm.state == "pending"]
    is_late = situation.now >= max(until, attempt.started + LEAST_QUEUE_SECONDS)
    if not (situation.compute.provisioning == "flex-start" and is_late and queued):
        return None
    advice = "Add zones or machine types, or raise compute.wait_for_capacity."
    return Fault(code="STILL_QUEUED", message="No capacity came up in time.", shortage=True, vms=queued, advice=advice)


def _boot_fault(situation: Situation, vms: list[Vm]) -> Fault | None:
    broken = [vm for vm in vms if vm.boot_failure] or [vm for vm in vms if vm.state == "stopped"]
    if not broken:
        return None
    first, names = broken[0], [vm.name for vm in broken]
    stopped = f"{first.name} stopped before it was ready."
    if situation.compute.provisioning == "spot" and not first.boot_failure:
        advice = "Add zones, or use standard provisioning."
        return Fault(code="PREEMPTED", message=stopped, shortage=True, patience=BAD_LUCK_SECONDS, advice=advice)
    # One failure, or one in ten, is bad luck. More than that would only be repeated by their replacements.
    failures = len(broken) + sum(attempt.failed_boots for attempt in situation.ledger.current)
    is_chance = failures <= max(1, situation.size // 10) and situation.doomed.isdisjoint(names)
    scope: Scope = "nothing" if is_chance else "everything" if first.boot_failure else "zone"
    if first.boot_failure:
        return Fault(code="BOOT_FAILED", message=f"{first.name}: {first.boot_failure}", rules_out=scope, vms=names)
    return Fault(code="VM_STOPPED", message=stopped, rules_out=scope, vms=names, advice="Its log may say why.")


def _vanished(situation: Situation, attempt: Attempt) -> Fault | None:
    group = attempt.group
    if attempt.refusal or situation.seen[group.name].exists or not (group.operation or group.zone == "local"):
        return None
    # Unless its insert failed, someone deleted it, and they wanted the billing to end.
    message = f"{group.name} was deleted before it was ready."
    deleted = Fault(code="GROUP_VANISHED", message=message, rules_out="everything")
    return None if situation.seen[group.name].fault else deleted


def _never_created(situation: Situation, attempt: Attempt) -> Fault | None:
    if situation.seen[attempt.group.name].exists or situation.now <= attempt.started + ASK_AGAIN_SECONDS:
        return None
    message = f"The request for {attempt.group.name} was cut short."
    return Fault(code="NEVER_CREATED", message=message, patience=BAD_LUCK_SECONDS)
