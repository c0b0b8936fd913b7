"""The `gce` backend."""

import time

from wattrun.compute.backend import Boot, CustomBoot, Observation
from wattrun.compute.gce import ownership, removal, watch
from wattrun.compute.gce.api import Api
from wattrun.compute.gce.bodies import group_body, template_body
from wattrun.compute.gce.causes import most_decisive
from wattrun.compute.gce.problems import Json, Problem, RefusedError, problems_of
from wattrun.compute.gce.quota.holders import QuotaHolders
from wattrun.errors import FatalError, WattrunError
from wattrun.spec.machines import gpus_of
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.store.location import Credentials
from wattrun.store.records.groups import Fault, Group


class GceBackend:
    def __init__(self, compute: ComputeSpec, credentials: Credentials | None) -> None:
        self._compute = compute
        self._api = Api(compute.project or "", credentials)
        self._holders = QuotaHolders(self._api, compute)

    def create(self, group: Group, boot: Boot) -> Group | Fault:
        try:
            self._create_template(group, boot)
            return self._create_group(group)
        except RefusedError as refusal:
            return self._fault(group, [refusal.problem]) or group

    def observe(self, group: Group, ready: frozenset[str] = frozenset()) -> Observation:
        members = watch.members_of(self._api, group)
        if not members:
            insert = self._insert_of(group)
            exists = members is not None or insert.get("status", "DONE") != "DONE"
            return Observation(exists, fault=self._fault(group, problems_of(insert)))
        vms = [watch.as_vm(name, member) for name, member in sorted(members.items())]
        fault = self._fault(group, watch.creation_problems(self._api, group, members))
        if fault and fault.quota and self._holders.is_making_room(group, members):
            fault = None
        return Observation(True, watch.with_boot_failures(self._api, group, vms, ready), fault)

    def replace(self, group: Group, boot: Boot, lost: str, successor: str) -> None:
        members = watch.members_of(self._api, group)
        if members is None:
            raise WattrunError(f"{lost} cannot be replaced, because its group in {group.zone} is gone.")
        self._remove(group, members, [lost])
        if successor not in members:
            self._api.change(
                "InstanceGroupManagers.create_instances",
                instance_group_managers_create_instances_request_resource={"instances": [{"name": successor}]},
                **watch.address(group),
            )

    def release(self, group: Group, vms: list[str]) -> None:
        self._remove(group, watch.members_of(self._api, group) or {}, vms)

    def delete(self, group: Group) -> bool:
        return removal.remove_group(self._api, group) and removal.remove_template(self._api, group)

    def groups(self, prefix: str = ownership.PREFIX) -> list[Group]:
        found = ownership.templated_groups(self._api, prefix) + ownership.live_groups(self._api, prefix)
        return list({(group.name, group.zone): group for group in found}.values())

    def _create_template(self, group: Group, boot: Boot) -> None:
        theirs = None
        if isinstance(boot, CustomBoot) and boot.template:
            theirs = self._api.get("InstanceTemplates.get", instance_template=boot.template)["properties"]
        body = template_body(self._compute, group, boot, time.time(), theirs)
        try:
            self._api.change("InstanceTemplates.insert", instance_template_resource=body)
        except RefusedError as refusal:
            self._adopt(refusal, group, "InstanceTemplates.get", instance_template=group.name)

    def _create_group(self, group: Group) -> Group:
        body = group_body(self._api.project, group)
        try:
            insert = self._api.start(
                "InstanceGroupManagers.insert", zone=group.zone, instance_group_manager_resource=body
            )
        except RefusedError as refusal:
            self._adopt(refusal, group, "InstanceGroupManagers.get", **watch.address(group))
            operations = watch.operations_on(self._api, group.zone, f"instanceGroupManagers/{group.name}")
            inserts = [op for op in operations if watch.verb_of(op) == "insert"]
            insert = max(inserts, key=watch.started_at, default={})
        return group.model_copy(update={"operation": insert.get("name")})

    def _adopt(self, refusal: RefusedError, group: Group, getter: str, **address: str) -> None:
        if not refusal.problem.is_a("alreadyExists", "RESOURCE_ALREADY_EXISTS"):
            raise refusal
        if not ownership.belongs_to(self._api.get(getter, **address), group):
            raise FatalError(
                f"{group.name} already exists in {self._api.project} and was not made by this run. "
                "It has been left alone; remove it or start a new run."
            )

    def _insert_of(self, group: Group) -> Json:
        """The operation that made the group. Google forgets one after as little as an hour, which is no failure."""
        if not group.operation:
            return {}
        return self._api.find("ZoneOperations.get", zone=group.zone, operation=group.operation) or {}

    def _remove(self, group: Group, members: dict[str, Json], vms: list[str]) -> None:
        staying = [vm for vm in vms if vm in members and not watch.is_leaving(members[vm])]
        if not staying:
            return
        body = {"instances": [f"zones/{group.zone}/instances/{vm}" for vm in staying]}
        try:
            self._api.change(
                "InstanceGroupManagers.delete_instances",
                instance_group_managers_delete_instances_request_resource=body
                | {"skipInstancesOnValidationError": True},
                **watch.address(group),
            )
        except RefusedError as refusal:
            if not watch.is_absence(refusal):
                raise

    def _fault(self, group: Group, problems: list[Problem]) -> Fault | None:
        gpus = gpus_of(group.machine_type, self._compute)
        needed = min(self._compute.min_size or group.size, group.size) * gpus.count if gpus else 0
        fault = most_decisive(problems, needed)
        return self._holders.name_other_run(fault, group) if fault and fault.quota and fault.shortage else fault
