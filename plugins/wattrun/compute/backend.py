"""The protocol that both backends follow. Every call is quick, and safe to repeat."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from wattrun.store.records.base import Value
from wattrun.store.records.groups import Fault, Group


class WorkerBoot(Value):
    """VMs run `python -m wattrun.worker RUN_URI --vm NAME --deadline T --booted T` from the code archive."""

    run_uri: str
    code_uri: str
    code_hash: str


class CustomBoot(Value):
    """VMs run something of the user's own, and are ready once they are running."""

    template: str | None = None
    """The name of an instance template to copy. The user's own is never changed or deleted."""
    startup_script: str | None = None


Boot = WorkerBoot | CustomBoot


@dataclass(frozen=True)
class Vm:
    name: str
    state: Literal["pending", "running", "stopped"]
    boot_failure: str | None = None
    """What the VM printed when its startup failed."""


@dataclass(frozen=True)
class Observation:
    exists: bool
    vms: list[Vm] = field(default_factory=list)
    fault: Fault | None = None
    """Why the group, or one of its pending VMs, could not be created."""


class Backend(Protocol):
    def create(self, group: Group, boot: Boot) -> Group | Fault:
        """Ask for the group, or adopt it if it is there. Returns it with its operation, or the refusal."""

    def observe(self, group: Group, ready: frozenset[str] = frozenset()) -> Observation:
        """Look without changing anything. VMs named in `ready` are known to have booted."""

    def replace(self, group: Group, boot: Boot, lost: str, successor: str) -> None:
        """Remove a VM, and ask for another under the name `successor`."""

    def release(self, group: Group, vms: list[str]) -> None:
        """Remove VMs for good, whether or not they have come up."""

    def delete(self, group: Group) -> bool:
        """Take the next step in removing all that `create` made, without waiting. True once nothing is left."""

    def groups(self, prefix: str = "wattrun-") -> list[Group]:
        """The groups with this name prefix that are provably ours, and of which anything is left."""
