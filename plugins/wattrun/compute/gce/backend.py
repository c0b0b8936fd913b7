"""The `gce` backend."""

import time
from contextlib import suppress
from functools import cache, partial

from wattrun.compute.backend import Boot, CustomBoot, Observation
from wattrun.compute.gce import ownership, removal, watch
from wattrun.compute.gce.api import Api, UnreachableError
from wattrun.compute.gce.bodies import group_body, template_body
from wattrun.compute.gce.causes import most_decisive
from wattrun.compute.gce.problems import Json, Problem, RefusedError, last_part, problems_of
from wattrun.compute.gce.quota.holders import QuotaHolders
from wattrun.compute.gce.quota.needs import Need, Quota, quotas_for
from wattrun.errors import FatalError, WattrunError
from wattrun.spec.machines import disk_gb_of
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.location import Credentials
from wattrun.store.records.groups import Fault, Group


class GceBackend:
    def __init__(self, compute: ComputeSpec, credentials: Credentials | None) -> None:
        self._compute = compute
        self._api = Api(compute.project or "", credentials)
        self._holders = QuotaHolders(self._api, compute)
        self._removal = removal.Removal(self._api)
        self._watch = cache(partial(watch.CreationWatch, self._api))
        self._quotas = cache(self._read_quotas)

    def create(self, group: Group, boot: Boot) -> Group | Fault:
        try:
            self._create_template(group, boot)
            return self._create_group(group)
        except RefusedError as refusal:
            return self._fault(group, [refusal.problem]) or group

    def observe(self, group: Group, ready: frozenset[str] = frozenset()) -> Observation:
        members = watch.members_of(self._api, group)
        if not members:
            insert = watch.operation_of(self._api, group, group.operation)
            exists = members is not None or insert.get("status", "DONE") != "DONE"
            return Observation(exists, fault=self._fault(group, problems_of(insert)))
        vms = [watch.as_vm(name, member) for name, member in sorted(members.items())]
        fault = self._fault(group, self._watch(group).problems(members) or self._queued_for_quota(group, members))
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
        return self._removal.step(group)

    def groups(self, prefix: str = ownership.PREFIX) -> list[Group]:
        return ownership.our_groups(self._api, prefix)

    def _create_template(self, group: Group, boot: Boot) -> None:
        theirs = None
        if isinstance(boot, CustomBoot) and boot.template:
            theirs = self._api.get("InstanceTemplates.get", instance_template=boot.template)["properties"]
        compute = self._compute.model_copy(update={"disk_gb": max(disk_gb_of(self._compute), self._image_gb())})
        body = template_body(compute, group, boot, time.time(), theirs)
        try:
            self._api.change("InstanceTemplates.insert", instance_template_resource=body)
        except RefusedError as refusal:
            self._adopt(refusal, group, "InstanceTemplates.get", instance_template=group.name)

    def _image_gb(self) -> int:
        """No disk can be smaller than its image. What else is wrong with an image, the insert will say."""
        with suppress(RefusedError):
            if self._compute.image and (image := find_image(self._api, self._compute.image)):
                return int(image.get("diskSizeGb", 0))
        return 0

    def _create_group(self, group: Group) -> Group:
        body = group_body(self._api.project, group)
        try:
            insert = self._api.start(
                "InstanceGroupManagers.insert", zone=group.zone, instance_group_manager_resource=body
            )
        except RefusedError as refusal:
            self._adopt(refusal, group, "InstanceGroupManagers.get", **watch.address(group))
            insert = watch.recent_operations(self._api, group, "insert").get(group.name, [{}])[0]
        except UnreachableError as error:
            # The template was made, so it is the zone that is down. If the template can go, no group came of this.
            with suppress(WattrunError):
                removal.remove_template(self._api, group)
            raise RefusedError(f"to create {group.name}", Problem("ZONE_UNREACHABLE", str(error))) from None
        return group.model_copy(update={"operation": insert.get("name")})

    def _adopt(self, refusal: RefusedError, group: Group, getter: str, **address: str) -> None:
        if not refusal.problem.is_a("alreadyExists", "RESOURCE_ALREADY_EXISTS"):
            raise refusal
        if not ownership.belongs_to(self._api.get(getter, **address), group):
            raise FatalError(
                f"{group.name} already exists in {self._api.project} and was not made by this run. "
                "It has been left alone; remove it or start a new run."
            )

    def _queued_for_quota(self, group: Group, members: dict[str, Json]) -> list[Problem]:
        """Flex-start VMs that lack quota show no error, and look as if they were queueing for capacity."""
        missing = [name for name, member in sorted(members.items()) if watch.is_missing(member)]
        if self._compute.provisioning != "flex-start" or not missing:
            return []
        arrived = len(members) - len(missing)
        return [
            quota.exceeded_by(vm)
            for quota in self._quotas(group)
            for number, vm in enumerate(missing, arrived + 1)
            if quota.limit is not None and number * quota.per_vm > quota.limit
        ]

    def _read_quotas(self, group: Group) -> list[Quota]:
        with suppress(WattrunError):
            read = partial(quotas_for, self._api, self._compute, group.machine_type)
            return read(region_of(group.zone)) + read(None)
        return []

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
        fault = most_decisive(problems, Need(self._compute, group))
        return self._holders.name_other_run(fault, group) if fault and fault.quota and fault.shortage else fault


def find_image(api: Api, path: str) -> Json | None:
    project, name = path.partition("projects/")[2].partition("/")[0], last_part(path)
    if "/family/" in path:
        return api.find("Images.get_from_family", project=project, family=name)
    return api.find("Images.get", project=project, image=name)
