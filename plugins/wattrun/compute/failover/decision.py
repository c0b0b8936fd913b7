"""The next step of a search: keep what each zone supplies, and ask the next for the rest."""

from dataclasses import dataclass

from wattrun.compute.failover.places import untried, worth_asking_again
from wattrun.compute.failover.setbacks import ASK_AGAIN_SECONDS, setback_of
from wattrun.compute.failover.situation import Place, Situation, place_of
from wattrun.store.records.groups import Fault


@dataclass(frozen=True)
class Ask:
    place: Place
    size: int
    rivals: int = 0
    """How many more places are about to be asked for the same VMs."""


@dataclass(frozen=True)
class Trim:
    """Give back all of a group but `keep`. There is no fault if the rest is simply not needed."""

    group: str
    keep: list[str]
    fault: Fault | None = None


@dataclass(frozen=True)
class GiveBackAgain:
    group: str


@dataclass(frozen=True)
class Employ:
    vms: list[str]


@dataclass(frozen=True)
class Ready:
    vms: list[str]


@dataclass(frozen=True)
class KeepWaiting:
    pass


@dataclass(frozen=True)
class GiveUp:
    pass


Step = Ask | Trim | GiveBackAgain | Employ | Ready | KeepWaiting | GiveUp


def next_step(situation: Situation) -> Step:
    ordered = situation.ledger.search.orders
    usable = [vm for attempt in situation.open for vm in situation.usable(attempt)]
    usable = sorted(usable, key=lambda vm: vm not in ordered)[: situation.size]
    if situation.work_is_over or len(usable) == situation.size:
        return Ready(usable)
    for attempt in situation.open:
        if setback := setback_of(situation, attempt):
            return Trim(attempt.group.name, setback.keep, setback.fault)
    if step := _surplus(situation) or _more(situation):
        return step
    claimed = sum(attempt.claimed for attempt in situation.open)
    if claimed < situation.enough:
        return GiveUp()
    if len(usable) == claimed:
        return Ready(usable)
    if idle := [vm for vm in usable if vm not in ordered]:
        return Employ(idle)
    for attempt in situation.ledger.current:
        if attempt.is_leaving and situation.now > attempt.asked_back + ASK_AGAIN_SECONDS:
            return GiveBackAgain(attempt.group.name)
    return KeepWaiting()


def _surplus(situation: Situation) -> Trim | None:
    """Once racing zones have supplied enough between them, the VMs that are furthest along stay."""
    secured = [vm for attempt in situation.open for vm in situation.secured(attempt)]
    if len(secured) < situation.size:
        return None
    running = {vm.name for seen in situation.seen.values() for vm in seen.vms if vm.state == "running"}
    secured.sort(
        key=lambda vm: (vm not in situation.ledger.search.orders, vm not in situation.ready, vm not in running)
    )
    for attempt in situation.open:
        keep = [vm for vm in situation.secured(attempt) if vm in secured[: situation.size]]
        if len(keep) < attempt.claimed:
            return Trim(attempt.group.name, keep)
    return None


def _more(situation: Situation) -> Ask | Trim | None:
    claimed = sum(attempt.claimed for attempt in situation.open)
    missing = situation.size - sum(len(situation.secured(attempt)) for attempt in situation.open)
    lanes = situation.compute.parallel_zones - len(situation.undecided)
    if claimed >= situation.size and min(missing, lanes) <= 0:
        return None
    places = untried(situation) or ([] if situation.has_enough else worth_asking_again(situation))
    machine_types = [attempt.group.machine_type for attempt in situation.open] or [p.machine_type for p in places]
    alike = [place for place in places if place.machine_type == machine_types[0]]
    free = [place for place in alike if place not in map(place_of, situation.undecided)]
    rivals = max(min(lanes, len(free)) - 1, 0)
    if claimed >= situation.size:
        return Ask(free[0], missing, rivals) if free else None
    if alike:
        return Ask((free or alike)[0], situation.size - claimed, rivals)
    if places and claimed < situation.enough:
        return Trim(situation.open[0].group.name, [])  # Only another machine type can now make up the number.
    return None
