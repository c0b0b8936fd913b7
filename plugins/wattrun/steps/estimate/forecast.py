"""Scale what has been measured to the whole job, for each place."""

import logging
from collections.abc import Sequence

from wattrun.errors import count, describe
from wattrun.spec.experiment import Experiment
from wattrun.steps.estimate.ceiling import Ceiling, bill, ceilings
from wattrun.steps.estimate.measured import Measurement, measurements
from wattrun.steps.planning.inputs import Inputs
from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.records.base import Value
from wattrun.store.records.plan import Trial

log = logging.getLogger(__name__)


class Expected(Value):
    seconds: float
    joules: float | None
    cost_usd: float | None
    basis: str


class Place(Value):
    machine_type: str
    zone: str
    usd_per_hour: float | None
    """Of one VM."""
    max_cost_usd: float | None
    expected: Expected | None
    """None unless every trial has been measured on this machine."""


class Estimate(Value):
    rows: int
    places: list[Place]


def estimate_run(parts: Sequence[tuple[Experiment, Inputs]]) -> Estimate:
    """An experiment has a part for each machine that it compares. They share their data and their store."""
    rows, known = sum(shard.rows for shard in parts[0][1].shards), _history(parts[0][0])
    places = [
        Place(
            machine_type=place.machine_type,
            zone=place.zone,
            usd_per_hour=place.price.value,
            max_cost_usd=place.max_cost_usd,
            expected=_expected(experiment, inputs.trials, rows, inputs.workers, place, known),
        )
        for experiment, inputs in parts
        for place in ceilings(experiment, inputs.workers)
    ]
    return Estimate(rows=rows, places=places)


def pilot_of(experiment: Experiment, rows: int) -> Experiment:
    """A sample of the same job on one worker, whose results are not judged and go nowhere but the store."""
    assert experiment.data
    data = experiment.data.model_copy(update={"limit": min(rows, experiment.data.limit or rows)})
    compute = experiment.compute.model_copy(update={"size": 1, "min_size": None})
    private = {name: Experiment.model_fields[name].default for name in ("evaluate", "choose", "output", "track")}
    # `compute` already is the machine that these trials name, and their size would undo the pilot's.
    compare = {
        name: {dotted: value for dotted, value in (settings or {}).items() if not dotted.startswith("compute.")}
        for name, settings in experiment.compare.items()
    }
    return experiment.model_copy(update={"data": data, "compute": compute, "compare": compare, **private})


def _history(experiment: Experiment) -> list[Measurement]:
    """Prices need no store, so one that cannot be read costs only the expected figures."""
    store = Store(Location(experiment.store))
    try:
        return measurements(store)
    except Exception as error:
        log.warning("Past runs in %s could not be read: %s", experiment.store, describe(error))
        return []


def _expected(
    experiment: Experiment, trials: list[Trial], rows: int, workers: int, place: Ceiling, known: list[Measurement]
) -> Expected | None:
    used = []
    for trial in trials:
        fitting = [one for one in known if one.is_of(trial, experiment, place.machine_type)]
        if not fitting:
            return None
        used.append(max(fitting, key=lambda one: one.has_data_of(experiment)))
    # Local workers share the cores that one alone had to itself, so more of them are no faster.
    machines = workers if experiment.compute.backend == "gce" else 1
    overhead = max((one.overhead for one in used), key=lambda usage: usage.seconds)
    seconds = overhead.seconds + rows * sum(one.per_row.seconds for one in used) / machines
    per_row = [one.per_row.joules for one in used if one.per_row.joules is not None]
    joules = None
    if overhead.joules is not None and len(per_row) == len(used):
        joules = overhead.joules * machines + rows * sum(per_row)
    cost = bill(experiment.compute, place.price, machines, seconds)
    basis = _basis(experiment, used, joules)
    if seconds > experiment.compute.max_run_time.total_seconds():
        basis += " The run would be stopped first, at compute.max_run_time."
    if cost and cost > (experiment.compute.max_cost_usd or cost):
        basis += " The run would be stopped first, at compute.max_cost_usd."
    return Expected(seconds=seconds, joules=joules, cost_usd=cost, basis=basis)


def _basis(experiment: Experiment, used: Sequence[Measurement], joules: float | None) -> str:
    runs = dict.fromkeys(f"{count(one.rows, 'row')} of {one.run}" for one in used)
    sentences = [f"Scaled from {', '.join(runs)}."]
    if not all(one.has_data_of(experiment) for one in used):
        sentences.append("That was other data, whose rows may be quicker or slower.")
    if joules is None:
        sentences.append("Its energy is unknown.")
    elif not all(one.is_from_sensors for one in used):
        sentences.append("Its joules were estimated, with no sensor.")
    return " ".join(sentences)
