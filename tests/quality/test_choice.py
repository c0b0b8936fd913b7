import pytest

from wattrun.quality.choice import best_trials, is_good_enough, make_choice
from wattrun.spec.sections.quality import ChooseSpec
from wattrun.store.records.summary import Quality, Spread, TrialSummary

REST = dict.fromkeys(["provider", "precision", "worst_error", "coverage", "rejects_uri", "rows_per_second"])


def trial(name, accuracy, joules, **more):
    figures = {"rows": 1000, "joules": joules, "joules_per_1k_rows": joules, "seconds": 1000 / joules, "cost_usd": None}
    quality = Quality(metric="accuracy", value=accuracy, low=0, high=1, rows=1000)
    fixed = {"params": {}, "rejected_rows": 0, "truncated_rows": 0, "measured_share": 1, "repeats": 1, "output_uri": ""}
    return TrialSummary(name=name, quality=quality, **REST | figures | fixed | more)


TRIALS = [trial("fp32", 0.911, 100), trial("int8", 0.909, 54), trial("short", 0.7, 10)]


def choose(trials=TRIALS, worse=("short",), **settings):
    spec = ChooseSpec(**settings)
    choice = make_choice(spec, [one.but(eligible=is_good_enough(spec, one, worse)) for one in trials], worse)
    return choice.trial, choice.reason


def test_the_least_energy_among_those_that_are_no_worse_is_chosen():
    assert choose() == (
        "int8",
        "Use int8: accuracy 0.909 against 0.911 for fp32, no real difference, for 46% less energy.",
    )


def test_a_cheaper_trial_that_is_worse_is_named_and_passed_over():
    name, reason = choose(worse=["int8", "short"])
    assert name == "fp32"
    assert "short takes less energy but has accuracy 0.700 against 0.911 for fp32, measurably worse" in reason


def test_a_limit_on_quality_takes_the_place_of_the_test():
    name, reason = choose(require={"accuracy": ">= 0.6"})
    assert (name, "measurably worse but within choose.require, for 90% less energy" in reason) == ("short", True)


def test_a_limit_on_speed_alone_does_not_let_a_worse_trial_in():
    assert choose(require={"seconds": "< 1000"})[0] == "int8"


def test_when_no_trial_qualifies_it_says_so():
    reason = "No trial qualifies: accuracy > 0.95 is required, and fp32, whose answers are best, has accuracy 0.911."
    assert choose(require={"accuracy": "> 0.95"}) == (None, reason)


@pytest.mark.parametrize(("least", "name"), [("time", "fp32"), ("cost", None)])
def test_the_choice_follows_the_figure_asked_for_and_never_an_unknown_one(least, name):
    assert choose(least=least)[0] == name


def test_a_saving_within_the_noise_is_not_claimed():
    noisy = [one.but(spread={"joules_per_1k_rows": Spread(low=50, high=110)}) for one in TRIALS[:2]]
    assert choose(noisy)[1].endswith("for the same energy within the noise.")
    assert best_trials(noisy)["least_energy"].within_noise_of == ["fp32"]
