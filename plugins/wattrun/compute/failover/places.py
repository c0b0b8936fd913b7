"""Which places are still worth asking, given what each has answered."""

from wattrun.compute.failover.situation import Place, Situation, place_of
from wattrun.spec.machines import gpus_of
from wattrun.spec.sections.compute import ComputeSpec, region_of
from wattrun.store.records.groups import Fault

Answer = tuple[Place, Fault]


def untried(situation: Situation, *pending: Answer) -> list[Place]:
    """The places that nothing speaks against, and that are not being asked now. `pending` is not yet on record."""
    busy = [place_of(attempt) for attempt in situation.undecided]
    answers = _answers(situation, *pending)
    against = _against(situation, answers)
    return _hinted_first([place for place, turns in against.items() if not turns and place not in busy], answers)


def worth_asking_again(situation: Situation) -> list[Place]:
    """The places whose every refusal may have cleared by now, longest ago first."""
    answers = _answers(situation)
    against = _against(situation, answers)
    places = [place for place, turns in against.items() if all(may_clear(situation, answers[n][1]) for n in turns)]
    return _hinted_first(sorted(places, key=lambda place: max(against[place], default=len(answers))), answers)


def may_clear(situation: Situation, fault: Fault) -> bool:
    return situation.seconds < max(fault.patience, situation.compute.capacity_wait if fault.shortage else 0)


def rules_out(compute: ComputeSpec, fault: Fault, tried: Place, place: Place) -> bool:
    same_region, same_type = region_of(place.zone) == region_of(tried.zone), place.machine_type == tried.machine_type
    same_gpus = gpus_of(place.machine_type, compute) == gpus_of(tried.machine_type, compute)
    return {
        "nothing": False,
        "zone": place == tried,
        "whole_zone": place.zone == tried.zone,
        "region_machine_type": same_region and same_type,
        "region_gpu": same_region and same_gpus,
        "region": same_region,
        "everything": True,
    }[fault.rules_out]


def _answers(situation: Situation, *pending: Answer) -> list[Answer]:
    return [(place_of(attempt), attempt.fault) for attempt in situation.ledger.current if attempt.fault] + [*pending]


def _against(situation: Situation, answers: list[Answer]) -> dict[Place, list[int]]:
    """For each place, the numbers of the answers that rule it out."""
    # Figures from two machine types would describe neither, so the first VM to work settles the type.
    in_use = {attempt.group.machine_type for attempt in situation.open if situation.working(attempt)}
    return {
        place: [n for n, (tried, fault) in enumerate(answers) if rules_out(situation.compute, fault, tried, place)]
        for place in situation.places
        if place.machine_type in in_use or not in_use
    }


def _hinted_first(places: list[Place], answers: list[Answer]) -> list[Place]:
    with_room = answers[-1][1].zones_with_room if answers else []
    return sorted(places, key=lambda place: place.zone not in with_room)
