"""`wattrun run`: one experiment, without Airflow."""

import datetime as dt
import logging
import signal
from typing import TYPE_CHECKING, Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress

from wattrun.cli.console import messages, results
from wattrun.cli.options import Day, File, Sets, date_from, experiment_from

if TYPE_CHECKING:
    from wattrun.spec.experiment import Experiment
    from wattrun.store.records.summary import Summary


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "dim")


def run(
    file: File,
    sets: Sets = None,
    date: Day = None,
    run_id: Annotated[str | None, typer.Option(help="The id of a failed run, to resume it.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Run one experiment, without Airflow."""
    experiment, day = experiment_from(file, sets), date_from(date)

    from wattrun.report.terminal import summary_view
    from wattrun.steps.naming import new_run_id

    run_id = run_id or new_run_id()
    summary = run_in_terminal(experiment, run_id, day)
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        results.print(summary_view(summary), crop=False)
    if summary.error:
        messages.print(summary.error, style="red" if summary.status == "failed" else None)
    if summary.status == "failed":
        if any(trial.rows for trial in summary.trials):
            messages.print(f"To resume, repeat the command with --run-id {run_id}")
        raise typer.Exit(1)


def run_in_terminal(experiment: Experiment, run_id: str, day: dt.date) -> Summary:
    from wattrun.steps.experiment import run_experiment

    logging.getLogger("wattrun").addHandler(_AboveTheBar())
    logging.getLogger("wattrun").setLevel(logging.INFO)
    # A closed terminal or a plain `kill` gives the VMs back, just as Ctrl-C does.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as progress:
        bar = progress.add_task(experiment.name, total=None)
        return run_experiment(experiment, run_id, day, lambda n, of: progress.update(bar, completed=n, total=of))
