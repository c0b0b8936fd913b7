import re

import pytest

from tests.support.pages import Page
from tests.support.summaries import MARKUP, power_log, summary, sweep, timeline, trial
from wattrun.report.charts.chart import Axis, Chart
from wattrun.report.charts.power import thinned
from wattrun.report.charts.trials import frontier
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
    assert "us-central1-a g2-standard-4 failed QUOTA_EXCEEDED Limit 2. 9 s" in text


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
    assert len(page.find("g", "numbered leader")) == len(page.find("g", "numbered trial")) == 1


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
    assert len(Page(html).find("svg", "chart")) == 100
    assert len(html) < 400_000


@pytest.mark.parametrize("watts", [[], [None], [0.0], [5.0], [None, None], [1e-9, 1e9]])
def test_sparse_or_extreme_samples_still_draw(watts):
    fields = {"times": [100.0 + at for at in range(len(watts))], "measured_watts": watts, "estimated_watts": watts}
    assert len(report([timeline().model_copy(update=fields | {"phases": []})]).find("svg", "chart")) == bool(watts)


def test_thinning_averages_neighbours_and_keeps_gaps():
    assert thinned([0, 2, 4, 6, 8, 10], [10, 20, None, None, None, 40], 3) == [(1, 15), (5, None), (9, 40)]


def test_lines_break_at_gaps_and_bands_lie_under_their_times():
    line, spans = [(0, 0), (50, 5), (100, None), (200, 10)], [(100, 150), (50, 100)]
    chart = Chart("test", Axis(0, 200, {}), Axis(0, 10, {}), 200, {"measured": line}, {"idle": spans})
    assert chart.line_path("measured") == "M0 100h0L25 50M100 0h0"
    assert chart.band_path("idle") == "M25.0 0H75.0V100H25.0Z"


@pytest.mark.parametrize(
    ("values", "ticks"),
    [([0, 68], ["0", "20", "40", "60"]), ([0.891, 0.929], ["0.88", "0.9", "0.92"]), ([0], ["0", "0.5", "1"])],
)
def test_an_axis_has_round_ticks_and_covers_its_values(values, ticks):
    axis = Axis.over(values)
    assert list(axis.ticks.values()) == ticks
    assert all(0 <= axis.share(value) < 1 for value in values)


def test_a_choice_opens_the_report_and_its_trial_leads():
    text = Page(render_report(sweep(["fp32", "int8", "short", "shortest"], best={}), [])).text
    assert "took 3 min 20 s Use int8: accuracy 0.911, no real difference. Energy" in text
    assert "accuracy 0.911 0.891 to 0.929, trial 2" in text
    assert "shortest out of tolerance, not eligible" in text
    assert "0.911 0.891 to 0.929 99.8% same max error 0.0123 3 outliers 200,000 12,345 truncated" in text
    assert "What was used pooling mean max_length 64 libraries.onnxruntime 1.32" in text
    assert "not compared" not in text


def test_a_best_trial_without_a_choice_comes_with_a_warning():
    assert "Quality was not compared" in Page(render_report(sweep(["a", "b"], choice=None), [])).text


def test_unknown_truncation_and_reused_rows_are_told_apart_from_computed_rows():
    assert (
        "200,000 50 more reused truncation unknown" in report(trials=[trial(truncated_rows=None, reused_rows=50)]).text
    )


def test_quality_is_plotted_against_energy_and_cost_with_its_intervals():
    page = Page(render_report(sweep(list("abcde")), []))
    titles = [svg["aria-label"] for svg in page.find("svg", "chart")]
    assert titles == ["accuracy against energy", "accuracy against cost", "Energy against speed"]
    # Each of 5 trials has two ends of quality in two charts, and two of energy in two charts.
    assert len(page.find("line", "whisker")) == 5 * (4 + 4)


@pytest.mark.parametrize(("better", "steps"), [(1, [(1, 5), (3, 5), (3, 9)]), (-1, [(1, 2), (2, 2), (2, 1)])])
def test_the_frontier_passes_only_trials_that_nothing_beats(better, steps):
    assert frontier([(4, 9), (1, 2), (3, 9), (1, 5), (2, 1)], better) == steps


def test_what_earlier_tries_spent_stays_spent():
    tries = [
        {"status": "failed", "started": summary().started, "summary_uri": None, "cost_usd": None, "co2e_grams": None}
        | figures
        for figures in ({"joules": 3000, "cost_usd": 1}, {"joules": None})
    ]
    assert (
        "With the earlier try of this run: energy 15 kJ, cost $1.04, CO2e unknown." in report(earlier_tries=tries).text
    )
