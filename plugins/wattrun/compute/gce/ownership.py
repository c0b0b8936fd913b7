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


def our_groups(api: Api, prefix: str = PREFIX) -> list[Group]:
    """By their templates, which are made first and go last. Unlike a list of groups, this needs no zone to answer."""
    templates = api.items("InstanceTemplates.list", filter=f'name eq "{prefix}.*"')
    return [group for template in templates if (group := marked_group(template))]
