"""One run as a page that needs no network and runs no script."""

from collections.abc import Sequence

from wattrun.report.charts.power import power_charts
from wattrun.report.charts.trials import energy_against_speed, quality_charts
from wattrun.report.pages import render_page
from wattrun.report.rows import run_row
from wattrun.report.wording import leading_trial
from wattrun.store.records.summary import Summary
from wattrun.store.records.timeline import VmTimeline


def render_report(summary: Summary, timelines: Sequence[VmTimeline]) -> str:
    return render_page(
        "report.html",
        summary=summary,
        run=run_row(summary),
        leader=leading_trial(summary),
        power=power_charts(timelines),
        shaded=dict.fromkeys(span.phase for timeline in timelines for span in timeline.phases),
        quality_charts=quality_charts(summary),
        scatter=energy_against_speed(summary),
    )
