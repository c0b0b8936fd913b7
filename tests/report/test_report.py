import re

import pytest

from tests.support.pages import Page
from tests.support.summaries import MARKUP, power_log, summary, timeline, trial
from wattrun.report.charts import Axis, Bands, Line, chart
from wattrun.report.power import thinned
from wattrun.report.render import render_report


def report(timelines=(), **changes):
    return Page(render_report(summary(**changes), timelines))


def test_headline_tells_measured_from_estimated():
    text = report().text
    assert "Energy 12 kJ 9 kJ measured 3 kJ estimated" in text
    assert "Per 1,000 rows 45 J inference only, 75% measured" in text
    assert "Cost $0.0393 estimated" in text


def test_unknown_figures_give_their_reason_and_never_read_as_zero():
    text = report(
        energy={"unknown_because": "No sensor was found."},
        trials=[trial(joules=None, joules_per_1k_rows=None, measured_share=None, coverage=None, cost_usd=None)],
        cost_usd=None,
        co2e_grams=None,
    ).text
    assert "Energy unknown No sensor was found." in text
    assert not re.search(r"\b0 [Jg]\b|\$0", text)


def test_phases_show_their_share_of_the_energy():
    assert "work that reached the output 9 kJ 75%" in report().text


def test_failed_run_leads_with_the_cause_and_lists_the_zones():
    attempt = {"zone": "us-central1-a", "machine_type": "g2-standard-4", "outcome": "failed", "seconds": 9}
    attempts = [attempt | {"code": "QUOTA_EXCEEDED", "message": "Limit 2."}]
    text = report(status="failed", error="No capacity.", attempts=attempts, trials=[]).text
    assert text.index("Why it failed No capacity.") < text.index("Energy")
    assert "us-central1-a g2-standard-4 failed 9 s QUOTA_EXCEEDED Limit 2." in text


@pytest.mark.parametrize(("status", "title"), [("skipped", "Why it was skipped"), ("failed", "Why it failed")])
def test_run_that_ended_in_plan_gives_its_reason_and_no_figures(status, title):
    text = report(status=status, error="No data for 2026-12-01.", trials=[], energy={}, footprint=None).text
    assert f"{title} No data for 2026-12-01." in text
    assert "unknown" not in text


def test_past_logs_are_listed_by_channel():
    text = report(trials=[], logs=[power_log("a.csv", "gpu", warnings=["A gap."]), power_log("b.csv")]).text
    assert "a.csv nvidia-smi A gap. gpu 7.2 kJ 2 min 0 s 60 W 71.5 W b.csv" in text


def test_rejected_rows_point_to_their_reasons():
    text = report(status="partial", trials=[trial(rejected_rows=3, rejects_uri="/store/rejects")]).text
    assert "Rows rejected in default: 3. The reasons are in /store/rejects" in text


def test_sweep_headlines_the_trial_with_least_energy_and_says_what_is_noise():
    spread = {"joules_per_1k_rows": {"low": 29, "high": 47}}
    page = report(
        trials=[trial("batch 8"), trial("batch 64", joules_per_1k_rows=30, repeats=3, spread=spread)],
        best={
            "least_energy": {"trial": "batch 64", "within_noise_of": ["batch 8"]},
            "fastest": {"trial": "batch 8", "within_noise_of": None},
        },
    )
    assert "Per 1,000 rows 30 J inference only, 75% measured, trial 2" in page.text
    assert "Least energy batch 64 · within the noise of 1 Fastest" in page.text
    assert "Fastest batch 8 · measured once, so the noise is unknown" in page.text
    assert "30 J 29 J to 47 J" in page.text
    assert len(page.find("circle")) == 2


def test_markup_in_any_text_stays_text():
    attempt = dict.fromkeys(["zone", "machine_type", "outcome", "code", "message"], MARKUP) | {"seconds": 1}
    vm = timeline(MARKUP)
    page = report(
        [vm.model_copy(update={"phases": [vm.phases[0].model_copy(update={"phase": MARKUP})]})],
        **dict.fromkeys(["experiment", "run_id", "error", "summary_uri"], MARKUP),
        settings={MARKUP: [MARKUP]},
        trials=[trial(MARKUP, provider=MARKUP, output_uri=MARKUP, latency={MARKUP: 1}), trial()],
        attempts=[attempt],
        logs=[power_log(MARKUP, MARKUP, warnings=[MARKUP])],
        warnings=[MARKUP],
    )
    assert f"Run id {MARKUP}" in page.text
    assert not page.find("img")
    assert not any("onerror" in attrs for _, attrs in page.elements)


def test_report_loads_nothing_and_runs_nothing():
    html = render_report(summary(), [timeline()])
    assert not re.search(r"<script|<link|\bsrc=|url\(|@import|https?:|href=\"[^#]", html)
    assert len(html) < 25_000


def test_each_of_a_hundred_vms_gets_a_chart_in_a_small_page():
    html = render_report(summary(), [timeline(f"vm-{index}", samples=400) for index in range(100)])
    assert len(Page(html).find("svg")) == 100
    assert len(html) < 400_000


@pytest.mark.parametrize("watts", [[], [None], [0.0], [5.0], [None, None], [1e-9, 1e9]])
def test_sparse_or_extreme_samples_still_draw(watts):
    fields = {"times": [100.0 + at for at in range(len(watts))], "measured_watts": watts, "estimated_watts": watts}
    assert len(report([timeline().model_copy(update=fields | {"phases": []})]).find("svg")) == bool(watts)


def test_thinning_averages_neighbours_and_keeps_gaps():
    assert thinned([0, 2, 4, 6, 8, 10], [10, 20, None, None, None, 40], 3) == [(1, 15), (5, None), (9, 40)]


def test_lines_break_at_gaps_and_bands_lie_under_their_times():
    marks = [Bands("idle", [(50, 75), (25, 50)]), Line("measured", [(0, 0), (25, 50), (50, None), (100, 100)])]
    page = Page(chart("test", marks, Axis(100), Axis(100), 400, 200))
    line, band = page.find("path", "line measured")[0]["d"], page.find("path", "band idle")[0]["d"]
    (_, bottom), (quarter, middle), (right, top) = (map(float, p) for p in re.findall(r"[ML]([\d.]+) ([-\d.]+)", line))
    assert (line.count("M"), top) == (2, 0)
    assert (quarter, middle) == pytest.approx((right / 4, bottom / 2), abs=0.1)
    assert [float(x) for x in re.findall(r"[MH]([\d.]+)", band)] == pytest.approx(
        [quarter, 3 * quarter, quarter], abs=0.2
    )
