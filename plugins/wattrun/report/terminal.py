"""A summary as a short table, for the terminal and the task log."""

import io
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from wattrun.errors import count
from wattrun.report import units
from wattrun.store.records.summary import Summary, TrialSummary, Winner

_COLOURS = {"success": "green", "partial": "yellow", "skipped": "yellow", "failed": "red"}
_WIDTH, _MARGIN = 80, 9
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=[^\W\d])")


def summary_view(summary: Summary, folder: str | None = None) -> Group:
    """`folder` is a shorter way to the run's folder, such as a link."""
    title = Text.assemble((f"{summary.experiment}: ", "bold"), (summary.status, _COLOURS[summary.status]))
    facts = (_lines(label, text) for label, text in [*_spending(summary), *_findings(summary, folder)])
    return Group(title, *([_trials(summary.trials)] if summary.trials else []), *facts)


def summary_text(summary: Summary) -> str:
    text = io.StringIO()
    Console(file=text, width=120).print(summary_view(summary), crop=False)
    return text.getvalue()


def _trials(trials: list[TrialSummary]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Trial", overflow="fold")
    for heading in ("Rows", "Rows/s", "J/1k rows", "Precision", *(["p50/95/99 ms"] * any(t.latency for t in trials))):
        table.add_column(heading, justify="right")
    for trial in trials:
        cells = [trial.name, *map(units.number, (trial.rows, trial.rows_per_second, trial.joules_per_1k_rows))]
        cells.append(trial.precision or units.UNKNOWN)
        if trial.latency:
            cells.append("/".join(units.number(trial.latency[f"p{level}_ms"]) for level in (50, 95, 99)))
        table.add_row(*map(Text, cells))
    return table


def _spending(summary: Summary) -> Iterator[tuple[str, str]]:
    """Each figure, and below it what it assumes."""
    energy, footprint = summary.energy, summary.footprint
    if energy.joules is None:
        yield "Energy", f"unknown. {energy.unknown_because}"
    else:
        parts = {"measured": energy.measured_joules, "estimated": energy.estimated_joules}
        yield (
            "Energy",
            " + ".join(f"{units.joules(joules)} {kind}" for kind, joules in parts.items() if joules) or "0 J",
        )
        yield "", ", ".join(f"{units.joules(joules)} {phase}" for phase, joules in energy.phases.items() if joules)
        yield from (("", source) for source in energy.sources)
    if footprint:
        cost = "Cost", summary.cost_usd, units.dollars, footprint.cost_basis
        for label, value, show, basis in cost, ("CO2e", summary.co2e_grams, units.grams, footprint.carbon_basis):
            yield label, basis.removeprefix(f"{label} is ") if value is None else f"{show(value)} estimated"
            yield from [("", basis)] * (value is not None)


def _findings(summary: Summary, folder: str | None) -> Iterator[tuple[str, str]]:
    root = (summary.summary_uri or "").removesuffix("summary.json")
    for prize, winner in summary.best.items():
        yield "Best", f"{prize.replace('_', ' ')}: {_verdict(winner)}"
    for trial in summary.trials:
        if trial.rejected_rows and trial.rejects_uri:
            yield "Rejects", f"{count(trial.rejected_rows, 'row')} in {trial.rejects_uri.removeprefix(root)}"
    yield from (("Warning", warning) for warning in summary.warnings)
    if root:
        outputs = [trial.output_uri.removeprefix(root) for trial in summary.trials if trial.rows]
        yield "Folder", folder or _nearby(root)
        yield "", ", ".join(["report.html", "summary.json", *(["trials/*/output"] if outputs[1:] else outputs)])


def _nearby(folder: str) -> str:
    """The path from the working folder or from home, where it lies in one of them."""
    for start, prefix in (Path.cwd(), ""), (Path.home(), "~/"):
        if Path(folder).is_relative_to(start):
            return f"{prefix}{Path(folder).relative_to(start)}"
    return folder.rstrip("/")


def _lines(label: str, text: str) -> Text:
    """Wraps neither between a number and its unit nor inside a path, which could then not be copied."""
    glued, room = _BEFORE_A_UNIT.sub("\xa0", text), _WIDTH - _MARGIN
    lines = [glued] if label == "Folder" else textwrap.wrap(glued, room, break_long_words=False, break_on_hyphens=False)
    body = f"\n{'':{_MARGIN}}".join(lines).replace("\xa0", " ")
    return Text.assemble(
        (f"{label:{_MARGIN}}", "bold"), (body, "" if label else "dim"), overflow="ignore", no_wrap=True
    )


def _verdict(winner: Winner) -> str:
    if winner.within_noise_of is None:
        return f"{winner.trial} (noise unknown: set repeats)"
    return winner.trial + (
        f" (within the noise of {'; '.join(winner.within_noise_of)})" if winner.within_noise_of else ""
    )
