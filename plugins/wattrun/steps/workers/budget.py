"""Turn `compute.max_cost_usd` into deadlines, which hold when nothing of ours is left running to enforce them."""

import math
from collections.abc import Sequence

from wattrun.compute.failover.situation import Place, place_of
from wattrun.energy.footprint import Rate, list_price, preferred_zones, usd_per_hour
from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.steps import RETRIES
from wattrun.store.records.groups import Attempt

# A VM can outlive its deadline by a minute. Each replacement can overlap the VM before it, or pay Google's minimum.
RESERVE_SECONDS = 60 * (1 + RETRIES)


def places_of(compute: ComputeSpec) -> list[Place]:
    """Where to ask, best first."""
    if compute.backend == "local":
        return [Place("local", "local")]
    kinds = compute.machine_types
    return [Place(zone, kind) for kind in kinds for zone in preferred_zones(compute, kind, compute.prefer)]


def check_budget(experiment: Experiment) -> None:
    budget = Budget(experiment.compute, experiment.compute.size, experiment)
    budget.check()


class Budget:
    def __init__(self, compute: ComputeSpec, size: int, experiment: Experiment | None) -> None:
        self._compute, self._size, self._experiment = compute, size, experiment
        self._is_local = compute.backend == "local"
        self._reserve = 0 if self._is_local else RESERVE_SECONDS
        # Google takes no shorter limit than these.
        self._shortest = 1 if self._is_local else 600 if compute.provisioning == "flex-start" else 60

    def check(self) -> None:
        """Refuse a cap that cannot be kept, or that no place could start within."""
        if (cap := self._compute.max_cost_usd) is None:
            return
        places = places_of(self._compute)
        for rate in map(self._rate, places):
            if rate.value is None:
                raise InputError(f"compute.max_cost_usd needs a price for every place. {rate.basis}")
        racers = min(self._compute.parallel_zones, len(self._compute.zones)) or 1
        hourly = min(self.price(place) or 0 for place in places) * self._size * racers
        if cap < (least := hourly * (self._reserve + self._shortest + 1) / 3600):
            raise InputError(
                f"compute.max_cost_usd is {cap:g}, and starting this run's VMs could cost more. "
                f"Raise it to {math.ceil(least * 100) / 100:.2f} or more, or lower compute.size."
            )

    def price(self, place: Place) -> float | None:
        """For one VM and one hour. Local workers share their machine's price."""
        price = self._rate(place).value
        return price / self._size if price and self._is_local else price

    def seconds_for(self, place: Place, vms: int, attempts: Sequence[Attempt]) -> float:
        """For how long that many more VMs may run. 0 if it is too short to ask for."""
        cap, price = self._compute.max_cost_usd, self.price(place)
        if cap is None or not price:
            return math.inf
        seconds = (cap - self.committed(attempts)) * 3600 / (price * vms) - self._reserve
        return seconds if seconds >= self._shortest else 0

    def committed(self, attempts: Sequence[Attempt]) -> float:
        """The most that these attempts have cost and can still cost."""
        prices = [attempt.usd_per_hour or self.price(place_of(attempt)) or 0 for attempt in attempts]
        return sum(price * self._vm_seconds(attempt) for price, attempt in zip(prices, attempts, strict=True)) / 3600

    def _vm_seconds(self, attempt: Attempt) -> float:
        def until(end: float) -> float:
            return min(end, attempt.group.deadline) - attempt.started + self._reserve

        whole = until(attempt.gone or math.inf)
        if not attempt.given_back:
            return (attempt.group.size - attempt.refused) * whole
        dismissed = attempt.group.size - attempt.claimed - attempt.refused
        return attempt.claimed * whole + dismissed * until(attempt.given_back)

    def _rate(self, place: Place) -> Rate:
        return usd_per_hour(self._experiment, *place) if self._experiment else list_price(self._compute, *place)
