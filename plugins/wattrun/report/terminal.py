"""A summary in 80 columns, for the terminal and the task log."""

import io
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from wattrun.report import units, wording
from wattrun.store.records.summary import Summary, TrialSummary, Winner

_COLOURS = {"success": "green", "partial": "yellow", "skipped": "yellow", "failed": "red"}
_WIDTH, _MARGIN = 80, 9
_HASH = re.compile(r"\b([0-9a-f]{8})[0-9a-f]{24,}\b")


def summary_view(summary: Summary, folder: str | None = None) -> Group:
    """`folder` is a shorter way to the run's folder, such as a link."""
    opening = [Text(_wrapped(verdict, 0) + "\n", "bold")] if (verdict := wording.verdict(summary)) else []
    day = f", data of {summary.date}" if summary.date else ""
    title = Text.assemble((summary.experiment, "bold"), f"{day}: ", (summary.status, _COLOURS[summary.status]))
    facts = [*_findings(summary), *_spending(summary), *_places(summary, folder)]
    return Group(*opening, title, *([_trials(summary.trials)] if summary.trials else []), *(_fact(*f) for f in facts))


def summary_text(summary: Summary) -> str:
    text = io.StringIO()
    Console(file=text, width=_WIDTH).print(summary_view(summary), crop=False)
    return text.getvalue()


def _trials(trials: list[TrialSummary]) -> Table:
    columns: dict[str, Callable[[TrialSummary], str]] = {}
    for metric in {trial.quality.metric for trial in trials if trial.quality}:
        columns[metric] = lambda t: (
            f"{units.score(t.quality.value)}\n{wording.interval(t.quality)}" if t.quality else ""
        )
    if any(trial.agreement for trial in trials):
        columns["Agreement"] = lambda trial: "\n".join(wording.agreement(trial)[:2])
    columns["Rows/s"] = lambda trial: units.number(trial.rows_per_second)
    columns["J/1k rows"] = lambda trial: units.number(trial.joules_per_1k_rows)
    columns["Ran as"] = lambda trial: trial.precision or units.UNKNOWN
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Trial", overflow="fold")
    for heading in columns:
        table.add_column(Text(heading), justify="right", no_wrap=True, max_width=24)
    for trial in trials:
        name = Text.assemble(trial.name, (f"\n{standing}", "yellow") if (standing := wording.standing(trial)) else "")
        table.add_row(name, *(Text(cell(trial)) for cell in columns.values()))
    return table


def _findings(summary: Summary) -> Iterator[tuple[str, str]]:
    for prize, winner in summary.best.items():
        yield "Best", f"{prize.replace('_', ' ')}: {_against_the_noise(winner)}"
    rows = {t.name: ", ".join([f"{t.rows:,} computed", *wording.row_notes(t)]) for t in summary.trials}
    if len(set(rows.values())) > 1:
        yield from (("Rows", f"{name}: {text}") for name, text in rows.items())
    elif rows:
        yield "Rows", next(iter(rows.values())) + " in each trial" * (len(rows) > 1)
    for trial in summary.trials:
        of = f"{trial.name}: " if summary.trials[1:] else ""
        if trial.error:
            yield "Failed", of + trial.error
        if trial.latency:
            yield "Latency", of + ", ".join(f"p{n} {units.number(trial.latency[f'p{n}_ms'])} ms" for n in (50, 95, 99))
    # The nested ones, such as the libraries' versions, are left to the report.
    if used := [f"{name}={value}" for name, value in wording.resolved(summary)[0].items() if "." not in name]:
        yield "Used", _HASH.sub(r"\1", ", ".join(used))
    yield from (("Warning", warning) for warning in summary.warnings)


def _spending(summary: Summary) -> Iterator[tuple[str, str]]:
    """Each figure, and below it what it assumes."""
    energy, footprint = summary.energy, summary.footprint
    if energy.joules is None:
        yield "Energy", f"unknown. {energy.unknown_because or ''}"
    else:
        parts = {"measured": energy.measured_joules, "estimated": energy.estimated_joules}
        yield "Energy", " + ".join(f"{units.joules(part)} {kind}" for kind, part in parts.items() if part) or "0 J"
        yield "", ", ".join(f"{units.joules(joules)} {phase}" for phase, joules in energy.phases.items() if joules)
        yield from (("", source) for source in energy.sources)
    if footprint:
        cost = "Cost", summary.cost_usd, units.dollars, footprint.cost_basis
        for label, value, show, basis in cost, ("CO2e", summary.co2e_grams, units.grams, footprint.carbon_basis):
            yield label, basis.removeprefix(f"{label} is ") if value is None else f"{show(value)} estimated"
            yield from [("", basis)] * (value is not None)
    if in_all := wording.with_earlier_tries(summary):
        yield "In all", in_all


def _places(summary: Summary, folder: str | None) -> Iterator[tuple[str, str]]:
    if summary.published_uri:
        yield "Output", _nearby(summary.published_uri)
    if root := (summary.summary_uri or "").removesuffix("summary.json"):
        leader = wording.leading_trial(summary)
        inside = [leader.output_uri, leader.rejects_uri] if leader and leader.rows + leader.rejected_rows else []
        yield "Folder", folder or _nearby(root)
        yield "", ", ".join(["report.html", "summary.json", *(uri.removeprefix(root) for uri in inside if uri)])


def _against_the_noise(winner: Winner) -> str:
    if winner.within_noise_of is None:
        return f"{winner.trial} (noise unknown: set repeats)"
    close = "; ".join(winner.within_noise_of)
    return f"{winner.trial} (within the noise of {close})" if close else winner.trial


def _nearby(folder: str) -> str:
    """The path from the working folder or from home, where it lies in one of them."""
    for start, prefix in (Path.cwd(), ""), (Path.home(), "~/"):
        if Path(folder).is_relative_to(start):
            return f"{prefix}{Path(folder).relative_to(start)}"
    return folder.rstrip("/")


def _fact(label: str, text: str) -> Text:
    body = text if label in ("Folder", "Output") else _wrapped(text, _MARGIN)
    return Text.assemble(
        (f"{label:{_MARGIN}}", "bold"), (body, "" if label else "dim"), overflow="ignore", no_wrap=True
    )


def _wrapped(text: str, margin: int) -> str:
    """Breaks neither between a number and its unit nor inside a path, which could then not be copied."""
    lines = textwrap.wrap(units.unbroken(text), _WIDTH - margin, break_long_words=False, break_on_hyphens=False)
    return f"\n{' ' * margin}".join(lines).replace("\xa0", " ")
