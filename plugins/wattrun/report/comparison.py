"""Two runs side by side."""

from dataclasses import dataclass

from wattrun.report import units
from wattrun.report.pages import flat_settings
from wattrun.report.rows import run_row
from wattrun.report.trends import TRENDS, Figure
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
    rows, differences = (run_row(before), run_row(after)), []
    for figure in FIGURES:
        old, new = (getattr(row, figure.field) for row in rows)
        change = f"{new / old - 1:+,.1%}" if old and new is not None and new != old else ""
        differences.append(Difference(figure.title, figure.show(old), figure.show(new), change))
    return differences


def compare_settings(before: Summary, after: Summary) -> list[Difference]:
    """Only the settings that differ."""
    old, new = flat_settings(before.settings), flat_settings(after.settings)
    differences = (Difference(name, old.get(name, "not set"), new.get(name, "not set")) for name in old | new)
    return [difference for difference in differences if difference.before != difference.after]
