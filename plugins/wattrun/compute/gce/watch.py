"""How a group's VMs are doing, read from every place where a failure can show."""

import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice

from wattrun.compute.backend import Vm
from wattrun.compute.gce.api import Api
from wattrun.compute.gce.causes import is_closed_zone
from wattrun.compute.gce.problems import Json, Problem, RefusedError, last_part, problems_of
from wattrun.errors import WattrunError
from wattrun.store.records.groups import Group

SERIAL_READS = 8
"""Per look. A larger group is sampled, and a failed VM lingers for long enough to be drawn."""
SERIAL_BYTES = 65536
LIST_PAUSE_SECONDS = 2
"""Between listings of a zone's operations, while a stockout is likely to show."""
STOCKOUT_SECONDS = 120
LATER_LIST_PAUSE_SECONDS = 30

_CREATING = {"CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING"}
_LEAVING = {"DELETING", "ABANDONING"}
_COMING_UP = {"PENDING", "PROVISIONING", "STAGING"}
_BOOT_FAILURE = re.compile(r"WATTRUN FAILED: ([^\r\n]*)[\r\n]")


def is_absence(refusal: RefusedError) -> bool:
    """Nothing of ours can be in a zone that the project may not use."""
    return refusal.problem.is_a("notFound", "RESOURCE_NOT_FOUND") or is_closed_zone(refusal.problem)


def address(group: Group) -> Json:
    return {"zone": group.zone, "instance_group_manager": group.name}


def members_of(api: Api, group: Group) -> dict[str, Json] | None:
    """The group's managed instances by name, or None if there is no such group."""
    try:
        members = api.items("InstanceGroupManagers.list_managed_instances", "managedInstances", **address(group))
        return {member.get("name") or last_part(member["instance"]): member for member in members}
    except RefusedError as refusal:
        if is_absence(refusal):
            return None
        if refusal.problem.is_a("resourceNotReady"):
            return {}
        raise


def is_leaving(member: Json) -> bool:
    return member.get("currentAction") in _LEAVING


def as_vm(name: str, member: Json) -> Vm:
    if is_leaving(member):
        return Vm(name, "stopped")
    if member.get("instanceStatus") == "RUNNING":
        return Vm(name, "running")
    # A VM that finds no room can show as STOPPING before the group tries it again.
    coming = member.get("currentAction") in _CREATING or member.get("instanceStatus") in _COMING_UP
    return Vm(name, "pending" if coming else "stopped")


def is_missing(member: Json) -> bool:
    return as_vm("", member).state == "pending" and member.get("instanceStatus") != "STAGING"


def operation_of(api: Api, group: Group, name: str | None) -> Json:
    """Empty if there is none. Google forgets an operation after as little as an hour, which is no failure."""
    return (name and api.find("ZoneOperations.get", zone=group.zone, operation=name)) or {}


def recent_operations(api: Api, group: Group, verb: str) -> dict[str, list[Json]]:
    """Those on the group and its VMs, by name and newest first. Nothing may depend on them: a refusal gives none."""
    # A filter would count every operation that it passes over against a fixed quota, which a busy project can use up.
    most, found = min(500, 100 + group.size), dict[str, list[Json]]()
    newest = api.once.items("ZoneOperations.list", zone=group.zone, order_by="creationTimestamp desc", max_results=most)
    with suppress(WattrunError):
        for operation in islice(newest, most):
            target = last_part(operation.get("targetLink", ""))
            # A VM's operations say `insert` where a group's say `compute.instanceGroupManagers.insert`.
            if target.startswith(group.name) and operation.get("operationType", "").rpartition(".")[2] == verb:
                found.setdefault(target, []).append(operation)
    return found


@dataclass
class CreationWatch:
    """Why a group's VMs are still missing."""

    api: Api
    group: Group
    _inserts: dict[str, list[Json]] = field(default_factory=dict)
    _codes: set[str] = field(default_factory=set)
    _since: float = field(default_factory=time.monotonic)
    _list_at: float = 0

    def problems(self, members: dict[str, Json]) -> list[Problem]:
        """The richest account first. Errors outlive their cause, so only those of missing VMs count."""
        missing = {name: member for name, member in members.items() if is_missing(member)}
        if not missing:
            return []
        plain = [
            Problem.from_error(error, name)
            for name, member in missing.items()
            for error in member.get("lastAttempt", {}).get("errors", {}).get("errors", [])
        ]
        if unexplained := missing.keys() - {problem.vm for problem in plain}:
            plain += _logged_problems(self.api, self.group, unexplained, whole_group=len(missing) == len(members))
        self._list_sparingly({problem.code for problem in plain})
        return [problem for name in missing for problem in self._of_last_insert(name)] + plain

    def _list_sparingly(self, codes: set[str]) -> None:
        """A new kind of error is looked up at once, because only its operation says which zones have room."""
        now = time.monotonic()
        if now >= self._list_at or not codes <= self._codes:
            self._inserts = recent_operations(self.api, self.group, "insert")
            self._codes |= codes
            early = now < self._since + STOCKOUT_SECONDS
            self._list_at = now + (LIST_PAUSE_SECONDS if early else LATER_LIST_PAUSE_SECONDS)

    def _of_last_insert(self, vm: str) -> list[Problem]:
        return problems_of(next((op for op in self._inserts.get(vm, []) if op["status"] == "DONE"), {}), vm)


def with_boot_failures(api: Api, group: Group, vms: list[Vm], ready: frozenset[str]) -> list[Vm]:
    booting = [vm.name for vm in vms if vm.state == "running" and vm.name not in ready]
    drawn = random.sample(booting, min(len(booting), SERIAL_READS))
    return [replace(vm, boot_failure=_boot_failure(api, group, vm.name)) if vm.name in drawn else vm for vm in vms]


def _logged_problems(api: Api, group: Group, names: set[str], whole_group: bool) -> list[Problem]:
    try:
        entries = list(api.items("InstanceGroupManagers.list_errors", **address(group)))
    except RefusedError as refusal:
        if is_absence(refusal):
            return []
        raise
    newest: dict[str | None, Json] = {}
    for entry in sorted(entries, key=lambda entry: datetime.fromisoformat(entry["timestamp"])):
        subject = entry.get("instanceActionDetails", {}).get("instance") or entry["error"].get("message", "")
        named = re.search(rf"{group.name}-[-a-z0-9]+", subject)
        newest[named[0] if named else None] = entry["error"]
    counted = [name for name in newest if name in names or (name is None and whole_group)]
    return [Problem.from_error(newest[name], name) for name in counted]


def _boot_failure(api: Api, group: Group, vm: str) -> str | None:
    try:
        output = api.get("Instances.get_serial_port_output", zone=group.zone, instance=vm, start=-SERIAL_BYTES)
    except RefusedError:
        # The VM has just gone, or a policy hides its console. A failed VM still shows, as stopped.
        return None
    found = _BOOT_FAILURE.search(output.get("contents", ""))
    return found[1].strip() if found else None
