"""The read-only methods that say what a project and its zones offer."""

from tests.support.compute_standin import lifecycle, rules
from tests.support.compute_standin.errors import not_found
from tests.support.compute_standin.methods import method, page
from tests.support.compute_standin.state import API


def _quota(state, metric, region=None):
    limit = min(lifecycle.limit_of(state, metric, region), 100_000)
    return {"metric": metric, "limit": limit, "usage": lifecycle.in_use(state, metric, region)}


@method("projects.get")
def get_project(state, params, body):
    metrics = ["CPUS_ALL_REGIONS"] + ["GPUS_ALL_REGIONS"] * (state.settings.global_gpu_quota is not None)
    return {
        "name": params["project"],
        "defaultServiceAccount": "123-compute@developer.gserviceaccount.com",
        "quotas": [_quota(state, metric) for metric in metrics],
    }


@method("regions.get")
def get_region(state, params, body):
    metrics = "NVIDIA_L4_GPUS NVIDIA_T4_GPUS NVIDIA_A100_GPUS CPUS N2_CPUS SSD_TOTAL_GB IN_USE_ADDRESSES"
    quotas = [_quota(state, metric, params["region"]) for metric in metrics.split()]
    preemptible = {"metric": "PREEMPTIBLE_NVIDIA_L4_GPUS", "limit": 0, "usage": 0}
    return {"name": params["region"], "quotas": [*quotas, preemptible]}


@method("machineTypes.get")
@method("acceleratorTypes.get")
def get_type(state, params, body):
    name = params.get("machineType") or params["acceleratorType"]
    known = rules.MACHINE_TYPE.fullmatch(name) if "machineType" in params else name.startswith("nvidia-tesla-")
    if not known or (params["zone"], name) in state.settings.absent_types:
        raise not_found(f"projects/{params['project']}/zones/{params['zone']}/types/{name}")
    return {"name": name}


@method("images.get")
@method("images.getFromFamily")
def get_image(state, params, body):
    name = params.get("image") or f"family/{params['family']}"
    path = f"projects/{params['project']}/global/images/{name}"
    if path not in state.settings.images:
        raise not_found(path)
    return {"name": name.removeprefix("family/"), "diskSizeGb": str(state.settings.image_gb)}


def _subnet(state, params, name):
    return {
        "name": name,
        "network": f"{API}/projects/{params['project']}/global/networks/default",
        "privateIpGoogleAccess": state.settings.private_google_access,
    }


@method("subnetworks.get")
def get_subnet(state, params, body):
    if params["subnetwork"] != "default":
        raise not_found(f"projects/{params['project']}/regions/{params['region']}/subnetworks/{params['subnetwork']}")
    return _subnet(state, params, "default")


@method("subnetworks.list")
def list_subnets(state, params, body):
    return page(state, params, [_subnet(state, params, "default")])


@method("routers.list")
def list_routers(state, params, body):
    router = {"name": "router", "network": _subnet(state, params, "default")["network"], "nats": [{"name": "nat"}]}
    return page(state, params, [router] if params["region"] in state.settings.nat_regions else [])


@method("reservations.get")
def get_reservation(state, params, body):
    if (params["zone"], params["reservation"]) not in state.settings.reservations:
        raise not_found(f"projects/{params['project']}/zones/{params['zone']}/reservations/{params['reservation']}")
    return {"name": params["reservation"], "status": "READY"}
