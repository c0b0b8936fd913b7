"""One run as a page that needs no network and runs no script."""

from collections.abc import Sequence

from wattrun.report.pages import render_page
from wattrun.report.power import power_charts
from wattrun.report.trials import energy_against_speed, leading_trial
from wattrun.store.records.summary import Summary
from wattrun.store.records.timeline import VmTimeline


def render_report(summary: Summary, timelines: Sequence[VmTimeline]) -> str:
    leader = leading_trial(summary)
    return render_page(
        "report.html",
        summary=summary,
        leader=leader,
        power=power_charts(timelines),
        shaded=dict.fromkeys(span.phase for timeline in timelines for span in timeline.phases),
        scatter=energy_against_speed(summary.trials, leader),
    )
