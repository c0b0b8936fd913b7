"""The VMs that a run has paid for."""

from typing import Self

from wattrun.spec.sections.compute import Provisioning
from wattrun.store.records.base import Record
from wattrun.store.records.groups import Group


class VmRecord(Record):
    """A VM that is known to have run. A local worker's zone and machine type are `local`."""

    name: str
    group: str
    zone: str
    machine_type: str
    provisioning: Provisioning = "standard"
    start: float
    end: float
    """When its billing ends. As stored, this is its deadline; the summary brings it forward."""

    @classmethod
    def of(cls, name: str, group: Group, provisioning: Provisioning, start: float) -> Self:
        place = {"group": group.name, "zone": group.zone, "machine_type": group.machine_type}
        return cls(name=name, provisioning=provisioning, start=start, end=group.deadline, **place)

    @property
    def is_local(self) -> bool:
        return self.zone == "local"
