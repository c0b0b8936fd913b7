"""`wattrun check`: find what would stop a run, and create nothing."""

import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer
from rich.table import Table
from rich.text import Text

from wattrun.cli.console import results
from wattrun.cli.options import Day, File, Sets, date_from, experiment_from
from wattrun.errors import describe

if TYPE_CHECKING:
    import datetime as dt

    from wattrun.spec.experiment import Experiment
    from wattrun.steps.planning.inputs import Inputs

_STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


def check(file: File, sets: Sets = None, date: Day = None) -> None:
    """Check an experiment's settings, model, data and cloud access. Creates nothing."""
    findings = dict.fromkeys(_findings(experiment_from(file, sets), date_from(date)))
    table = Table.grid(padding=(0, 2))
    for level, subject, message in findings:
        table.add_row(Text(level, _STYLES[level]), Text(subject), Text(message, overflow="fold"))
    results.print(table)
    if any(level == "error" for level, _, _ in findings):
        raise typer.Exit(2)


def inputs_of(experiment: Experiment, date: dt.date) -> Inputs:
    """What a run would read. The copies that a run keeps in the store are thrown away."""
    from wattrun.steps.planning.inputs import gather_inputs
    from wattrun.store.layout import Store
    from wattrun.store.location import Location

    with tempfile.TemporaryDirectory(prefix="wattrun-") as scratch:
        return gather_inputs(experiment, date, Store(Location(scratch)))


def _findings(experiment: Experiment, date: dt.date) -> Iterator[tuple[str, str, str]]:
    from wattrun.compute.gce.checks import check_cloud
    from wattrun.spec.sweep import by_machine
    from wattrun.steps.estimate.ceiling import UNPRICED, worst_case
    from wattrun.steps.planning.inputs import NoDataError
    from wattrun.store.location import Location

    yield "ok", "settings", experiment.name
    parts, workers = by_machine(experiment), []
    for part in parts:
        workers.append(part.compute.size)
        try:
            inputs = inputs_of(part, date)
            workers[-1] = inputs.workers
            yield "ok", "input", inputs.describe()
            yield from (("warning", "input", warning) for warning in inputs.warnings)
        except NoDataError as error:
            yield "warning", "input", f"{error} Pass --date to check the model against one of them."
        except Exception as error:
            yield "error", "input", describe(error)
    try:
        Location(experiment.store).check_reachable()
        yield "ok", "store", experiment.store
    except Exception as error:
        yield "error", "store", describe(error)
    for part in parts if experiment.compute.backend == "gce" else []:
        yield from ((one.level, one.subject, one.message) for one in check_cloud(part.compute, part.store, None))
    if sentence := worst_case(experiment, max(workers)):
        yield "warning" if sentence.startswith(UNPRICED) else "ok", "cost", sentence
