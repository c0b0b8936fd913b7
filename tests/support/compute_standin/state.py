"""The stand-in's resources, and the settings that tests can change."""

import math
import time
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from tests.support.compute_standin import errors, rules

CHANNELS = ("last_attempt", "list_errors", "operations")
API = "https://www.googleapis.com/compute/v1"


@dataclass
class Settings:
    boots: bool = True
    """False: VMs reach RUNNING and run nothing."""
    prebuilt: bool = False
    """The image already has the worker's requirements."""
    guest_env: dict = field(default_factory=lambda: {"WATTRUN_LINGER_SECONDS": "20"})
    """Added to what VMs inherit from this process. VM_OFFLINE makes installs fail."""
    insert_seconds: float = 0.03
    start_seconds: float = 0.05
    retry_seconds: float = 1
    """A group's pause before it tries a failed VM again."""
    delete_seconds: float = 0.1
    capacity: dict = field(default_factory=dict)
    """The VMs that each zone can hold. Beyond that it is a stockout, or a queue for flex-start. Absent: plenty."""
    stockout_seconds: float = 0
    """How long a zone that is full takes to say so."""
    arrival_seconds: float = 0
    """The least time between two VMs of one zone."""
    page_size: int = 500
    gpu_quota: dict = field(default_factory=dict)
    """GPUs of each kind that a region allows, by region. Absent: plenty."""
    global_gpu_quota: int | None = None
    quotas: dict = field(default_factory=dict)
    """Other limits by metric, such as SSD_TOTAL_GB: for each region, or for the project if it ends in _ALL_REGIONS."""
    denied: set = field(default_factory=set)
    """Permissions that the caller is said to lack, when it asks."""
    absent_types: set = field(default_factory=set)
    """(zone, machine or accelerator type) pairs that are not offered."""
    images: set = field(default_factory=lambda: set(rules.IMAGES))
    image_gb: int = 20
    nat_regions: set = field(default_factory=set)
    private_google_access: bool = False
    reservations: set = field(default_factory=set)
    """(zone, name) pairs."""


@dataclass
class Script:
    """Something to do to the next `times` requests, VMs or groups that match."""

    kind: str
    what: object = None
    times: float = math.inf
    zone: str | None = None
    subject: str | None = None
    channels: tuple = CHANNELS
    after: float = 0
    room: int = 0


@dataclass
class Vm:
    name: str
    group: ManagedGroup
    due: float
    asked: float
    action: str = "CREATING"
    status: str | None = None
    last_error: dict | None = None
    started: float | None = None
    guest: object = None
    power_cut: float = math.inf
    record: tuple = ("", ())
    billed_since: float | None = None
    billed_seconds: float = 0
    """Of the stretches that have ended."""

    @property
    def billing(self):
        return self.status in ("STAGING", "RUNNING", "STOPPING")

    def seconds_billed_by(self, now):
        return self.billed_seconds + (now - self.billed_since if self.billing else 0)

    @property
    def link(self):
        return f"{self.group.zone_link}/instances/{self.name}"


@dataclass
class ManagedGroup:
    project: str
    zone: str
    body: dict
    properties: dict
    vms: dict = field(default_factory=dict)
    errors: list = field(default_factory=list)
    insert: dict | None = None
    delete: dict | None = None
    due: float = 0

    @property
    def region(self):
        return self.zone.rpartition("-")[0]

    @property
    def zone_link(self):
        return f"{API}/projects/{self.project}/zones/{self.zone}"

    @property
    def link(self):
        return f"{self.zone_link}/instanceGroupManagers/{self.body['name']}"

    @property
    def metadata(self):
        return {item["key"]: item.get("value", "") for item in self.properties.get("metadata", {}).get("items", [])}


class State:
    def __init__(self):
        self.settings = Settings()
        self.templates, self.groups, self.operations, self.by_request_id = {}, {}, {}, {}
        self.every_vm, self.first_shown, self.scripts = {}, {}, []
        self.last_arrival = {}
        self.offset = 0

    def now(self):
        return time.time() + self.offset

    def timestamp(self):
        return datetime.fromtimestamp(self.now(), timezone(timedelta(hours=-8))).isoformat(timespec="milliseconds")

    def take(self, kind, zone=None, subject=None, when=lambda script: True):
        for script in self.scripts:
            matches = script.kind == kind and script.zone in (None, zone) and script.subject in (None, subject)
            if matches and script.times > 0 and when(script):
                script.times -= 1
                return script
        return None

    def begin(self, kind, target):
        name = f"operation-{uuid.uuid4().hex}"
        operation = {"name": name, "operationType": kind, "targetLink": target, "status": "RUNNING"}
        operation |= {"kind": "compute#operation", "id": str(len(self.operations) + 1), "insertTime": self.timestamp()}
        if "/zones/" in target:
            operation["zone"] = target.rsplit("/", 2)[0]
        self.operations[name] = operation
        return operation

    def end(self, operation, failure=None):
        operation |= {"status": "DONE", "progress": 100, "endTime": self.timestamp()}
        if failure:
            operation |= {"error": {"errors": [failure]}, **errors.http_fields(failure)}
        return operation

    def add_vm(self, group, name=None):
        name = name or f"{group.body['baseInstanceName']}-{uuid.uuid4().hex[:4]}"
        if name in group.vms:
            return self.add_vm(group)
        group.vms[name] = self.every_vm[name] = Vm(name, group, due=self.now(), asked=self.now())
        return name
