"""Find what would stop a run on Compute Engine, with read-only calls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from wattrun.compute.gce.api import Api
from wattrun.compute.gce.bodies import image_of, network_interface
from wattrun.compute.gce.causes import classify
from wattrun.compute.gce.ownership import live_groups
from wattrun.compute.gce.problems import Json, RefusedError, last_part
from wattrun.compute.gce.watch import is_absence
from wattrun.errors import WattrunError
from wattrun.spec.machines import gpus_of
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.location import Credentials

Level = Literal["ok", "warning", "error"]
Verdicts = Iterator[tuple[Level, str]]

_TOO_OLD_FOR_CUDA = {"nvidia-tesla-v100", "nvidia-tesla-p100", "nvidia-tesla-p4"}


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Level
    message: str


def check_cloud(compute: ComputeSpec, credentials: Credentials | None) -> list[Finding]:
    api = Api(compute.project or "", credentials)
    try:
        live_groups(api)
    except WattrunError as error:
        advice = classify(error.problem).advice if isinstance(error, RefusedError) else ""
        return [Finding("access", "error", f"{error} {advice}".strip())]
    regions = dict.fromkeys(map(region_of, compute.zones))
    images = dict.fromkeys(image_of(compute, kind) for kind in compute.machine_types)
    checks: list[tuple[str, Callable[[Api, ComputeSpec], Verdicts]]] = [
        *(("image", partial(_image, image)) for image in images),
        ("machines", _machines),
        *(("quota", partial(_regional_quota, region)) for region in regions),
        ("quota", _global_quota),
        *(("network", partial(_route_out, region)) for region in regions),
        ("reservation", _reservation),
        ("provisioning", _provisioning),
    ]
    findings = [Finding("access", "ok", f"Instance groups in {api.project} can be read; creating was not tried.")]
    for subject, check in checks:
        try:
            findings += [Finding(subject, level, message) for level, message in check(api, compute)]
        except WattrunError as error:
            findings.append(Finding(subject, "warning", f"Not checked. {error}"))
    return findings


def _image(path: str, api: Api, compute: ComputeSpec) -> Verdicts:
    project, name = path.partition("projects/")[2].partition("/")[0], last_part(path)
    if "/family/" in path:
        image = api.find("Images.get_from_family", project=project, family=name)
    else:
        image = api.find("Images.get", project=project, image=name)
    if image is None:
        yield "error", f"{path} does not exist. Set compute.image."
    elif int(image.get("diskSizeGb", 0)) > compute.disk_gb:
        yield "error", f"{image['name']} needs compute.disk_gb of at least {image['diskSizeGb']}."
    elif (state := image.get("deprecated", {}).get("state", "ACTIVE")) != "ACTIVE":
        yield "warning" if state == "DEPRECATED" else "error", f"{image['name']} is {state.lower()}."
    else:
        yield "ok", image["name"]


def _machines(api: Api, compute: ComputeSpec) -> Verdicts:
    for kind in compute.machine_types:
        offered = [zone for zone in compute.zones if _offers(api, compute, zone, kind)]
        gpus = gpus_of(kind, compute)
        label = f"{kind} with {f'{gpus.count:g} x {gpus.model}' if gpus else 'no GPU'}"
        if offered:
            yield "ok", f"{label} is offered in {', '.join(offered)}."
        if lacking := [zone for zone in compute.zones if zone not in offered]:
            yield "warning" if offered else "error", f"{label} is not offered in {', '.join(lacking)}."
        if gpus and gpus.model in _TOO_OLD_FOR_CUDA:
            yield "error", f"The worker's CUDA 13 no longer supports {gpus.model}. Use a T4 or anything newer."


def _offers(api: Api, compute: ComputeSpec, zone: str, kind: str) -> bool:
    try:
        api.get("MachineTypes.get", zone=zone, machine_type=kind)
        if compute.accelerator and kind.startswith("n1-"):
            api.get("AcceleratorTypes.get", zone=zone, accelerator_type=compute.accelerator)
    except RefusedError as refusal:
        if is_absence(refusal):
            return False
        raise
    return True


def _gpus_needed(compute: ComputeSpec) -> dict[str, float]:
    """By quota metric, for the thriftiest machine type that draws on it."""
    needed: dict[str, float] = {}
    for gpus in filter(None, (gpus_of(kind, compute) for kind in compute.machine_types)):
        metric = f"{gpus.model.replace('tesla-', '').replace('-', '_').upper()}_GPUS"
        count = gpus.count * (compute.min_size or compute.size)
        needed[metric] = min(count, needed.get(metric, count))
    return needed


def _regional_quota(region: str, api: Api, compute: ComputeSpec) -> Verdicts:
    if not (needs := _gpus_needed(compute)):
        return
    quotas = {quota["metric"]: quota for quota in api.get("Regions.get", region=region).get("quotas", [])}
    for metric, needed in needs.items():
        preemptible = quotas.get(f"PREEMPTIBLE_{metric}", {})
        # Spot draws on ordinary quota until a project is granted some of the preemptible kind.
        quota = preemptible if compute.provisioning != "standard" and preemptible.get("limit") else quotas.get(metric)
        if quota:
            yield _room(quota, needed, f"in {region}")
        else:
            yield "warning", f"The API does not report {metric} quota for {region}; look it up in the console."


def _global_quota(api: Api, compute: ComputeSpec) -> Verdicts:
    if needs := _gpus_needed(compute):
        for quota in api.get("Projects.get").get("quotas", []):
            if quota["metric"] == "GPUS_ALL_REGIONS":
                yield _room(quota, min(needs.values()), "in the project")


def _room(quota: Json, needed: float, where: str) -> tuple[Level, str]:
    # Only a warning, because which quota a VM draws on is not fully documented.
    free = quota["limit"] - quota.get("usage", 0)
    message = f"{quota['metric']} {where}: {free:g} of {quota['limit']:g} free, and the run needs {needed:g}."
    return ("ok", message) if free >= needed else ("warning", f"{message} Ask for more, or lower compute.size.")


def _route_out(region: str, api: Api, compute: ComputeSpec) -> Verdicts:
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


def _reservation(api: Api, compute: ComputeSpec) -> Verdicts:
    if compute.reservation:
        owner = compute.reservation.split("/")[1] if "/" in compute.reservation else api.project
        name = last_part(compute.reservation)
        for zone in compute.zones:
            if api.find("Reservations.get", project=owner, zone=zone, reservation=name):
                yield "ok", f"{name} is in {zone}."
            else:
                yield "error", f"There is no reservation {name} in {zone}."


def _provisioning(api: Api, compute: ComputeSpec) -> Verdicts:
    if compute.provisioning == "spot":
        yield "warning", "Google enforces no time limit on Spot VMs in a group. Keep the reaper DAG running."
