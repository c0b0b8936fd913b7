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
    from pydantic_core import to_json

    from wattrun.report.history import stored_summaries
    from wattrun.report.rows import as_csv as csv_text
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
        sys.stdout.write(csv_text(summaries, trials))
    elif summaries:
        results.print(*(_trial_tables if trials else _run_tables)(summaries))
    else:
        messages.print("No runs yet. If the experiment has a store of its own, give its file or --store.")


def _run_tables(summaries: Sequence[Summary]) -> Iterator[Table]:
    """One for each experiment, which keeps a row within 80 columns."""
    from wattrun.report.rows import run_row

    for name in sorted({summary.experiment for summary in summaries}):
        table = _table(name, ["Started (UTC)", "Data of", "Status"], ["Rows/s", "J/1k rows", "Energy", "Cost"])
        for row in (run_row(summary) for summary in summaries if summary.experiment == name):
            rates = map(units.number, (row.rows_per_second, row.joules_per_1k_rows)) if row.trial else ["", ""]
            energy = "\n".join(filter(None, [units.joules(row.joules), row.basis]))
            figures = [*rates, energy, units.dollars(row.cost_usd)] if row.ran else []
            started = units.moment(row.started).removesuffix(" UTC")
            table.add_row(started, str(row.date or ""), row.status, *figures)
        yield table


def _trial_tables(summaries: Sequence[Summary]) -> Iterator[Table]:
    from wattrun.report.wording import basis, standing

    for summary in (summary for summary in summaries if summary.trials):
        title = f"{summary.experiment}, data of {summary.date}, {units.moment(summary.started)}, {summary.status}"
        metric = next((trial.quality.metric for trial in summary.trials if trial.quality), "")
        table = _table(title, ["Trial"], [metric, "Rows/s", "Per 1k rows", "", "Cost"])
        for trial in summary.trials:
            name = "\n".join(filter(None, [trial.name, standing(trial)]))
            rates = units.number(trial.rows_per_second), units.joules(trial.joules_per_1k_rows)
            quality = units.score(trial.quality.value) if trial.quality else ""
            table.add_row(name, quality, *rates, basis(trial.measured_share), units.dollars(trial.cost_usd))
        yield table


def _table(title: str, labels: list[str], figures: list[str]) -> Table:
    # Only the labels give way, since a figure cut short would read as another figure.
    columns = [Column(label, overflow="fold") for label in labels]
    columns += [Column(figure, justify="right", no_wrap=True) for figure in figures]
    return Table(*columns, title=f"\n{title}", title_justify="left", title_style="bold", box=None, pad_edge=False)
