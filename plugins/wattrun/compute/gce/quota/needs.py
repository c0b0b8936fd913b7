"""How much of each quota a run's VMs take, and how much the project has."""

from dataclasses import dataclass

from wattrun.compute.gce.api import Api
from wattrun.compute.gce.problems import Problem
from wattrun.spec.machines import attached_gpus, boot_disk_type, disk_gb_of, gpus_of, vcpus_of
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.records.groups import Group, Scope

_DISK_METRICS = {"pd-standard": "DISKS_TOTAL_GB", "hyperdisk-balanced": "HDB_TOTAL_GB"}


def use_per_vm(metric: str, machine_type: str, compute: ComputeSpec) -> float:
    """0 for a quota that does not grow with the number of VMs."""
    if "GPU" in metric:
        return gpus.count if (gpus := gpus_of(machine_type, compute)) else 0
    if "CPUS" in metric:
        return vcpus_of(machine_type) or 0
    if metric in ("SSD_TOTAL_GB", *_DISK_METRICS.values()):
        return disk_gb_of(compute)
    return metric in ("IN_USE_ADDRESSES", "INSTANCES")


@dataclass(frozen=True)
class Need:
    compute: ComputeSpec
    group: Group

    def of(self, metric: str, scope: Scope) -> float:
        """The least of a quota that is any use: the whole run's share, unless zones beyond its reach can help."""
        compute, group = self.compute, self.group
        vms = compute.min_size or max(compute.size, group.size)
        reach = (lambda zone: zone) if scope == "zone" else region_of
        if scope != "everything" and any(reach(zone) != reach(group.zone) for zone in compute.zones):
            vms = min(vms, group.size)
        return vms * use_per_vm(metric, group.machine_type, compute)


@dataclass(frozen=True)
class Quota:
    metric: str
    where: str
    """As Google's errors put it: `in region us-central1`, or `globally`."""
    per_vm: float
    limit: float | None
    """None where the API does not report it."""
    usage: float

    def exceeded_by(self, vm: str) -> Problem:
        return Problem("QUOTA_EXCEEDED", f"Quota '{self.metric}' is too low. Limit: {self.limit} {self.where}.", vm=vm)


def quotas_for(api: Api, compute: ComputeSpec, machine_type: str, region: str | None) -> list[Quota]:
    """Those that this machine type draws on in a region or, without one, in the whole project."""
    reply = api.get("Regions.get", region=region) if region else api.get("Projects.get")
    reported = {quota["metric"]: quota for quota in reply.get("quotas", [])}
    quotas = []
    for metric in _metrics(compute, machine_type, regional=bool(region)):
        preemptible = "PREEMPTIBLE_CPUS" if metric.endswith("CPUS") else f"PREEMPTIBLE_{metric}"
        # Spot draws on ordinary quota until a project is granted some of the preemptible kind.
        is_granted = compute.provisioning != "standard" and reported.get(preemptible, {}).get("limit")
        drawn = preemptible if is_granted else metric
        found, where = reported.get(drawn, {}), f"in region {region}" if region else "globally"
        per_vm = use_per_vm(drawn, machine_type, compute)
        quotas.append(Quota(drawn, where, per_vm, found.get("limit"), found.get("usage", 0)))
    return [quota for quota in quotas if quota.per_vm]


def _metrics(compute: ComputeSpec, machine_type: str, regional: bool) -> list[str]:
    gpus, family = gpus_of(machine_type, compute), machine_type.partition("-")[0].upper()
    # A family that comes with its GPUs is limited by those, and not by its CPUs.
    counts_cpus = gpus == attached_gpus(machine_type, compute)
    if not regional:
        return ["GPUS_ALL_REGIONS"] + ["CPUS_ALL_REGIONS"] * counts_cpus
    return [
        *([f"{gpus.model.replace('tesla-', '').replace('-', '_').upper()}_GPUS"] if gpus else []),
        *["CPUS" if family in ("N1", "E2") else f"{family}_CPUS"] * counts_cpus,
        _DISK_METRICS.get(compute.disk_type or boot_disk_type(machine_type), "SSD_TOTAL_GB"),
        *["IN_USE_ADDRESSES"] * compute.external_ip,
    ]
