"""What a run asks of a backend, and the handles that every later step needs."""

from functools import cached_property
from pathlib import Path

from wattrun.compute.backend import Backend, Boot, WorkerBoot
from wattrun.errors import FatalError
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Credentials, Location
from wattrun.store.records.base import Value
from wattrun.store.records.groups import Attempt, Group, Ledger
from wattrun.store.records.plan import Plan
from wattrun.store.records.vms import VmRecord
from wattrun.store.records.workers import Halt, Release


class GroupRequest(Value):
    """Passed from task to task. It is enough to delete a run's groups even when the store is down."""

    owner: str
    prefix: str
    """A group's name is this and the attempt's number."""
    experiment: str
    compute: ComputeSpec
    size: int
    boot: Boot


class RunContext:
    def __init__(self, request: GroupRequest, credentials: Credentials | None, ledger: Ledger | None = None) -> None:
        """VMs that run something of the user's own have no store, so their `ledger` travels from task to task."""
        self.request = request
        self.compute = request.compute
        self._credentials = credentials
        self._ledger = ledger or Ledger()

    @property
    def runs_workers(self) -> bool:
        """False for VMs that run something of the user's own. Those have no run folder."""
        return isinstance(self.request.boot, WorkerBoot)

    @cached_property
    def folder(self) -> RunFolder:
        assert isinstance(self.request.boot, WorkerBoot)
        return RunFolder(Location(self.request.boot.run_uri, self._credentials))

    @cached_property
    def backend(self) -> Backend:
        if self.compute.backend == "gce":
            from wattrun.compute.gce.backend import GceBackend

            return GceBackend(self.compute.model_copy(update={"size": self.request.size or 1}), self._credentials)
        from wattrun.compute.local import LocalBackend

        store = self.folder.store if self.folder.root.is_local else Store(Location(str(Path.home() / ".wattrun")))
        return LocalBackend(Path(store.machines.uri), self._credentials)

    @cached_property
    def plan(self) -> Plan:
        self.check_store()
        return self.folder.plan.read(Plan)

    def check_store(self) -> None:
        if self.runs_workers and not self.folder.plan.exists():
            raise FatalError(
                f"The run's folder, {self.folder.root.uri}, vanished while the run was going on, and its results with "
                "it. Keep the store where nothing deletes or unmounts it, and run again."
            )

    def ledger(self) -> Ledger:
        return (self.folder.ledger.find(Ledger) or Ledger()) if self.runs_workers else self._ledger

    def attempts(self) -> list[Attempt]:
        return self.ledger().attempts

    def save(self, ledger: Ledger) -> None:
        self._ledger = ledger
        if self.runs_workers:
            self.folder.ledger.write(ledger)

    def halt(self, search: int, reason: str) -> None:
        if self.runs_workers:
            self.folder.halt(search).write_once(Halt(reason=reason))

    def why_halted(self, search: int) -> str | None:
        halt = self.folder.halt(search).find(Halt) if self.runs_workers else None
        return halt.reason if halt else None

    def record(self, group: Group, vm: str, since: float) -> None:
        """Note a VM that is seen to run, in case its worker never starts and says so itself."""
        if self.runs_workers:
            self.folder.vm(vm).write_once(VmRecord.of(vm, group, self.compute.provisioning, since))

    def note_release(self, vm: str, at: float) -> None:
        if self.runs_workers:
            self.folder.release(vm).write_once(Release(vm=vm, at=at))
