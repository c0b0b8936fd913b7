"""Quality and the choice, through whole runs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

import wattrun
from tests.support.experiments import text_experiment
from tests.support.scoring import doubling, scaling_model, write_numbers
from wattrun.errors import InputError

PICKY = "def postprocess(outputs):\n    assert outputs['y'].max() < {}\n    return dict(y=outputs['y'][:, 0])\n"


def two_models(folder, **settings):
    write_numbers(folder / "in/a.parquet", range(200))
    compare = {"off": {"model.uri": scaling_model(folder / "off", 2.5)}, "right": {}}
    return doubling(folder, compare=compare, **settings)


def test_labels_choose_between_models_and_the_choice_is_published(tmp_path):
    settings = two_models(tmp_path, evaluate={"label": "gold", "metric": "rmse"}, output=str(tmp_path / "out"))
    result = wattrun.run(settings)
    off, right = result.summary.trials
    assert off.quality.value == pytest.approx(root_mean_squared_error(2 * np.arange(200), 2.5 * np.arange(200)))
    assert (right.quality.value, off.eligible, right.eligible) == (0, False, True)
    assert {result.summary.choice.trial, *(winner.trial for winner in result.summary.best.values())} == {"right"}
    assert result.output("off")["y"].tolist() == [2.5 * n for n in range(200)]
    assert pd.read_parquet(tmp_path / "out")["y"].tolist() == result.output()["expected"].tolist()


def test_different_models_without_labels_give_no_choice(tmp_path):
    result = wattrun.run(two_models(tmp_path))
    assert (result.summary.choice, result.summary.trials[0].eligible) == (None, None)
    assert "quality was not compared" in " ".join(repr(result).lower().split())
    with pytest.raises(InputError, match="No trial was chosen"):
        result.output()


def test_without_labels_a_trial_that_disagrees_with_the_baseline_is_never_best(tmp_path):
    result = wattrun.run(text_experiment(tmp_path, rows=60, sweep={"max_length": [4, 40]}))
    short, whole = (np.stack(result.output(f"max_length={n}")["embedding"]) for n in (4, 40))
    agreement = result.summary.trials[0].agreement
    assert (agreement.baseline, agreement.rows) == ("max_length=40", 60)
    assert agreement.mean_error == pytest.approx(1 - (short * whole).sum(axis=1).mean(), abs=1e-6)
    assert {result.summary.choice.trial, result.summary.best["least_energy"].trial} == {"max_length=40"}


def test_a_trial_gains_nothing_by_rejecting_the_hard_rows(tmp_path):
    (tmp_path / "picky.py").write_text(PICKY.format(300))
    (tmp_path / "worst.py").write_text(
        "higher_is_better = False\ndef metric(expected, answers):\n    return abs(expected - answers).max()\n"
    )
    write_numbers(tmp_path / "in/a.parquet", range(200))
    compare = {"picky": {"processor": str(tmp_path / "picky.py")}, "plain": {}}
    evaluate = {"label": "id", "metric": str(tmp_path / "worst.py")}
    summary = wattrun.run(doubling(tmp_path, compare=compare, evaluate=evaluate), max_rejected_rows=50).summary
    found = [(trial.quality.value, trial.quality.rows, trial.eligible) for trial in summary.trials]
    assert found == [(149, 150, True), (199, 200, True)]


def test_a_trial_that_fails_is_marked_and_the_others_go_on(tmp_path):
    (tmp_path / "picky.py").write_text(PICKY.format(3998))
    write_numbers(tmp_path / "in/a.parquet", range(2000))
    compare = {"picky": {"processor": str(tmp_path / "picky.py")}, "plain": {}}
    settings = doubling(tmp_path, compare=compare, evaluate={"label": "gold", "metric": "mae"})
    summary = wattrun.run(settings).summary
    assert [trial.status for trial in summary.trials] == ["failed", "ok"]
    assert (summary.status, summary.choice.trial) == ("partial", "plain")


def test_when_no_trial_qualifies_nothing_is_published(tmp_path):
    grading = {"evaluate": {"label": "gold", "metric": "mae"}, "choose": {"require": {"mae": "< 0"}}}
    with pytest.raises(wattrun.RunFailedError, match=r"Nothing was published\. No trial qualifies"):
        wattrun.run(two_models(tmp_path, **grading, output=str(tmp_path / "out")))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"evaluate": {"label": "gold"}}, r"Choose another evaluate\.metric"),
        ({"evaluate": {"label": "glod", "metric": "mae"}}, "Did you mean gold"),
        ({"evaluate": {"label": "gold", "metric": "accuracy"}}, "accuracy fits none of y"),
        ({"evaluate": {"label": "gold", "metric": "ndcg@5"}}, r"evaluate\.group"),
        ({"choose": {"require": {"accuracy": "> 0.5"}}}, "set evaluate"),
        ({"choose": {"require": {"p99_ms": "< 50"}}}, "request_rate"),
        ({"output": "out"}, "different models need evaluate"),
        ({"output": "in/out"}, r"lies within data\.uri"),
    ],
)
def test_what_cannot_be_judged_is_refused_before_any_worker(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        wattrun.run(two_models(tmp_path, **settings))
    assert not (tmp_path / "store/_machines").exists()
