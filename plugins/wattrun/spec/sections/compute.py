"""Where an experiment runs."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from wattrun.spec.values import AnyCase, Duration, Section, Several, Use, shaped

_NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
_IN_PROJECT = r"(https://[\w.]+/compute/v1/)?projects/[-a-z0-9.:]+/"


def _name_or_path(collection: str, example: str) -> AfterValidator:
    return shaped(f"(({_IN_PROJECT})?{collection}/)?{_NAME}", f"its name, or a path such as projects/P/{example}/NAME")


Provisioning = Literal["standard", "spot", "flex-start"]
Zone = AnyCase[Annotated[str, shaped(r"[a-z]+-[a-z]+\d+-[a-z0-9]+", "a zone, such as us-central1-a")]]
MachineType = AnyCase[Annotated[str, shaped(_NAME, "a machine type, such as g2-standard-4")]]
Accelerator = AnyCase[Annotated[str, shaped(r"nvidia-[-a-z0-9]+", "a GPU's full name, such as nvidia-tesla-t4")]]
DiskType = AnyCase[Annotated[str, shaped(r"(pd|hyperdisk)-[-a-z]+", "a disk type, such as pd-balanced")]]
Project = AnyCase[Annotated[str, shaped(r"[a-z0-9][-a-z0-9.:]*", "the project's id, and not its display name")]]
Image = Annotated[
    str,
    shaped(
        f"{_IN_PROJECT}global/images/(family/)?{_NAME}",
        "projects/P/global/images/NAME or projects/P/global/images/family/NAME",
    ),
]
Network = Annotated[str, _name_or_path("global/networks", "global/networks")]
Subnet = Annotated[str, _name_or_path("regions/[-a-z0-9]+/subnetworks", "regions/R/subnetworks")]
Reservation = Annotated[
    str, shaped(f"(projects/[-a-z0-9.:]+/reservations/)?{_NAME}", "NAME or projects/P/reservations/NAME")
]
Account = Annotated[str, shaped(r"[-\w.]+@[-\w.]+", "the account's e-mail address")]
LabelKey = Annotated[str, shaped(r"[a-z][-_a-z0-9]{0,62}", "a key of up to 63 of a-z, 0-9, _ and -, starting a-z")]
LabelValue = Annotated[
    str, Field(coerce_numbers_to_str=True), shaped(r"[-_a-z0-9]{0,63}", "a value of up to 63 of a-z, 0-9, _ and -")
]


class ComputeSpec(Section):
    backend: Annotated[AnyCase[Literal["local", "gce"]], Use(shapes_results=True)] = "local"
    """`local` runs workers as processes on this machine; `gce` runs them on Compute Engine."""
    size: Annotated[int, Use(machine=True, form="Compute", title="Workers")] = Field(1, ge=1, le=500)
    """How many workers share the data."""
    min_size: Annotated[int | None, Use(machine=True)] = Field(None, ge=1)
    """Go ahead with this many workers when the zones together cannot supply them all. Absent: `size`."""
    max_run_time: Annotated[Duration, Use(form="Compute")] = timedelta(hours=2)
    """Workers are stopped this long after they were asked for, whatever happens to Airflow."""
    max_cost_usd: float | None = Field(None, gt=0)
    """The most that the run's VMs may cost at list price, over all its groups, replacements and resumes."""
    stall_timeout: Duration = timedelta(minutes=10)
    """A worker that finishes no batch for this long is stopped and replaced."""
    max_groups: int = Field(2, ge=1)
    """Runs of this experiment that may hold workers at once; further runs wait."""
    project: Annotated[Project | None, Use(shapes_results=True)] = None
    """The Google Cloud project that pays for the VMs."""
    machine_types: Annotated[Several[MachineType], Use(machine=True, shapes_results=True, form="Google Cloud")] = Field(
        ["g2-standard-4"], min_length=1, max_length=20
    )
    """Machine types, best first. Every zone is tried for one type before the next type."""
    zones: Annotated[Several[Zone], Use(machine=True, form="Google Cloud")] = Field([], max_length=200)
    """Zones, best first."""
    prefer: AnyCase[Literal["listed", "cheapest", "greenest"]] = "listed"
    """The order in which zones are asked: as listed, by price, or by the carbon in their grid."""
    parallel_zones: int = Field(1, ge=1, le=10)
    """How many zones are asked at once. The first VMs to start are kept, and the rest are given back."""
    provisioning: Annotated[AnyCase[Provisioning], Use(machine=True, form="Google Cloud")] = "standard"
    """Spot VMs are cheaper and can be preempted; flex-start VMs queue for capacity."""
    wait_for_capacity: Annotated[Duration | None, Use(machine=True, form="Google Cloud")] = None
    """Keep asking for this long once every zone has said no. Absent: fail at once, or 2h for flex-start."""
    boot_timeout: Duration = timedelta(minutes=15)
    """How long a VM may take to boot and load the model."""
    accelerator: Annotated[Accelerator | None, Use(machine=True, shapes_results=True)] = None
    """The GPU to attach to N1 machine types, such as `nvidia-tesla-t4`. Other families bring their own."""
    accelerator_count: Annotated[int, Use(machine=True, shapes_results=True)] = Field(1, ge=1, le=8)
    """How many of that GPU each N1 VM gets."""
    image: Annotated[Image | None, Use(machine=True)] = None
    """The boot image, as `projects/P/global/images/NAME` or `projects/P/global/images/family/NAME`."""
    disk_gb: Annotated[int | None, Use(machine=True)] = Field(None, ge=10)
    """The boot disk's size. Absent: 40 GB plus what the models need."""
    disk_type: Annotated[DiskType | None, Use(machine=True)] = None
    """The boot disk's type. Absent: one that the machine family can boot from."""
    network: Network | None = None
    """The VPC network's name or path. Absent: the subnet's network, or `default`."""
    subnet: Annotated[Subnet | None, Use(machine=True)] = None
    """The subnet's name or path."""
    external_ip: bool = True
    """Without an external IP, VMs need Cloud NAT or a prebuilt image."""
    service_account: Account | None = None
    """The account that VMs run as. Absent: the project's default compute account."""
    labels: dict[LabelKey, LabelValue] = Field({}, max_length=60)
    """Labels for the VMs and their disks."""
    reservation: Annotated[Reservation | None, Use(machine=True)] = None
    """The name or path of a specific reservation to draw on."""
    gcp_conn_id: str = "google_cloud_default"
    """The Airflow connection for Compute Engine and Cloud Storage. The command line uses default credentials."""
    impersonation_chain: Several[str] = Field([])
    """Service accounts for Airflow to impersonate, in order."""

    @field_validator("zones", "machine_types")
    @classmethod
    def _each_once(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.backend == "gce" and not (self.project and self.zones):
            raise ValueError("the gce backend needs compute.project and compute.zones")
        if self.min_size and self.min_size > self.size:
            raise ValueError(f"min_size ({self.min_size}) is more than size ({self.size})")
        for name in ("max_run_time", "stall_timeout"):
            if not getattr(self, name):
                raise ValueError(f"{name} must be more than zero")
        if self.backend == "gce":
            self._check_cloud_rules()
        return self

    def _check_cloud_rules(self) -> None:
        """Refuse here what Compute Engine would refuse later, or would quietly get wrong."""
        has_n1 = any(kind.startswith("n1-") for kind in self.machine_types)
        if self.accelerator and not has_n1:
            raise ValueError("accelerator is for N1 machine types; add one, such as n1-standard-4, to machine_types")
        small_a3 = [kind for kind in self.machine_types if re.fullmatch("a3-highgpu-[124]g", kind)]
        if small_a3 and self.provisioning == "standard":
            raise ValueError(f"{small_a3[0]} is offered only with provisioning: spot or flex-start")
        if self.reservation and self.provisioning != "standard":
            raise ValueError(f"{self.provisioning} VMs cannot use a reservation")
        if self.provisioning == "flex-start" and self.max_run_time > timedelta(days=7):
            raise ValueError("with flex-start, the longest max_run_time is 7d")
        if self.max_run_time + timedelta(seconds=self.capacity_wait) >= timedelta(days=120):
            raise ValueError("max_run_time and wait_for_capacity must add up to less than 120d")
        home = re.search(r"regions/([^/]+)/", self.subnet or "")
        if home and (outside := [zone for zone in self.zones if region_of(zone) != home[1]]):
            raise ValueError(f"the subnet is in {home[1]}, and {outside[0]} is not")

    @property
    def capacity_wait(self) -> float:
        """Seconds for which a shortage of VMs is waited out."""
        default = timedelta(hours=2 if self.provisioning == "flex-start" else 0)
        return (default if self.wait_for_capacity is None else self.wait_for_capacity).total_seconds()


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]
