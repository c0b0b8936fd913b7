"""The local backend, whose VMs are processes on this machine.

A group is a folder. Each worker holds a lock on its own log file for as long as it lives, so a triggerer in another
container can tell that it has died without seeing its pid. A worker also exits when its record is removed.
"""

import fcntl
import io
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from os import environ, pathsep
from pathlib import Path

import psutil

from wattrun.compute.backend import Boot, Observation, Vm, WorkerBoot
from wattrun.errors import InputError
from wattrun.store.location import Credentials, Location
from wattrun.store.records.base import Record
from wattrun.store.records.groups import Fault, Group

GRACE_SECONDS = 3
MARK = "WATTRUN_WORKER"
"""In a worker's environment, and so in that of whatever it starts."""


class _GroupRecord(Record):
    group: Group


class _VmRecord(Record):
    rank: int


class LocalBackend:
    def __init__(self, folder: Path, credentials: Credentials | None = None) -> None:
        self._folder = folder
        self._credentials = credentials

    def create(self, group: Group, boot: Boot) -> Group | Fault:
        self._record(group, "group").write(_GroupRecord(group=group))
        for number in range(group.size):
            self._start(group, boot, f"{group.name}-{number}")
        return group

    def observe(self, group: Group, ready: frozenset[str] = frozenset()) -> Observation:
        vms = []
        for name in self._vms(group):
            if self._is_running(group, name):
                vms.append(Vm(name, "running"))
            else:
                vms.append(Vm(name, "stopped", None if name in ready else self._last_words(group, name)))
        return Observation(self._record(group, "group").exists(), vms)

    def replace(self, group: Group, boot: Boot, lost: str, successor: str) -> None:
        self.release(group, [lost])
        self._start(group, boot, successor)

    def release(self, group: Group, vms: list[str]) -> None:
        processes = self._processes(group, vms)
        for name in vms:
            Path(self._record(group, name).uri).unlink(missing_ok=True)
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    stop(process)
            give_up = time.monotonic() + GRACE_SECONDS
            while any(self._is_running(group, name) for name in vms) and time.monotonic() < give_up:
                time.sleep(0.01)
        psutil.wait_procs(processes, timeout=0.05)

    def delete(self, group: Group) -> bool:
        folder = self._folder / group.name
        self.release(
            group,
            [
                log.stem
                for log in folder.glob("*.log")
                if log.with_suffix(".json").exists() or self._is_running(group, log.stem)
            ],
        )
        if any(self._is_running(group, log.stem) for log in folder.glob("*.log")):
            return False
        shutil.rmtree(folder, ignore_errors=True)
        return not folder.exists()

    def groups(self, prefix: str = "wattrun-") -> list[Group]:
        records = (
            Location(str(file)).find(_GroupRecord) for file in sorted(self._folder.glob(f"{prefix}*/group.json"))
        )
        return [record.group for record in records if record]

    def _start(self, group: Group, boot: Boot, name: str) -> None:
        if not isinstance(boot, WorkerBoot):
            raise InputError("A template or startup script of your own needs the gce backend.")
        record = self._record(group, name)
        if record.exists():
            return
        paths = filter(None, [str(self._unpack(boot)), environ.get("PYTHONPATH")])
        command = [sys.executable, "-P", "-m", "wattrun.worker", boot.run_uri, "--vm", name, "--lifeline", record.uri]
        command += ["--group", group.name, "--deadline", str(group.deadline), "--booted", str(time.time())]
        command += ["--rank", str(rank := self._free_rank(group))]
        with self._log(group, name).open("ab") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            record.write(_VmRecord(rank=rank))
            # A session of its own lets the worker outlive the task that started it.
            subprocess.Popen(
                command,
                env=environ | {"PYTHONPATH": pathsep.join(paths), MARK: record.uri},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _unpack(self, boot: WorkerBoot) -> Path:
        code = self._folder / "code" / boot.code_hash
        if not code.exists():
            code.parent.mkdir(exist_ok=True)
            archive = Location(boot.code_uri, self._credentials).read_bytes()
            with tempfile.TemporaryDirectory(dir=code.parent) as draft:
                zipfile.ZipFile(io.BytesIO(archive)).extractall(f"{draft}/code")
                with suppress(OSError):  # Another run got there first.
                    Path(draft, "code").rename(code)
        return code

    def _free_rank(self, group: Group) -> int:
        """The rank decides which of the machine's GPUs a worker takes."""
        records = (
            Location(str(file)).find(_VmRecord) for file in self._folder.glob(f"{group.owner}-*/{group.owner}-*.json")
        )
        taken = {record.rank for record in records if record}
        return min(set(range(len(taken) + 1)) - taken)

    def _processes(self, group: Group, vms: list[str]) -> list[psutil.Process]:
        """The workers and all that they started, as far as they are visible from here."""
        marks = {self._record(group, name).uri for name in vms}
        everything = psutil.process_iter(["environ"]) if vms else ()
        return [process for process in everything if (process.info["environ"] or {}).get(MARK) in marks]

    def _is_running(self, group: Group, name: str) -> bool:
        try:
            with suppress(FileNotFoundError), self._log(group, name).open("rb") as log:
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def _last_words(self, group: Group, name: str) -> str:
        lines = []
        with suppress(FileNotFoundError):
            lines = self._log(group, name).read_text(errors="replace").splitlines()
        return "\n".join(["the process ended.", *lines[-5:]])

    def _vms(self, group: Group) -> list[str]:
        return sorted(record.stem for record in (self._folder / group.name).glob(f"{group.name}-*.json"))

    def _record(self, group: Group, name: str) -> Location:
        return Location(str(self._folder / group.name / f"{name}.json"))

    def _log(self, group: Group, name: str) -> Path:
        return self._folder / group.name / f"{name}.log"
