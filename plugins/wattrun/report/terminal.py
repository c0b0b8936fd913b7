"""A summary as a short table, for the terminal and the task log."""

import io

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from wattrun.errors import count
from wattrun.report import units
from wattrun.store.records.summary import Summary, TrialSummary, Winner

_COLOURS = {"success": "green", "partial": "yellow", "skipped": "yellow", "failed": "red"}


def summary_view(summary: Summary) -> Group:
    title = Text.assemble((f"{summary.experiment}: ", "bold"), (summary.status, _COLOURS[summary.status]))
    facts = Table.grid(padding=(0, 2))
    for label, text in _facts(summary):
        facts.add_row(Text(label, "dim"), Text(text))
    places = [("Output", trial.output_uri) for trial in summary.trials if len(summary.trials) == 1 and trial.rows]
    places += [("Summary", summary.summary_uri or "not stored"), ("Report", summary.report_uri or "not stored")]
    # Paths stay on one line, so that they can be clicked and copied.
    paths = [Text.assemble((f"{label:<9}", "dim"), uri, overflow="ignore", no_wrap=True) for label, uri in places]
    return Group(title, *([_trials(summary.trials)] if summary.trials else []), facts, *paths)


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


def _facts(summary: Summary) -> list[tuple[str, str]]:
    energy, footprint = summary.energy, summary.footprint
    if energy.joules is None:
        facts = [("Energy", f"unknown. {energy.unknown_because}")]
    else:
        parts = {"measured": energy.measured_joules, "estimated": energy.estimated_joules}
        kinds = [f"{units.joules(joules)} {kind}" for kind, joules in parts.items() if joules]
        phases = ", ".join(f"{phase} {units.joules(joules)}" for phase, joules in energy.phases.items() if joules)
        facts = [("Energy", f"{' + '.join(kinds) or units.joules(0)} ({phases})")]
    if footprint:
        cost = footprint.cost_basis if summary.cost_usd is None else units.dollars(summary.cost_usd)
        carbon = footprint.carbon_basis if summary.co2e_grams is None else units.grams(summary.co2e_grams)
        facts += [(label, text.removeprefix(f"{label} is ")) for label, text in (("Cost", cost), ("CO2e", carbon))]
    facts += [("Best", f"{prize.replace('_', ' ')}: {_verdict(winner)}") for prize, winner in summary.best.items()]
    for trial in summary.trials:
        if trial.rejected_rows:
            facts.append(("Rejects", f"{count(trial.rejected_rows, 'row')} in {trial.rejects_uri}"))
    return facts + [("Warning", warning) for warning in summary.warnings]


def _verdict(winner: Winner) -> str:
    if winner.within_noise_of is None:
        return f"{winner.trial} (noise unknown: set repeats)"
    return winner.trial + (
        f" (within the noise of {'; '.join(winner.within_noise_of)})" if winner.within_noise_of else ""
    )
