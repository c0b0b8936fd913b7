"""How a group's VMs are doing, read from every place where a failure can show."""

import random
import re
from dataclasses import replace
from datetime import datetime

from wattrun.compute.backend import Vm
from wattrun.compute.gce.api import Api
from wattrun.compute.gce.causes import is_closed_zone
from wattrun.compute.gce.problems import Json, Problem, RefusedError, last_part, problems_of
from wattrun.store.records.groups import Group

SERIAL_READS = 8
"""Per look. A larger group is sampled, and a failed VM lingers for long enough to be drawn."""
SERIAL_BYTES = 65536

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
    except RefusedError as refusal:
        if is_absence(refusal):
            return None
        if refusal.problem.is_a("resourceNotReady"):
            return {}
        raise
    return {member.get("name") or last_part(member["instance"]): member for member in members}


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


def operations_on(api: Api, zone: str, target: str) -> list[Json]:
    """The zone's operations whose target's link ends with this pattern."""
    return api.items("ZoneOperations.list", zone=zone, filter=f'targetLink eq ".*/{target}"')


def creation_problems(api: Api, group: Group, members: dict[str, Json]) -> list[Problem]:
    """Why VMs are still missing, richest account first. Errors outlive their cause, so only such VMs' count."""
    missing = {
        name: member
        for name, member in members.items()
        if as_vm(name, member).state == "pending" and member.get("instanceStatus") != "STAGING"
    }
    if not missing:
        return []
    inserts = [op for op in operations_on(api, group.zone, f"instances/{group.name}-.*") if _is_insert(op)]
    newest = {last_part(op["targetLink"]): op for op in sorted(inserts, key=started_at)}
    problems = [problem for name in missing for problem in problems_of(newest.get(name, {}), name)]
    for name, member in missing.items():
        errors = member.get("lastAttempt", {}).get("errors", {}).get("errors", [])
        problems += [Problem.from_error(error, name) for error in errors]
    if unexplained := missing.keys() - {problem.vm for problem in problems}:
        problems += _logged_problems(api, group, unexplained, whole_group=len(missing) == len(members))
    return problems


def verb_of(operation: Json) -> str:
    """A VM's operations say `insert` where a group's say `compute.instanceGroupManagers.insert`."""
    return str(operation.get("operationType", "")).rpartition(".")[2]


def started_at(operation: Json) -> datetime:
    return datetime.fromisoformat(operation["insertTime"])


def with_boot_failures(api: Api, group: Group, vms: list[Vm], ready: frozenset[str]) -> list[Vm]:
    booting = [vm.name for vm in vms if vm.state == "running" and vm.name not in ready]
    drawn = random.sample(booting, min(len(booting), SERIAL_READS))
    return [replace(vm, boot_failure=_boot_failure(api, group, vm.name)) if vm.name in drawn else vm for vm in vms]


def _is_insert(operation: Json) -> bool:
    return operation["status"] == "DONE" and verb_of(operation) == "insert"


def _logged_problems(api: Api, group: Group, names: set[str], whole_group: bool) -> list[Problem]:
    try:
        entries = api.items("InstanceGroupManagers.list_errors", **address(group))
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
