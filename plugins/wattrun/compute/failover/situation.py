"""All that a search knows at one moment."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from wattrun.compute.backend import Observation, Vm
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.store.records.groups import Attempt, Ledger


class Place(NamedTuple):
    zone: str
    machine_type: str


def place_of(attempt: Attempt) -> Place:
    return Place(attempt.group.zone, attempt.group.machine_type)


@dataclass(frozen=True)
class Situation:
    compute: ComputeSpec
    places: list[Place]
    """Best first."""
    ledger: Ledger
    now: float
    seen: dict[str, Observation] = field(default_factory=dict)
    """By the name of each open attempt's group."""
    ready: frozenset[str] = frozenset()
    """The VMs whose workers have loaded the model."""
    doomed: frozenset[str] = frozenset()
    """The VMs that failed as any other would."""
    work_is_over: bool = False
    """The VMs that came first have left nothing for others to do."""

    @property
    def size(self) -> int:
        return len(self.ledger.search.slots)

    @property
    def enough(self) -> int:
        return min(self.compute.min_size or self.size, self.size)

    @property
    def seconds(self) -> float:
        return self.now - self.ledger.search.started

    @cached_property
    def open(self) -> list[Attempt]:
        return [attempt for attempt in self.ledger.current if attempt.is_open]

    @cached_property
    def undecided(self) -> list[Attempt]:
        """The attempts whose zone has neither said no nor supplied every VM."""
        return [one for one in self.open if one.kept is None and len(self.secured(one)) < one.group.size]

    @property
    def has_enough(self) -> bool:
        return sum(len(self.secured(attempt)) for attempt in self.open) >= self.enough

    def working(self, attempt: Attempt) -> list[str]:
        """The VMs that have an order. From then on it is their slot that watches them."""
        return [vm for vm in attempt.vms if vm in self.ledger.search.orders]

    def starting(self, attempt: Attempt) -> list[Vm]:
        """The VMs that are still wanted, and have no order yet."""
        vms = [vm for vm in self.seen[attempt.group.name].vms if vm.name not in self.ledger.search.orders]
        return [vm for vm in vms if attempt.kept is None or vm.name in attempt.kept]

    def usable(self, attempt: Attempt) -> list[str]:
        well = (vm.name for vm in self.starting(attempt) if vm.state == "running" and not vm.boot_failure)
        return self.working(attempt) + [vm for vm in well if vm in self.ready]

    def secured(self, attempt: Attempt) -> list[str]:
        """The VMs that run, and those that were on their way when the zone refused others."""
        coming = [vm.name for vm in self.starting(attempt) if vm.state == "running" or attempt.kept is not None]
        return self.working(attempt) + coming
