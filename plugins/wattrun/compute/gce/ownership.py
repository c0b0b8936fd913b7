"""Proof that a group or template is ours. Groups take no labels, so it is written in the description."""

from typing import Literal

from pydantic import ValidationError

from wattrun.compute.gce.api import Api
from wattrun.compute.gce.problems import Json
from wattrun.store.records.base import Value
from wattrun.store.records.groups import Group

PREFIX = "wattrun-"


class _Mark(Value):
    managed_by: Literal["wattrun"]
    group: Group


def describe(group: Group) -> str:
    return _Mark(managed_by="wattrun", group=group).model_dump_json(exclude={"group": {"operation"}})


def marked_group(resource: Json) -> Group | None:
    """The group that this resource was made for. A copy that someone saved under another name is not ours."""
    try:
        group = _Mark.model_validate_json(resource.get("description", "")).group
    except ValidationError:
        return None
    return group if group.name == resource["name"] and group.name.startswith(PREFIX) else None


def belongs_to(resource: Json, group: Group) -> bool:
    marked = marked_group(resource)
    return marked is not None and (marked.owner, marked.zone) == (group.owner, group.zone)


def live_groups(api: Api, prefix: str = PREFIX) -> list[Group]:
    pages = api.pages("InstanceGroupManagers.aggregated_list", filter=_named(prefix))
    scopes = [scope for page in pages for scope in page.get("items", {}).values()]
    return _ours([manager for scope in scopes for manager in scope.get("instanceGroupManagers", [])])


def templated_groups(api: Api, prefix: str) -> list[Group]:
    return _ours(api.items("InstanceTemplates.list", filter=_named(prefix)))


def _named(prefix: str) -> str:
    return f'name eq "{prefix}.*"'


def _ours(resources: list[Json]) -> list[Group]:
    return [group for resource in resources if (group := marked_group(resource))]
