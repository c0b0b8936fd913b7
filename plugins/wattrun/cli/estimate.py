"""`wattrun estimate`: the price of a run, before it is paid for."""

import datetime as dt
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column, Table

from wattrun.cli.check import inputs_of
from wattrun.cli.console import messages, results
from wattrun.cli.options import Day, File, Sets, date_from, experiment_from
from wattrun.cli.run import run_in_terminal
from wattrun.errors import InputError, WattrunError, count

if TYPE_CHECKING:
    from wattrun.spec.experiment import Experiment
    from wattrun.steps.estimate.forecast import Estimate

Pilot = Annotated[
    int | None, typer.Option(min=1, metavar="ROWS", help="First measure this many rows on one worker, which is billed.")
]


def estimate(
    file: File,
    pilot: Pilot = None,
    sets: Sets = None,
    date: Day = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the estimate as JSON.")] = False,
) -> None:
    """Price an experiment in each place where it may run. Creates nothing without --pilot."""
    experiment, day = experiment_from(file, sets), date_from(date)
    if experiment.logs:
        raise InputError(f"{file} summarises past logs, which takes no workers. There is nothing to price.")

    from wattrun.spec.sweep import by_machine
    from wattrun.steps.estimate.ceiling import worst_case
    from wattrun.steps.estimate.forecast import estimate_run, pilot_of

    if pilot:
        for part in by_machine(experiment):
            _measure(pilot_of(part, pilot), day)
    parts = [(part, inputs_of(part, day)) for part in by_machine(experiment)]
    found = estimate_run(parts)
    if as_json:
        print(found.model_dump_json(indent=2))
        return
    results.print(f"{experiment.name}: {count(found.rows, 'row')}", soft_wrap=True)
    results.print(_table(found))
    notes = [worst_case(experiment, max(inputs.workers for _, inputs in parts))]
    for note in dict.fromkeys(notes + [place.expected.basis for place in found.places if place.expected]):
        if note:
            results.print(note, soft_wrap=True)
    if unmeasured := dict.fromkeys(place.machine_type for place in found.places if not place.expected):
        where = " or ".join(unmeasured).replace("local", "this machine")
        messages.print(f"These settings have not been measured on {where}. --pilot ROWS measures them.")


def _measure(pilot: Experiment, day: dt.date) -> None:
    from wattrun.steps.naming import new_run_id

    summary = run_in_terminal(pilot, new_run_id().replace("cli", "pilot", 1), day)
    if summary.status == "failed":
        raise WattrunError(f"The pilot failed. {summary.error}")


def _table(found: Estimate) -> Table:
    from wattrun.report import units

    figures = ["An hour", "At most"]
    if is_measured := any(place.expected for place in found.places):
        figures += ["Cost", "Time", "Energy"]
    places = [Column(name, overflow="fold") for name in ("Machine", "Zone")]
    table = Table(*places, *(Column(name, justify="right") for name in figures), box=None, pad_edge=False)
    for place in found.places:
        cells = [place.machine_type, place.zone, units.dollars(place.usd_per_hour), units.dollars(place.max_cost_usd)]
        if likely := place.expected:
            cells += [units.dollars(likely.cost_usd), units.seconds(likely.seconds), units.joules(likely.joules)]
        elif is_measured:
            cells += [units.UNKNOWN] * 3
        table.add_row(*cells)
    return table
