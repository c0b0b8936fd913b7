"""The stand-in as tests see it: faults to script, and things to inspect."""

import math
import threading
from collections import namedtuple

from tests.support.compute_standin import errors, lifecycle
from tests.support.compute_standin.server import Handler
from tests.support.compute_standin.state import API, CHANNELS, Script, State
from tests.support.loopback import LoopbackServer

Bill = namedtuple("Bill", "vm zone machine_type seconds")


class ComputeEngine(LoopbackServer):
    """Serves any project, in the zones of `rules.ZONES`. `settings` has timings, quota, paging and `boots`."""

    def __init__(self):
        super().__init__(Handler)
        self.lock = threading.RLock()
        self.state, self.requests, self.bugs = State(), [], []
        self._closing = threading.Event()
        self._clock = threading.Thread(target=self._keep_time, daemon=True)

    def __enter__(self):
        self._clock.start()
        return super().__enter__()

    def __exit__(self, *_):
        self._closing.set()
        self._clock.join()
        self.reset()
        super().__exit__()

    @property
    def env(self):
        return {"WATTRUN_COMPUTE_ENDPOINT": self.url}

    @property
    def settings(self):
        return self.state.settings

    def reset(self):
        """Kill every VM, and forget all resources, requests, scripts and settings."""
        with self.lock:
            for vm in self.state.every_vm.values():
                lifecycle.cut_power(vm, self.state.now())
            self.state, self.requests, self.bugs = State(), [], []

    # Faults. Where `zone` is None, they apply to every zone.

    def fail_vms(self, zone, error=None, *, channels=CHANNELS, after=0, room=0, machine_type=None, times=math.inf):
        """VMs beyond the first `room` fail `after` seconds in: a stockout by default. With no channels they queue."""
        self._script("vm", error or errors.stockout(), times, zone, machine_type, tuple(channels), after, room)

    def fail_group(self, zone, error, times=math.inf):
        """The group's own insert operation ends with this error."""
        self._script("group", error, times, zone)

    def fail_deletes(self, times=math.inf, zone=None):
        """Deleting a group is accepted, and then its operation fails."""
        self._script("delete", errors.error("INTERNAL_ERROR", "Internal error. Please try again."), times, zone)

    def refuse(self, method, status, reason, message="Refused.", *, times=math.inf, zone=None):
        """Answer a method, or all if None, with an HTTP error and do nothing."""
        self._script("refusal", (status, reason, message), times, zone, method)

    def cut_off(self, zone):
        """The zone answers nothing, which also fails every list across zones. Its VMs run on."""
        self.refuse(None, 503, "backendError", f"{zone} is unavailable.", zone=zone)

    def lose_reply(self, method, times=1):
        """Carry out the request, then drop the connection."""
        self._script("lost_reply", None, times, None, method)

    def refuse_used_templates_late(self):
        """Deleting a template that is in use fails in its operation, and not at once."""
        self._script("late_refusal")

    def never_boot(self, zone=None, times=math.inf):
        """VMs reach RUNNING and hang before their startup script."""
        self._script("hang", None, times, zone)

    def clear_faults(self, zone=None):
        with self.lock:
            self.state.scripts = [script for script in self.state.scripts if zone not in (None, script.zone)]

    def preempt(self, vm, notice=0):
        """Stop a VM. With notice, it gets SIGTERM and that many seconds first."""
        with self.lock:
            target = self.state.every_vm[vm]
            lifecycle.shut_down(self.state, target, notice)
            self.state.end(self.state.begin("compute.instances.preempted", target.link))
            self._tick()

    def vanish(self, group):
        """Remove a group at once, as if someone had deleted it a while ago. Its template stays."""
        with self.lock:
            key = next(key for key in self.state.groups if key[2] == group)
            for vm in self.state.groups.pop(key).vms.values():
                lifecycle.cut_power(vm, self.state.now())

    def advance(self, seconds):
        """Move Google's clock on, so that termination times and armed power-offs fall due."""
        with self.lock:
            self.state.offset += seconds
            self._tick()

    def expire_operations(self):
        with self.lock:
            self.state.operations = {name: op for name, op in self.state.operations.items() if op["status"] != "DONE"}

    def start_operation(self, project, zone, vm="their-vm"):
        """Begin a single VM's insert, as another tool would, and return the operation's name."""
        with self.lock:
            return self.state.begin("insert", f"{API}/projects/{project}/zones/{zone}/instances/{vm}")["name"]

    def end_operation(self, name, error=None, warnings=()):
        with self.lock:
            self.state.end(self.state.operations[name], error).update({"warnings": list(warnings)} if warnings else {})

    # Inspection. Times are `time.time()`.

    @property
    def first_shown(self):
        """When a fault first showed, by zone."""
        return self.state.first_shown

    def calls(self, method, zone=None):
        return [request for request in self.requests if request.method == method and zone in (None, request.zone)]

    def left(self):
        """Every group, template and VM that exists, such as `group/NAME`."""
        with self.lock:
            groups = [f"group/{name}" for _, _, name in self.state.groups]
            templates = [f"template/{template['name']}" for template in self.state.templates.values()]
            return sorted(groups + templates + [f"vm/{name}" for name in self.vms()])

    def vms(self):
        """The status of each VM that exists, by name."""
        with self.lock:
            return {
                vm.name: vm.status for group in self.state.groups.values() for vm in group.vms.values() if vm.status
            }

    def billing(self):
        """The names of the VMs that are costing money."""
        return sorted(name for name in self.vms() if self.state.every_vm[name].billing)

    def billed(self):
        """A bill for each VM that has ever cost money, on Google's clock."""
        with self.lock:
            now = self.state.now()
            return [
                Bill(vm.name, vm.group.zone, vm.group.properties["machineType"], vm.seconds_billed_by(now))
                for vm in self.state.every_vm.values()
                if vm.billed_since
            ]

    def worker_pid(self, vm):
        with self.lock:
            guest = self.state.every_vm[vm].guest
            return guest and guest.worker_pid()

    def serial(self, vm):
        """What a VM printed, even if it is gone."""
        return self._record(vm)[0]

    def commands(self, vm):
        """The machine-level commands that a VM ran, even if it is gone."""
        return self._record(vm)[1]

    def _record(self, name):
        with self.lock:
            vm = self.state.every_vm[name]
            return (vm.guest.serial, vm.guest.commands) if vm.guest else vm.record

    def _script(self, *fields):
        with self.lock:
            self.state.scripts.append(Script(*fields))

    def _tick(self):
        lifecycle.tick(self.state, self.url.removeprefix("http://"))

    def _keep_time(self):
        while not self._closing.wait(0.02):
            with self.lock:
                try:
                    self._tick()
                except Exception as bug:
                    self.bugs.append(bug)
