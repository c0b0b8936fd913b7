"""What real Compute Engine refuses beyond its schema. Kept apart from wattrun's own tables, which it checks."""

import re
from datetime import datetime

from tests.support.compute_standin.errors import error, invalid, not_found

ZONES = {f"{region}-{zone}" for region in ("us-central1", "us-east1", "us-east4", "europe-west4") for zone in "abcdf"}
IMAGES = {
    "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accelerator-2404-amd64-with-nvidia-580",
    "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
}
MACHINE_TYPE = re.compile(
    r"(e2|n1|n2|n4|c3|c4)-(standard|highmem|highcpu)-\d+|e2-(micro|small|medium)|g2-standard-(4|8|12|16|24|32|48|96)"
    r"|g4-standard-(6|12|24|48|96|192|384)|a[23]-(high|mega|ultra)gpu-(1|2|4|8|16)g"
)
_GPU_QUOTAS = {
    "g2": "NVIDIA_L4_GPUS",
    "g4": "GPUS_PER_GPU_FAMILY",
    "a2": "NVIDIA_A100_GPUS",
    "a3": "GPUS_PER_GPU_FAMILY",
}
_DAY = 86400


def gpu_use(properties):
    """The quota that one VM's GPUs draw on, and how many it has."""
    for attached in properties.get("guestAccelerators", []):
        return f"NVIDIA_{attached['acceleratorType'].rpartition('-')[2].upper()}_GPUS", attached["acceleratorCount"]
    family, *_, size = properties["machineType"].split("-")
    if family not in _GPU_QUOTAS:
        return None, 0
    count = int(size[:-1]) if size.endswith("g") else {"24": 2, "48": 4, "96": 8}.get(size, 1)
    return _GPU_QUOTAS[family], count


def quota_use(properties):
    """What one VM takes of each quota."""
    gpu_metric, gpus = gpu_use(properties)
    family, *_, size = properties["machineType"].split("-")
    disk = properties["disks"][0]["initializeParams"]
    use = {gpu_metric: gpus, "GPUS_ALL_REGIONS": gpus}
    if family not in _GPU_QUOTAS:
        cpus = int(size) if size.isdigit() else 2
        use |= {"CPUS" if family in ("n1", "e2") else f"{family.upper()}_CPUS": cpus, "CPUS_ALL_REGIONS": cpus}
    if disk.get("diskType") in ("pd-balanced", "pd-ssd"):
        use["SSD_TOTAL_GB"] = int(disk.get("diskSizeGb", 0))
    return use | {"IN_USE_ADDRESSES": len(properties["networkInterfaces"][0].get("accessConfigs", []))}


def check_template(body, now, settings):
    properties = body.get("properties", {})
    for required in ("machineType", "disks", "networkInterfaces"):
        _require(properties.get(required), required, "", "Required.")
    _require(len(body.get("description", "")) <= 2048, "description", "", "Must be at most 2048 characters.")
    _require("/" not in properties["machineType"], "machineType", properties["machineType"], "Must be a name.")
    for attached in properties.get("guestAccelerators", []):
        _require("/" not in attached["acceleratorType"], "guestAccelerators", attached, "Must be a name.")
    disk = properties["disks"][0].get("initializeParams", {})
    _require("/" not in disk.get("diskType", ""), "disks[0].initializeParams.diskType", disk, "Must be a name.")
    if disk.get("sourceImage") not in settings.images:
        raise not_found(disk.get("sourceImage"))
    fits = int(disk.get("diskSizeGb", settings.image_gb)) >= settings.image_gb
    _require(fits, "disks[0].initializeParams.diskSizeGb", disk, "Cannot be smaller than the image.")
    _require(len(properties.get("labels", {})) <= 64, "labels", "", "At most 64.")
    for key, value in properties.get("labels", {}).items():
        _require(
            re.fullmatch(r"[a-z][-_a-z0-9]{0,62}=[-_a-z0-9]{0,63}", f"{key}={value}"), "labels", value, "Bad label."
        )
    for item in properties.get("metadata", {}).get("items", []):
        _require(len(item.get("value", "").encode()) <= 256 << 10, "metadata", item["key"], "Too large.")
    _check_scheduling(properties, properties.get("scheduling", {}), now)


