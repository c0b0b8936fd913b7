"""The template and the group that we ask for, as data."""

import math
import os
import re
from datetime import UTC, datetime
from importlib.resources import files
from urllib.parse import quote

from wattrun.compute.backend import Boot, WorkerBoot
from wattrun.compute.gce.ownership import describe
from wattrun.compute.gce.problems import Json
from wattrun.spec.machines import attached_gpus, boot_disk_type, disk_gb_of, gpus_of
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.records.groups import Group

# The first has the NVIDIA driver, and CUDA arrives with onnxruntime-gpu.
GPU_IMAGE = "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580"
CPU_IMAGE = "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64"

_TIME_LIMITS = ("maxRunDuration", "terminationTime", "instanceTerminationAction", "onInstanceStopAction")


def group_body(project: str, group: Group) -> Json:
    return {
        "name": group.name,
        "description": describe(group),
        "baseInstanceName": group.name,
        "instanceTemplate": f"projects/{project}/global/instanceTemplates/{group.name}",
        "targetSize": group.size,
        # By default a group restarts a VM that powers itself off, and the billing with it.
        "instanceLifecyclePolicy": {"defaultActionOnFailure": "DO_NOTHING"},
    }


def template_body(compute: ComputeSpec, group: Group, boot: Boot, now: float, theirs: Json | None = None) -> Json:
    """`theirs` holds the properties of the user's own template, which then decides the hardware."""
    properties = theirs or _hardware(compute, group)
    labels = {
        **compute.labels,
        "wattrun-run": group.owner,
        "wattrun-experiment": re.sub(r"[^-_a-z0-9]", "-", group.experiment.lower())[:63],
    }
    if not theirs:
        properties["disks"][0]["initializeParams"]["labels"] = labels
    inherited = {item["key"]: item.get("value", "") for item in properties.get("metadata", {}).get("items", [])}
    metadata = inherited | _metadata(compute, group, boot, inherited.get("startup-script", ""))
    return {
        "name": group.name,
        "description": describe(group),
        "properties": {
            **properties,
            "labels": properties.get("labels", {}) | labels,
            "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
            "scheduling": _scheduling(compute, group, now, properties.get("scheduling", {})),
        },
    }


def image_of(compute: ComputeSpec, machine_type: str) -> str:
    return compute.image or (GPU_IMAGE if gpus_of(machine_type, compute) else CPU_IMAGE)


def network_interface(compute: ComputeSpec, region: str) -> Json:
    interface: Json = {}
    if compute.network or not compute.subnet:
        interface["network"] = _path(compute, "global/networks", compute.network or "default")
    if compute.subnet:
        interface["subnetwork"] = _path(compute, f"regions/{region}/subnetworks", compute.subnet)
    if compute.external_ip:
        interface["accessConfigs"] = [{"name": "External NAT", "type": "ONE_TO_ONE_NAT"}]
    return interface


def _path(compute: ComputeSpec, collection: str, name: str) -> str:
    if "projects/" in name:
        return name[name.index("projects/") :]
    return f"projects/{compute.project}/{name if '/' in name else f'{collection}/{name}'}"


def _hardware(compute: ComputeSpec, group: Group) -> Json:
    gpus = gpus_of(group.machine_type, compute)
    disk = {
        "sourceImage": image_of(compute, group.machine_type),
        "diskSizeGb": str(disk_gb_of(compute)),
        "diskType": compute.disk_type or boot_disk_type(group.machine_type),
    }
    account = compute.service_account or "default"
    properties: Json = {
        "machineType": group.machine_type,
        "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
        "networkInterfaces": [network_interface(compute, region_of(group.zone))],
        "serviceAccounts": [{"email": account, "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}],
        "scheduling": {"onHostMaintenance": "TERMINATE" if gpus else "MIGRATE"},
    }
    if gpus and attached_gpus(group.machine_type, compute):
        properties["guestAccelerators"] = [{"acceleratorType": gpus.model, "acceleratorCount": int(gpus.count)}]
    if compute.reservation:
        properties["reservationAffinity"] = {
            "consumeReservationType": "SPECIFIC_RESERVATION",
            "key": "compute.googleapis.com/reservation-name",
            "values": [compute.reservation],
        }
    elif compute.provisioning == "flex-start":
        properties["reservationAffinity"] = {"consumeReservationType": "NO_RESERVATION"}
    return properties


def _scheduling(compute: ComputeSpec, group: Group, now: float, given: Json) -> Json:
    kept = {key: value for key, value in given.items() if key not in _TIME_LIMITS} | {"automaticRestart": False}
    model = {"spot": "SPOT", "flex-start": "FLEX_START"}.get(compute.provisioning) or given.get("provisioningModel")
    if model == "SPOT" or given.get("preemptible"):
        # In a group, Spot can have neither a time limit nor DELETE.
        return kept | {
            "provisioningModel": "SPOT",
            "onHostMaintenance": "TERMINATE",
            "instanceTerminationAction": "STOP",
        }
    kept |= {"provisioningModel": model or "STANDARD", "instanceTerminationAction": "DELETE"}
    if model == "FLEX_START":
        # Google takes only a duration, of 10 minutes to 7 days. Less than the time left would end a VM in mid-run.
        seconds = min(max(600, math.ceil(group.deadline - now)), 7 * 86400)
        return kept | {"onHostMaintenance": "TERMINATE", "maxRunDuration": {"seconds": str(seconds)}}
    # Unlike a duration, a time also stops an orphaned group from winning capacity days later. Google wants 30 s notice.
    end = datetime.fromtimestamp(math.ceil(max(group.deadline, now + 60)), UTC)
    return kept | {"terminationTime": end.isoformat()}


def _metadata(compute: ComputeSpec, group: Group, boot: Boot, their_script: str) -> dict[str, str]:
    """Settings travel beside the script and never in it, so no text of the user's is read as shell."""
    common = {
        "startup-script": files(__package__).joinpath("boot/startup.sh").read_text(),
        "wattrun-deadline": str(math.floor(group.deadline)),
    }
    if not isinstance(boot, WorkerBoot):
        script = (boot.startup_script or their_script).replace("\r\n", "\n")
        return common | {"wattrun-runtime": "custom", "wattrun-script": script or "true"}
    bucket, _, name = boot.code_uri.removeprefix("gs://").partition("/")
    storage = os.environ.get("STORAGE_EMULATOR_HOST") or "https://storage.googleapis.com"
    return common | {
        "wattrun-runtime": "gpu" if gpus_of(group.machine_type, compute) else "cpu",
        "wattrun-group": group.name,
        "wattrun-run-uri": boot.run_uri,
        "wattrun-code-url": f"{storage.rstrip('/')}/download/storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media",
        "wattrun-code-hash": boot.code_hash,
    }
