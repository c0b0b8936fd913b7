"""Removing a group and then its template, a step at a time."""

from contextlib import suppress

from wattrun.compute.gce.api import Api, UnreachableError
from wattrun.compute.gce.ownership import belongs_to
from wattrun.compute.gce.problems import RefusedError, problems_of
from wattrun.compute.gce.watch import address, is_absence, operation_of, recent_operations
from wattrun.errors import WattrunError
from wattrun.store.records.groups import Group


class Removal:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._deletions: dict[str, str] = {}
        """The operation that was last begun, by group."""

    def step(self, group: Group) -> bool:
        """True once nothing is left, and nothing can still appear."""
        try:
            return self._remove_group(group) and remove_template(self._api, group)
        except UnreachableError:
            # Google keeps a template for as long as a group uses it, so this settles it without the zone's word.
            if self._api.once.find("InstanceTemplates.get", instance_template=group.name) is None:
                return True
            raise

    def _remove_group(self, group: Group) -> bool:
        try:
            manager = self._api.find("InstanceGroupManagers.get", **address(group))
            if manager is None:
                return not _is_running(self._api, group, group.operation)
            if not belongs_to(manager, group):
                return True
            if not _is_running(self._api, group, self._deletions.get(group.name)):
                self._ask(group)
        except RefusedError as refusal:
            if is_absence(refusal):
                return True
            if not refusal.problem.is_a("resourceNotReady"):
                raise
        return False

    def _ask(self, group: Group) -> None:
        """A deletion that failed is asked for again before it is reported, so that reporting it delays nothing."""
        asked = self._api.start("InstanceGroupManagers.delete", **address(group))
        self._deletions[group.name] = asked["name"]
        deletions = recent_operations(self._api, group, "delete").get(group.name, [])
        before = next((operation for operation in deletions if operation["name"] != asked["name"]), {})
        if problems := problems_of(asked) or problems_of(before):
            raise WattrunError(
                f"Compute Engine failed to delete {group.name} in {group.zone}, whose VMs may still be billing. "
                f"{problems[0]}"
            )


def _is_running(api: Api, group: Group, operation: str | None) -> bool:
    with suppress(WattrunError):
        return bool(operation_of(api.once, group, operation).get("status", "DONE") != "DONE")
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
