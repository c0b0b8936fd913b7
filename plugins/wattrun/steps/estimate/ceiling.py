"""The most that a run can cost: every VM that it may hold at once, billing until the deadline."""

from dataclasses import dataclass

from wattrun.energy.footprint import Rate, usd_per_hour
from wattrun.errors import count
from wattrun.report import units
from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.sweep import by_machine

LEAST_BILLED_SECONDS = 60
UNPRICED = "The most that this run can cost is not known."


@dataclass(frozen=True)
class Ceiling:
    machine_type: str
    zone: str
    price: Rate
    max_cost_usd: float | None


def ceilings(experiment: Experiment, workers: int) -> list[Ceiling]:
    """For each place, were all the VMs to come from there."""
    compute, found = experiment.compute, []
    cloud = [(machine_type, zone) for machine_type in compute.machine_types for zone in compute.zones]
    for machine_type, zone in cloud if compute.backend == "gce" else [("local", "local")]:
        price = usd_per_hour(experiment, zone, machine_type)
        most = bill(compute, price, _most_machines(compute, workers), _most_seconds(compute))
        found.append(Ceiling(machine_type, zone, price, most and min(most, compute.max_cost_usd or most)))
    return found


def bill(compute: ComputeSpec, price: Rate, machines: int, seconds: float) -> float | None:
    billed = max(seconds, LEAST_BILLED_SECONDS) if compute.backend == "gce" else seconds
    return None if price.value is None else price.value * machines * billed / 3600


def worst_case(experiment: Experiment, workers: int) -> str | None:
    """Over all the machines that it compares. None where nothing is rented and no price is set."""
    total, terms, parts = 0.0, [], by_machine(experiment)
    if not workers:
        return None
    for part in parts:
        compute, vms = part.compute, min(workers, part.compute.size)
        places = ceilings(part, vms)
        if unpriced := next((place for place in places if place.max_cost_usd is None), None):
            return None if unpriced.zone == "local" else f"{UNPRICED} {unpriced.price.basis}"
        dearest = max(places, key=lambda place: place.max_cost_usd or 0)
        total += dearest.max_cost_usd or 0
        terms.append(_terms(compute, dearest, vms))
    sentence = f"This run can cost at most {units.dollars(total)}: {'; and '.join(dict.fromkeys(terms))}."
    if any(part.compute.provisioning == "spot" and part.compute.backend == "gce" for part in parts):
        return f"{sentence} Google does not stop a Spot VM that hangs, so keep the reaper running."
    return sentence


def _terms(compute: ComputeSpec, place: Ceiling, workers: int) -> str:
    if place.max_cost_usd == compute.max_cost_usd:
        return "what compute.max_cost_usd allows"
    vms = f"{count(_most_machines(compute, workers), 'VM')} of {place.machine_type} in {place.zone}"
    price, time = units.dollars(place.price.value), units.seconds(_most_seconds(compute))
    return f"{'this machine' if place.zone == 'local' else vms}, at {price} an hour for {time}"


def _most_machines(compute: ComputeSpec, workers: int) -> int:
    """Zones that are asked at once may all say yes. Local workers share one machine."""
    return workers * min(compute.parallel_zones, len(compute.zones)) if compute.backend == "gce" else 1


def _most_seconds(compute: ComputeSpec) -> float:
    return compute.max_run_time.total_seconds() + compute.capacity_wait
