"""Who holds the quota that a group lacks. How long to wait for it is the search's decision."""

import math
import time
from contextlib import suppress

from wattrun.compute.gce.api import Api
from wattrun.compute.gce.ownership import our_groups
from wattrun.compute.gce.problems import Json
from wattrun.compute.gce.watch import is_leaving, members_of
from wattrun.errors import WattrunError
from wattrun.spec.machines import gpus_of
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.records.groups import Fault, Group

OTHER_RUN_SECONDS = 1800
LOOK_AGAIN_SECONDS = 15
ECHO_SECONDS = 120
"""A quota error stays on show until the group's next try, so its holder counts for a while after it has gone."""


class QuotaHolders:
    def __init__(self, api: Api, compute: ComputeSpec) -> None:
        self._api = api
        self._compute = compute
        self._looked: dict[Group, float] = {}
        self._held: dict[Group, tuple[Group, float]] = {}
        self._vacated: dict[Group, float] = {}

    def is_making_room(self, group: Group, members: dict[str, Json]) -> bool:
        """Whether a VM that is being replaced holds the quota that its successor needs."""
        if any(is_leaving(member) and _holds_quota(member) for member in members.values()):
            self._vacated[group] = time.monotonic()
        return time.monotonic() < self._vacated.get(group, -math.inf) + ECHO_SECONDS

    def name_other_run(self, fault: Fault, group: Group) -> Fault:
        """Quota that another run holds will come back when that run ends."""
        now = time.monotonic()
        if now > self._looked.get(group, -math.inf) + LOOK_AGAIN_SECONDS:
            if found := self._find(fault, group):
                self._held[group] = found, now
            self._looked[group] = now
        holder, seen_at = self._held.get(group, (group, -math.inf))
        if now > seen_at + ECHO_SECONDS:
            return fault
        advice = f"{holder.name} holds some of this quota. {fault.advice}"
        return fault.model_copy(update={"patience": OTHER_RUN_SECONDS, "advice": advice})

    def _find(self, fault: Fault, group: Group) -> Group | None:
        for other in our_groups(self._api):
            if other.owner != group.owner and self._shares(fault, group, other):
                with suppress(WattrunError):
                    if any(map(_holds_quota, (members_of(self._api.once, other) or {}).values())):
                        return other
        return None

    def _shares(self, fault: Fault, group: Group, other: Group) -> bool:
        if fault.rules_out == "everything":
            return True
        if fault.rules_out == "zone" and other.zone != group.zone:
            return False
        ours, theirs = gpus_of(group.machine_type, self._compute), gpus_of(other.machine_type, self._compute)
        same_gpu = ours is not None and theirs is not None and ours.model == theirs.model
        return region_of(other.zone) == region_of(group.zone) and (same_gpu or "GPU" not in fault.quota)


def _holds_quota(member: Json) -> bool:
    return member.get("instanceStatus") not in (None, "PENDING", "TERMINATED")
