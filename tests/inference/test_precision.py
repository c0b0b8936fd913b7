import numpy as np
import onnxruntime
import pytest

from tests.support.models import (
    FLOAT,
    make_features,
    node,
    random_weights,
    save_model,
    tabular_model,
    text_model,
    write_table,
    write_texts,
)
from wattrun.errors import FatalError
from wattrun.inference.precision.choice import Check, decide
from wattrun.inference.precision.convert import to_int8
from wattrun.inference.precision.quantize import Scheme, quantize_weights


@pytest.fixture
def texts(job, tmp_path):
    model, data = text_model(tmp_path / "m"), write_texts(tmp_path / "t.parquet", 200)
    return lambda **settings: job(model, data, **settings)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_converted_model_reports_its_worst_error_on_rows_that_did_not_calibrate_it(texts, precision):
    exact, converted = texts().run(), texts(precision=precision).run()
    one, other = (np.array(outcome.column("embedding")) for outcome in (exact, converted))
    errors = 1 - (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
    held_out = [row for row in range(200) if row % 50 % 4]
    assert converted.results[0].precision == precision
    assert 0 < converted.tuning.worst_error == pytest.approx(errors[held_out].max(), rel=0.05)
    assert errors.max() < 0.005


def test_int8_answers_do_not_depend_on_batch_mates_or_on_who_proposed_it(texts):
    alone, follower = texts(precision="int8", batch_size=1).run(), texts(precision="int8")
    with follower.engine() as engine:
        engine.prepare(alone.tuning)
        follower.run_shard(engine, follower.shards[0])
    assert follower.read("output") == alone.output


def test_a_precision_outside_the_tolerance_fails_if_asked_for_and_is_passed_over_by_auto(texts):
    with pytest.raises(FatalError, match=r"cannot run in int8: its worst error is .*tolerance is 1e-12"):
        texts(precision="int8", tolerance=1e-12).run()
    outcome = texts(precision="auto", tolerance=1e-12).run()
    assert (outcome.tuning.precision, outcome.tuning.worst_error) == ("fp32", None)
    assert outcome.output == texts().run().output


def test_auto_keeps_fp32_for_a_model_with_nothing_to_convert(job, tmp_path):
    data = write_table(tmp_path / "t.parquet", 20)
    tuning = job(tabular_model(tmp_path / "m"), data, task="tabular", id="id", precision="auto").run().tuning
    assert tuning.precision == "fp32"
    assert "large MatMul or Gemm" in tuning.notes[0]


@pytest.mark.parametrize(
    ("fp16", "int8", "chosen"),
    [((0.001, 2), (0.004, 3), "int8"), ((0.001, 2), (0.006, 3), "fp16"), ((0.001, 0.9), (0.004, 1.01), "fp32")],
)
def test_auto_takes_the_fastest_within_the_tolerance(fp16, int8, chosen):
    assert decide([Check("fp16", *fp16), Check("int8", *int8)], "auto", 0.005, 100).precision == chosen


def test_no_pair_of_weights_can_saturate_sixteen_bits():
    weights = np.abs(random_weights(0, w=(64, 40))["w"])
    levels, scales = quantize_weights(weights, Scheme(np.array([]), np.ones(64, "f"), 128))
    assert 255 * levels.astype(int).reshape(32, 2, 40).sum(axis=1).max() <= 32_767
    assert (np.abs(levels * scales - weights) <= scales * 0.5001).all()


@pytest.mark.parametrize("signed", [False, True])
def test_both_int8_graphs_survive_an_outlier_channel_in_a_gemm(tmp_path, signed):
    weights, features = random_weights(0, w=(48, 64), b=(48,)), make_features(100, 64)
    features[:, 5] *= 1000
    nodes = [node("Gemm", ["x", "w", "b"], ["y"], transB=1)]
    model = save_model(tmp_path, nodes, {"x": (FLOAT, ["n", 64])}, {"y": (FLOAT, ["n", 48])}, weights)
    graph = to_int8(model, [{"x": row[None]} for row in features[:30]], 1, signed=signed)
    (found,) = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]).run(None, {"x": features})
    np.testing.assert_allclose(found, features @ weights["w"].T + weights["b"], atol=0.08)
