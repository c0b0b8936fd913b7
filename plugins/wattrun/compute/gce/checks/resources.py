"""Whether the project has what the settings name, and enough of it."""

from collections.abc import Iterator
from typing import Literal

from wattrun.compute.gce.api import Api
from wattrun.compute.gce.backend import find_image
from wattrun.compute.gce.bodies import network_interface
from wattrun.compute.gce.problems import RefusedError, last_part
from wattrun.compute.gce.quota.needs import quotas_for
from wattrun.compute.gce.watch import is_absence
from wattrun.spec.machines import attached_gpus, disk_gb_of, gpus_of
from wattrun.spec.sections.compute import ComputeSpec

Level = Literal["ok", "warning", "error"]
Verdicts = Iterator[tuple[Level, str]]


def image(path: str, api: Api, compute: ComputeSpec) -> Verdicts:
    found = find_image(api, path)
    if found is None:
        yield "error", f"{path} does not exist. Set compute.image."
    elif (state := found.get("deprecated", {}).get("state", "ACTIVE")) != "ACTIVE":
        yield "warning" if state == "DEPRECATED" else "error", f"{found['name']} is {state.lower()}."
    elif int(found.get("diskSizeGb", 0)) <= disk_gb_of(compute):
        yield "ok", found["name"]
    elif compute.image:
        yield "warning", f"Each disk takes {found['diskSizeGb']} GB of quota, which is the size of {found['name']}."
    else:
        yield "error", f"{found['name']} needs compute.disk_gb of at least {found['diskSizeGb']}."


def machines(api: Api, compute: ComputeSpec) -> Verdicts:
    for kind in compute.machine_types:
        offered = [zone for zone in compute.zones if _offers(api, compute, zone, kind)]
        label = f"{kind} with {gpus_of(kind, compute) or 'no GPU'}"
        if offered:
            yield "ok", f"{label} is offered in {', '.join(offered)}."
        if lacking := [zone for zone in compute.zones if zone not in offered]:
            yield "warning" if offered else "error", f"{label} is not offered in {', '.join(lacking)}."


def _offers(api: Api, compute: ComputeSpec, zone: str, kind: str) -> bool:
    try:
        api.get("MachineTypes.get", zone=zone, machine_type=kind)
        if gpus := attached_gpus(kind, compute):
            api.get("AcceleratorTypes.get", zone=zone, accelerator_type=gpus.model)
    except RefusedError as refusal:
        if is_absence(refusal):
            return False
        raise
    return True


def quota(region: str | None, api: Api, compute: ComputeSpec) -> Verdicts:
    """Only ever a warning, because which quota a VM draws on is not fully documented."""
    for kind in compute.machine_types:
        for found in quotas_for(api, compute, kind, region):
            name, needed = f"{found.metric} {found.where}", found.per_vm * (compute.min_size or compute.size)
            if found.limit is not None:
                free = found.limit - found.usage
                room = f"{name}: {free:g} of {found.limit:g} free, and the run needs {needed:g}."
                yield ("ok", room) if free >= needed else ("warning", f"{room} Ask for more, or lower compute.size.")
            elif found.metric.endswith("_GPUS"):
                yield "warning", f"The API does not report {name}; look it up in the console."


def route_out(region: str, api: Api, compute: ComputeSpec) -> Verdicts:
    interface = network_interface(compute, region)
    path = interface.get("subnetwork") or interface["network"]
    project = path.split("/")[1]
    if compute.subnet:
        subnet = api.find("Subnetworks.get", project=project, region=region, subnetwork=last_part(path))
    else:
        subnets = api.items("Subnetworks.list", project=project, region=region)
        subnet = next((subnet for subnet in subnets if subnet["network"].endswith(path)), None)
    if subnet is None:
        yield "error", f"{path} gives no subnet in {region}. Check compute.network and compute.subnet."
    elif compute.external_ip:
        yield "ok", f"VMs in {region} get an external IP on subnet {subnet['name']}."
    elif any(
        router.get("nats") and router["network"] == subnet["network"]
        for router in api.items("Routers.list", project=project, region=region)
    ):
        yield "ok", f"VMs in {region} have Cloud NAT."
    elif compute.image and subnet.get("privateIpGoogleAccess"):
        yield "warning", f"{region} has no Cloud NAT, so the image must already have the worker's exact requirements."
    else:
        remedy = "Add Cloud NAT, or use Private Google Access with a prebuilt image."
        yield "error", f"VMs in {region} would have no route out for installs. {remedy}"


def reservation(api: Api, compute: ComputeSpec) -> Verdicts:
    if compute.reservation:
        owner = compute.reservation.split("/")[1] if "/" in compute.reservation else api.project
        name = last_part(compute.reservation)
        for zone in compute.zones:
            if api.find("Reservations.get", project=owner, zone=zone, reservation=name):
                yield "ok", f"{name} is in {zone}."
            else:
                yield "error", f"There is no reservation {name} in {zone}."


def provisioning(api: Api, compute: ComputeSpec) -> Verdicts:
    if compute.provisioning == "spot":
        yield "warning", "Google enforces no time limit on Spot VMs in a group. Keep the reaper DAG running."
    elif compute.provisioning == "flex-start":
        yield "warning", "Flex-start VMs draw on preemptible quota, and queue without an error if there is none."
