"""`wattrun history`: the runs that a store has kept."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Column, Table

from wattrun.cli.console import messages, results
from wattrun.errors import InputError
from wattrun.report import units

if TYPE_CHECKING:
    from wattrun.store.records.summary import Summary


def history(
    experiment: Annotated[
        str | None, typer.Argument(metavar="[EXPERIMENT]", help="Its name or its file. Absent: every experiment.")
    ] = None,
    store: Annotated[
        str | None, typer.Option(help="A folder or gs:// address. Absent: the file's store, or the default store.")
    ] = None,
    trials: Annotated[bool, typer.Option("--trials", help="A row for each trial, in place of each run.")] = False,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N runs.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """List past runs with their energy and cost, oldest first."""
    from pydantic_core import to_json, to_jsonable_python

    from wattrun.report.csv_export import to_csv
    from wattrun.report.history import stored_summaries
    from wattrun.report.rows import records
    from wattrun.spec.load import load_experiment

    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")
    if experiment and Path(experiment).suffix.lower() in (".yaml", ".yml"):
        loaded = load_experiment(experiment)
        experiment, store = loaded.name, store or loaded.store
    summaries = stored_summaries(experiment, store)[-(last or 0) :]
    if as_json:
        print(to_json({"trials" if trials else "runs": records(summaries, trials)}, indent=2).decode())
    elif as_csv:
        sys.stdout.write(to_csv(to_jsonable_python(records(summaries, trials))))
    elif summaries:
        results.print(*(_trial_tables if trials else _run_tables)(summaries))
    else:
        messages.print("No runs yet. If the experiment has a store of its own, give its file or --store.")


def _run_tables(summaries: Sequence[Summary]) -> Iterator[Table]:
    """One for each experiment, which keeps a row within 80 columns."""
    from wattrun.report.rows import run_row

    for name in sorted({summary.experiment for summary in summaries}):
        table = _table(name, ["Started (UTC)", "Status"], ["Rows/s", "Per 1k rows", "Energy", "", "Cost"])
        for row in (run_row(summary) for summary in summaries if summary.experiment == name):
            rates = [units.number(row.rows_per_second), units.joules(row.joules_per_1k_rows)] if row.trial else ["", ""]
            figures = [*rates, units.joules(row.joules), row.basis, units.dollars(row.cost_usd)]
            started = units.moment(row.started).removesuffix(" UTC")
            table.add_row(started, row.status, *([] if row.status == "skipped" else figures))
        yield table


def _trial_tables(summaries: Sequence[Summary]) -> Iterator[Table]:
    from wattrun.report.trials import basis

    for summary in (summary for summary in summaries if summary.trials):
        title = f"{summary.experiment}, {units.moment(summary.started)}, {summary.status}"
        table = _table(title, ["Trial"], ["Rows/s", "Per 1k rows", "", "Cost"])
        for trial in summary.trials:
            rates = units.number(trial.rows_per_second), units.joules(trial.joules_per_1k_rows)
            table.add_row(trial.name, *rates, basis(trial.measured_share), units.dollars(trial.cost_usd))
        yield table


def _table(title: str, labels: list[str], figures: list[str]) -> Table:
    # Folding, since a figure cut short would read as another figure.
    columns = [Column(label, overflow="fold") for label in labels]
    columns += [Column(figure, overflow="fold", justify="right") for figure in figures]
    return Table(*columns, title=f"\n{title}", title_justify="left", title_style="bold", box=None, pad_edge=False)
