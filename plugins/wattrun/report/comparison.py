"""Two runs side by side."""

from dataclasses import dataclass

from wattrun.report import units
from wattrun.report.charts.trends import TRENDS, Figure
from wattrun.report.rows import run_row
from wattrun.store.records.summary import Summary

FIGURES = [
    *TRENDS,
    Figure("measured_joules", "of which measured", units.joules),
    Figure("estimated_joules", "of which estimated", units.joules),
    Figure("cost_usd", "Cost, estimated", units.dollars),
    Figure("co2e_grams", "CO₂e, estimated", units.grams),
    Figure("rows", "Rows", units.number),
    Figure("seconds", "Time", units.seconds),
]


@dataclass(frozen=True)
class Difference:
    title: str
    before: str
    after: str
    change: str = ""


def compare_figures(before: Summary, after: Summary) -> list[Difference]:
    """A change is given only between two runs that both got through their data."""
    rows = run_row(before), run_row(after)
    differences = [Difference("Data of", *(str(row.date or units.UNKNOWN) for row in rows))]
    for figure in FIGURES:
        old, new = (getattr(row, figure.field) for row in rows)
        comparable = all(row.finished for row in rows) and old and new is not None
        change = f"{new / old - 1:+,.1%}" if comparable and new != old else ""
        shown = (figure.show(getattr(row, figure.field)) if row.ran else "did not run" for row in rows)
        differences.append(Difference(figure.title, next(shown), next(shown), change))
    return differences


def compare_settings(before: Summary, after: Summary) -> list[Difference]:
    """Only the settings that differ, and the date if that does."""
    old, new = (units.flat_settings({"date": run.date, **run.settings}) for run in (before, after))
    differences = (Difference(name, old.get(name, "not set"), new.get(name, "not set")) for name in old | new)
    return [difference for difference in differences if difference.before != difference.after]
