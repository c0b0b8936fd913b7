"""The groups that a run asked for, and how each fared."""

from typing import Literal

from wattrun.store.records.base import Record, Value

Scope = Literal["zone", "whole_zone", "region_machine_type", "region_gpu", "region", "everything"]
"""The placements that a fault rules out, narrowest first. `zone` is this machine type in this zone only."""


class Group(Value):
    """One instance group in one zone. On the local backend, a set of processes."""

    name: str
    """At most 50 characters, starting with `owner`. VM names start with it in turn."""
    owner: str
    """Stands for the run, and starts with `wattrun-`."""
    experiment: str
    zone: str
    machine_type: str
    size: int
    deadline: float
    """When its VMs must be gone."""
    operation: str | None = None
    """The zone operation that created it."""


class Fault(Value):
    """Why a group or a VM is not coming."""

    code: str
    message: str
    rules_out: Scope = "zone"
    shortage: bool = False
    """Capacity or quota may come back, so a patient user can wait."""
    patience: float = 0
    """Seconds for which the fault is expected to clear by itself, or a new try is worthwhile."""
    zones_with_room: list[str] = []
    vms: list[str] = []
    """The VMs that it keeps from being created. Empty when it concerns the whole group."""
    quota: str = ""
    """The quota that ran out, if one did."""
    detail: str = ""
    """A few words to show beside the code, such as `NVIDIA_L4_GPUS, limit 2`."""
    advice: str = ""


class Attempt(Value):
    group: Group
    started: float
    ended: float | None = None
    """When it became ready or was given up."""
    outcome: Literal["pending", "ready", "failed", "cancelled"] = "pending"
    fault: Fault | None = None
    vms: list[str] = []
    """The VMs that were running when it ended."""
    deleted: float | None = None
    """When the group's deletion was asked for."""
    gone: bool = False
    """Nothing of the group is left."""

    def after_deletion(self, refusal: str | None, now: float) -> Attempt:
        """`refusal` is empty while the deletion is under way, and None once the group is gone."""
        outcome = "cancelled" if self.outcome == "pending" else self.outcome
        deleted = self.deleted or (None if refusal else now)
        changes = {"outcome": outcome, "ended": self.ended or now, "deleted": deleted, "gone": refusal is None}
        return self.model_copy(update=changes)


class Ledger(Record):
    """A run's attempts, oldest first. Each is written down before its group is asked for."""

    attempts: list[Attempt] = []

    def attempt(self, group: str) -> Attempt:
        return next(attempt for attempt in self.attempts if attempt.group.name == group)
