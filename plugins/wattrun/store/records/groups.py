"""The groups that a run asked for, and how each fared."""

from typing import Literal, Self

from wattrun.store.records.base import Record, Value

Scope = Literal["nothing", "zone", "whole_zone", "region_machine_type", "region_gpu", "region", "everything"]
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
    """One request for a group. A zone that supplies only some VMs leaves it `ready`, with a fault."""

    group: Group
    started: float
    ended: float | None = None
    """When its search ended, or gave it up."""
    outcome: Literal["pending", "ready", "failed", "cancelled"] = "pending"
    fault: Fault | None = None
    vms: list[str] = []
    """The VMs that the search saw running."""
    kept: list[str] | None = None
    """The only VMs that are still wanted. None while all are."""
    refused: int = 0
    """VMs that were given back without ever having started."""
    failed_boots: int = 0
    asked_back: float = 0
    """When the backend was last asked to take back what is not kept."""
    given_back: float | None = None
    """When it agreed to."""
    deleted: float | None = None
    """When the group's deletion was asked for."""
    gone: float | None = None
    """When nothing of the group was seen to be left."""
    usd_per_hour: float | None = None
    """For each VM."""
    capped: bool = False
    """Its deadline comes from `compute.max_cost_usd`."""

    @property
    def is_open(self) -> bool:
        return self.outcome in ("pending", "ready") and not self.deleted

    @property
    def claimed(self) -> int:
        """The VMs that it has or is still asking for."""
        return self.group.size if self.kept is None else len(self.kept)

    @property
    def held(self) -> int:
        """The VMs that it supplied and kept."""
        return len(self.vms if self.kept is None else self.kept)

    @property
    def refusal(self) -> Fault | None:
        """Why the group itself was not created."""
        return self.fault if self.kept is None else None

    @property
    def is_leaving(self) -> bool:
        """Something that is no longer wanted may still be there."""
        return not self.gone and self.kept is not None and not (self.kept and self.given_back)

    def after_deletion(self, refusal: str | None, now: float) -> Self:
        """`refusal` is empty while the deletion is under way, and None once the group is gone."""
        return self.but(
            outcome="cancelled" if self.outcome == "pending" else self.outcome,
            ended=self.ended or now,
            deleted=self.deleted or (None if refusal else now),
            gone=now if refusal is None else None,
        )


class Search(Value):
    """One go at getting a VM for each slot. Each resume of a run makes another."""

    number: int = 0
    started: float = 0
    request: str = ""
    """A digest of what was asked for."""
    summary: str = ""
    """A digest of the summary that an earlier try had left, if any."""
    first_attempt: int = 0
    slots: list[int] = []
    """Those that have work left."""
    machine_type: str | None = None
    """The type that earlier tries' finished shards ran on."""
    orders: dict[str, int] = {}
    """The slot that each VM was first set to work on."""
    settled: bool = False


class Ledger(Record):
    """A run's attempts, oldest first, and its newest search. Each is written down before its group is asked for."""

    attempts: list[Attempt] = []
    search: Search = Search()

    @property
    def current(self) -> list[Attempt]:
        return self.attempts[self.search.first_attempt :]

    def attempt(self, group: str) -> Attempt:
        return next(attempt for attempt in self.attempts if attempt.group.name == group)

    def with_attempts(self, *changed: Attempt) -> Self:
        """The same, with these added or brought up to date."""
        by_name = {attempt.group.name: attempt for attempt in [*self.attempts, *changed]}
        return self.but(attempts=list(by_name.values()))

    def with_search(self, **changes: object) -> Self:
        return self.but(search=self.search.but(**changes))
