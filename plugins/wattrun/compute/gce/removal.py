"""Removing a group and then its template, a step at a time."""

from wattrun.compute.gce.api import Api
from wattrun.compute.gce.ownership import belongs_to
from wattrun.compute.gce.problems import RefusedError, problems_of
from wattrun.compute.gce.watch import address, is_absence, operations_on, started_at, verb_of
from wattrun.store.records.groups import Group


def remove_group(api: Api, group: Group) -> bool:
    """Ask for the deletion unless it is under way. True once the group is gone and cannot still appear."""
    try:
        manager = api.find("InstanceGroupManagers.get", **address(group))
        if manager and not belongs_to(manager, group):
            return True
        operations = operations_on(api, group.zone, f"instanceGroupManagers/{group.name}")
        if manager is None:
            return all(operation["status"] == "DONE" for operation in operations)
        deletes = [op for op in operations if verb_of(op) == "delete"]
        if any(operation["status"] != "DONE" for operation in deletes):
            return False
        asked = api.start("InstanceGroupManagers.delete", **address(group))
    except RefusedError as refusal:
        if is_absence(refusal):
            return True
        if refusal.problem.is_a("resourceNotReady"):
            return False
        raise
    # A deletion that failed is asked for again before it is reported, so that reporting it delays nothing.
    if problems := problems_of(asked) or problems_of(max(deletes, key=started_at, default={})):
        raise RefusedError(f"to delete {group.name} in {group.zone}, whose VMs may still be billing", problems[0])
    return False


def remove_template(api: Api, group: Group) -> bool:
    template = api.find("InstanceTemplates.get", instance_template=group.name)
    if template is None or not belongs_to(template, group):
        return True
    try:
        api.change("InstanceTemplates.delete", instance_template=group.name)
    except RefusedError as refusal:
        # A deleted group can hold on to its template for a moment.
        if refusal.problem.is_a("resourceInUseByAnotherResource") and f"Managers/{group.name}'" in str(refusal):
            return False
        if not is_absence(refusal):
            raise
    return True
