"""What each of Compute Engine's errors means for the search for VMs. Codes decide; HTTP statuses mislead."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

from wattrun.compute.gce.problems import Problem
from wattrun.compute.gce.quota.faults import quota_fault
from wattrun.compute.gce.quota.needs import Need
from wattrun.store.records.groups import Fault, Scope

BRIEF_WAIT_SECONDS = 60

_MORE_PLACES = "Add zones or machine types, or set compute.wait_for_capacity."
_WRONG_ZONE = "Take the zone out of compute.zones; `wattrun check` shows what each zone offers."
_ROLES = (
    "The caller needs roles/compute.instanceAdmin.v1, and roles/iam.serviceAccountUser on the VMs' account; "
    "the project's cloudservices agent needs roles/compute.instanceGroupManagerServiceAgent."
)


@dataclass(frozen=True)
class Cause:
    matches: Callable[[Problem], bool]
    rules_out: Scope
    advice: str
    detail: str = ""
    shortage: bool = False
    patience: float = 0


def _when(code: str, message: str = "") -> Callable[[Problem], bool]:
    """Match part of the code, without its underscores, and part of the message."""
    return lambda problem: bool(
        re.search(code, problem.code.replace("_", ""), re.I) and re.search(message, problem.message, re.I)
    )


def _never_offered(problem: Problem) -> bool:
    return "configuration_availability" in problem.details.get("errorInfo", {}).get("reason", "") + problem.message


def _preempted(problem: Problem) -> bool:
    return problem.is_a("UNSUPPORTED_OPERATION") and problem.vm is not None


is_closed_zone = _when(
    "forbidden|permission|invalid|notfound", r"unknown zone|on 'locations/|\blocation\b.*(not found|unknown|unauthori)"
)
_absent_type = _when("invalid|notfound", r"(machine|accelerator|disk) ?type.*(not exist|not found|not available)")
_full_reservation = _when("", r"reservation.*(not have (enough )?available|insufficient|enough resources|fully used)")

# The first match wins.
_CAUSES = [
    Cause(_never_offered, "zone", _WRONG_ZONE, "the zone never offers this configuration"),
    Cause(_full_reservation, "zone", "Free the reservation's VMs, or enlarge it.", "reservation full", shortage=True),
    Cause(_when("^regionresourcepoolexhausted"), "region_machine_type", _MORE_PLACES, shortage=True),
    Cause(_when("poolexhausted|insufficientcapacity|capacityinsufficient"), "zone", _MORE_PLACES, shortage=True),
    Cause(_when("^zoneunreachable"), "whole_zone", "Try again, or add zones.", patience=BRIEF_WAIT_SECONDS),
    Cause(_when("^ipspaceexhausted"), "region", "Widen the subnet's range, or add zones in other regions."),
    Cause(is_closed_zone, "whole_zone", "Check the zone's name in compute.zones.", "unknown or closed zone"),
    Cause(_when("", r"constraints/gcp\.resourceLocations"), "region", "Use zones that your organisation allows."),
    Cause(
        _when("", r"constraints/compute\.vmExternalIpAccess"),
        "everything",
        "Your organisation forbids external IPs: set compute.external_ip to false.",
    ),
    Cause(
        _when("", "constraints/"), "everything", "Change the setting that the policy names, or ask for an exception."
    ),
    Cause(_when("accessnotconfigured|servicedisabled"), "everything", "Enable the Compute Engine API and billing."),
    Cause(_when("permission|forbidden|accessdenied|autherror|unauthenticated"), "everything", _ROLES),
    Cause(_when("", "reservation"), "everything", "The reservation must be ready, in this zone, and match the VM."),
    Cause(_absent_type, "zone", _WRONG_ZONE, "not offered in this zone"),
    Cause(_when("notfound"), "everything", "Check compute.project, image, network and subnet; `wattrun check` does."),
    Cause(_preempted, "zone", _MORE_PLACES, "preempted while being created", shortage=True),
    Cause(_when("^unsupportedoperation|^invalid|^badrequest"), "everything", "Change the setting that it names."),
    Cause(_when("rateexceeded|ratelimit|notready"), "zone", "Try again shortly.", patience=BRIEF_WAIT_SECONDS),
    Cause(_when(""), "zone", "wattrun does not know this error; it is shown as sent.", patience=BRIEF_WAIT_SECONDS),
]


def classify(problem: Problem, need: Need | None = None) -> Fault:
    if "quota" in problem.code.lower():
        return quota_fault(problem, need)
    cause = next(cause for cause in _CAUSES if cause.matches(problem))
    listed = problem.details.get("errorInfo", {}).get("metadatas", {}).get("zonesAvailable", "")
    # Two of the three channels carry no details, but their message can name the zones too.
    named = re.search(r"try(?:ing)? your request in the (.+?) zone", problem.message)
    return Fault(
        code=problem.code,
        message=problem.message,
        rules_out=cause.rules_out,
        shortage=cause.shortage,
        patience=cause.patience,
        zones_with_room=re.findall(r"[a-z]+-[a-z]+\d+-[a-z0-9]+", listed or (named[1] if named else "")),
        detail=cause.detail,
        advice=cause.advice,
    )


def most_decisive(problems: Sequence[Problem], need: Need | None = None) -> Fault | None:
    """One fault for all that went wrong: a known cause before an unknown, then the widest, then the first."""
    if not problems:
        return None
    fault = max(
        (classify(problem, need) for problem in problems),
        key=lambda fault: (not fault.patience, get_args(Scope).index(fault.rules_out), not fault.shortage),
    )
    return fault.model_copy(update={"vms": sorted({problem.vm for problem in problems if problem.vm})})