def _check_scheduling(properties, scheduling, now):
    model, action = scheduling.get("provisioningModel", "STANDARD"), scheduling.get("instanceTerminationAction")
    limits = {"maxRunDuration", "terminationTime"} & scheduling.keys()
    terminates = scheduling.get("onHostMaintenance") == "TERMINATE"
    rules = {
        "Instances with guest accelerators do not support live migration.": terminates or not gpu_use(properties)[1],
        "e2 instances do not support TERMINATE unless they are preemptible.": not (
            terminates and model == "STANDARD" and properties["machineType"].startswith("e2-")
        ),
        "Give one time limit, not both.": len(limits) < 2,
        "A time limit needs a termination action.": action or not limits,
        "A termination action needs Spot or a time limit.": not action or limits or model == "SPOT",
        "Spot VMs terminate and do not restart.": model != "SPOT"
        or (terminates and scheduling.get("automaticRestart") is False),
        "Flex-start needs a run time of 10 minutes to 7 days, DELETE, TERMINATE and no reservation.": model
        != "FLEX_START"
        or (
            600 <= int(scheduling.get("maxRunDuration", {}).get("seconds", 0)) <= 7 * _DAY
            and action == "DELETE"
            and terminates
            and properties.get("reservationAffinity", {}).get("consumeReservationType") == "NO_RESERVATION"
        ),
        "The termination time must be 30 seconds to 120 days ahead.": "terminationTime" not in scheduling
        or 30 <= termination_time(scheduling) - now <= 120 * _DAY,
    }
    for why, holds in rules.items():
        _require(holds, "scheduling", scheduling, why)


def check_group(body, properties):
    family = properties["machineType"].partition("-")[0]
    disk_type = properties["disks"][0]["initializeParams"].get("diskType", "pd-standard")
    hyperdisk = family in ("g4", "n4", "c4") or properties["machineType"].startswith("a3-ultra")
    suits = (
        disk_type == "hyperdisk-balanced"
        if hyperdisk
        else family not in ("g2", "a3", "c3") or disk_type != "pd-standard"
    )
    suits = suits and not (family in ("e2", "n1", "g2", "a2") and disk_type == "hyperdisk-balanced")
    _require(suits, "disks[0]", disk_type, f"It cannot be used by {properties['machineType']}.")
    _require(family == "n1" or not properties.get("guestAccelerators"), "guestAccelerators", family, "N1 only.")
    _require(len(body.get("baseInstanceName", "")) <= 58, "baseInstanceName", "", "At most 58 characters.")
    if properties.get("scheduling", {}).get("provisioningModel") == "FLEX_START":
        _require(not repairs(body), "instanceLifecyclePolicy", "REPAIR", "Flex-start needs repairs off.")


def group_operation_error(properties):
    """What a template can get away with until the group's operation runs."""
    scheduling = properties.get("scheduling", {})
    limited = {"maxRunDuration", "terminationTime"} & scheduling.keys()
    deletes = scheduling.get("instanceTerminationAction") == "DELETE"
    if scheduling.get("provisioningModel") == "SPOT" and (limited or deletes):
        return error("UNSUPPORTED_OPERATION", "Spot VMs with termination action DELETE cannot be used in a group.")
    if limited and not deletes:
        return error("UNSUPPORTED_OPERATION", "A time limit in a group needs termination action DELETE.")
    return None


def repairs(group_body):
    return group_body.get("instanceLifecyclePolicy", {}).get("defaultActionOnFailure", "REPAIR") == "REPAIR"


def termination_time(scheduling):
    return datetime.fromisoformat(scheduling["terminationTime"]).timestamp()


def _require(holds, field, value, why):
    if not holds:
        raise invalid(f"resource.properties.{field}", value, why)
