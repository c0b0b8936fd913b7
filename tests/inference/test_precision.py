from pathlib import Path

import numpy as np
import pytest

from tests.support.models import (
    FLOAT,
    make_features,
    make_texts,
    node,
    random_weights,
    save_model,
    tabular_model,
    text_model,
    write_parquet,
    write_table,
    write_texts,
)
from wattrun.errors import InputError
from wattrun.inference.graphs.graph import Graph
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.precision import variants
from wattrun.inference.precision.choice import fastest
from wattrun.inference.precision.extremes import extreme_rows
from wattrun.inference.precision.int8 import int8_graphs
from wattrun.inference.precision.quantize import quantize_weights
from wattrun.inference.precision.runnable import Graphs
from wattrun.inference.providers import Provider


@pytest.fixture
def texts(job, tmp_path):
    model, data = text_model(tmp_path / "m"), write_texts(tmp_path / "t.parquet", 200)
    return lambda **settings: job(model, data, **settings)


def held_out_errors(exact, converted):
    one, other = (np.array(outcome.column("embedding")) for outcome in (exact, converted))
    errors = 1 - (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
    return errors[[row for row in range(200) if row % 50 % 4]]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_converted_model_reports_its_worst_error_on_rows_that_did_not_calibrate_it(texts, precision):
    exact, converted = texts().run(), texts(precision=precision).run()
    errors = held_out_errors(exact, converted)
    assert converted.results[0].precision == precision
    assert 0 < converted.tuning.worst_error == pytest.approx(errors.max(), rel=0.05)
    assert errors.max() < 0.005


def test_the_checked_rows_include_a_lone_text_of_one_token_wherever_it_lies(job, tmp_path):
    texts = [f"{text} {text} {text}" for text in make_texts(6000)]
    texts[5432] = lone = texts[0].split()[0]
    run = job(text_model(tmp_path / "m"), write_parquet(tmp_path / "t.parquet", {"text": texts}))
    works = extreme_rows(LoadedModel(run.workload, Provider(1)), run.shards)
    found = [work.chunk.values["text"][row].as_py() for work in works for row in work.rows]
    assert lone in found
    assert len(set(found)) == len(found) < 600


def test_int8_answers_do_not_depend_on_batch_mates_or_on_who_proposed_it(texts):
    alone, follower = texts(precision="int8", batch_size=1).run(), texts(precision="int8")
    with follower.engine() as engine:
        engine.adopt(alone.tuning)
        follower.run_shard(engine, follower.shards[0])
    assert follower.read("output") == alone.output


def test_a_precision_outside_the_tolerance_is_refused_in_plan_and_only_marked_in_a_sweep(texts):
    with pytest.raises(
        InputError, match=r"cannot run in int8: its worst error on 148 .* 148 past the tolerance of 1e-12"
    ):
        texts(precision="int8", tolerance=1e-12).prepare()
    outcome = texts(precision="int8", tolerance=1e-12, in_sweep=True).run()
    assert (outcome.results[0].precision, outcome.tuning.within_tolerance, len(outcome.output)) == ("int8", False, 200)


def test_outliers_lets_a_share_of_the_rows_pass_the_tolerance(texts):
    errors = np.sort(held_out_errors(texts().run(), texts(precision="fp16").run()))
    tolerance = float(errors[-15:-13].mean())  # 14 of 148 rows are past it.
    assert texts(precision="fp16", tolerance=tolerance, outliers=0.1).run().tuning.within_tolerance
    with pytest.raises(InputError, match="14 past the tolerance"):
        texts(precision="fp16", tolerance=tolerance, outliers=0.09).prepare()


def test_auto_passes_over_a_precision_outside_the_tolerance(job, tmp_path):
    model, data = text_model(tmp_path / "m"), write_texts(tmp_path / "t.parquet", 8000)
    outcome = job(model, data, precision="auto", tolerance=1e-12).run()
    assert (outcome.tuning.precision, outcome.tuning.worst_error) == ("fp32", None)
    assert "past the tolerance" in outcome.tuning.notes[0]
    assert outcome.output == job(model, data).run().output


def test_auto_converts_nothing_for_a_small_job(texts):
    run = texts(precision="auto")
    assert run.run().tuning.notes == ["The job is too small for a conversion to save time."]
    assert not run.store.root.names()


def test_auto_keeps_fp32_for_a_model_with_nothing_to_convert(job, tmp_path):
    data = write_table(tmp_path / "t.parquet", 70_000)
    settings = {"task": "tabular", "id": "id", "columns": "f0,f1,f2,f3", "precision": "auto"}
    tuning = job(tabular_model(tmp_path / "m"), data, **settings).run().tuning
    assert tuning.precision == "fp32"
    assert "large MatMul" in tuning.notes[0]


def test_a_conversion_is_made_once_and_again_if_it_is_deleted(texts, monkeypatch):
    run = texts(precision="int8")
    first = run.prepare()
    with monkeypatch.context() as patch:
        patch.delattr(variants, "Converter")
        assert texts(precision="int8", batch_size=7).run().results[0].precision == "int8"
    Path((Graphs(run.store) / first.variants[0].graph).uri).unlink()
    assert run.prepare() == first
    assert (Graphs(run.store) / first.variants[0].graph).exists()


def test_tf32_is_refused_without_a_gpu(texts):
    with pytest.raises(InputError, match="tf32, which only a GPU has"):
        texts(precision="tf32").prepare()


@pytest.mark.parametrize(("fp16", "tf32", "chosen"), [(2, 3, "tf32"), (2, 1.5, "fp16"), (0.9, 1.01, "fp32")])
def test_auto_takes_the_fastest(fp16, tf32, chosen):
    assert fastest({"fp16": fp16, "tf32": tf32}) == chosen


def test_no_pair_of_weights_can_saturate_sixteen_bits():
    weights = np.abs(random_weights(0, w=(64, 40))["w"])
    levels, _ = quantize_weights(weights, correlated_tokens())
    assert 255 * levels.astype(int).reshape(32, 2, 40).sum(axis=1).max() <= 32_767


def correlated_tokens():
    return make_features(2000, 8) @ random_weights(1, mix=(8, 64))["mix"] + 0.1 * make_features(2000, 64)[::-1]


def test_rounding_that_makes_up_for_its_errors_beats_rounding_to_the_nearest():
    weights, tokens = random_weights(0, w=(64, 40))["w"], correlated_tokens()
    levels, scales = quantize_weights(weights, tokens[:1000])
    ours, nearest = (np.std(tokens[1000:] @ (one * scales - weights)) for one in (levels, np.rint(weights / scales)))
    assert ours < nearest / 2


@pytest.mark.parametrize("signed", [False, True])
def test_int8_survives_an_outlier_channel_and_a_row_far_beyond_those_that_calibrated_it(tmp_path, signed):
    weights, features = random_weights(0, w=(48, 64), b=(48,)), make_features(100, 64)
    features[:, 5] *= 1000
    features[-1] *= 50
    nodes = [node("Gemm", ["x", "w", "b"], ["y"], transB=1)]
    model = save_model(tmp_path, nodes, {"x": (FLOAT, ["n", 64])}, {"y": (FLOAT, ["n", 48])}, weights)
    graph = next(int8_graphs(Graph.load(model, ["y"]), [{"x": row[None]} for row in features[:30]], 1, signed=signed))
    (found,) = graph.session(["y"]).run({"x": features}, ["y"])
    exact = features @ weights["w"].T + weights["b"]
    assert np.median(errors := np.linalg.norm(found - exact, axis=1) / np.linalg.norm(exact, axis=1)) < 0.01
    assert errors[-1] < 0.02
