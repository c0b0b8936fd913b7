"""What a run asks of a backend, and the handles that every later step needs."""

import time
from functools import cached_property
from pathlib import Path

from wattrun.compute.backend import Backend, Boot, WorkerBoot
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Credentials, Location
from wattrun.store.records.base import Value
from wattrun.store.records.groups import Attempt, Group, Ledger
from wattrun.store.records.vms import VmRecord
from wattrun.store.records.workers import Release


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
    def __init__(self, request: GroupRequest, credentials: Credentials | None) -> None:
        self.request = request
        self.compute = request.compute
        self._credentials = credentials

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

            return GceBackend(self.compute.model_copy(update={"size": self.request.size}), self._credentials)
        from wattrun.compute.local import LocalBackend

        store = self.folder.store if self.folder.root.is_local else Store(Location(str(Path.home() / ".wattrun")))
        return LocalBackend(Path(store.machines.uri), self._credentials)

    def record(self, group: Group, vms: list[str], since: float) -> None:
        """Note VMs that are seen to run, in case their workers never start and say so themselves."""
        for vm in vms if self.runs_workers else ():
            self.folder.vm(vm).write_once(VmRecord.of(vm, group, self.compute.provisioning, since))

    def release(self, group: Group, vms: list[str], billed: list[str]) -> None:
        """Give VMs back, noting the time for those of them that were `billed` until now."""
        self.backend.release(group, vms)
        for vm in set(vms).intersection(billed) if self.runs_workers else ():
            self.folder.release(vm).write_once(Release(vm=vm, at=time.time()))

    def attempts(self) -> list[Attempt]:
        ledger = self.folder.ledger.find(Ledger) if self.runs_workers else None
        return ledger.attempts if ledger else []

    def note(self, *changed: Attempt) -> None:
        """Add attempts to the ledger, or bring them up to date there."""
        if self.runs_workers and changed:
            by_name = {attempt.group.name: attempt for attempt in [*self.attempts(), *changed]}
            self.folder.ledger.write(Ledger(attempts=list(by_name.values())))
