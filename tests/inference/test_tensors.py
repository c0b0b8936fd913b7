import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.support.models import (
    FLOAT,
    INT64,
    make_features,
    node,
    save_model,
    tabular_model,
    tabular_weights,
    write_parquet,
    write_table,
)
from tests.support.skl2onnx import to_onnx
from wattrun.errors import InputError


def mlp(features):
    weights = tabular_weights()
    return (np.maximum(features @ weights["first"], 0) @ weights["second"])[:, 0]


@pytest.mark.parametrize("shape", [{}, {"batch": 64}])
def test_a_table_split_inside_its_row_groups_gives_each_row_once(job, tmp_path, shape):
    data = write_table(tmp_path / "t.parquet", 100_003, row_group_size=45_000)
    outcome = job(
        tabular_model(tmp_path / "m", **shape), data, task="tabular", id="id", columns="f0,f1,f2,f3", workers=3
    ).run()
    assert outcome.column("id") == list(range(100_003))
    np.testing.assert_allclose(outcome.column("y"), mlp(make_features(100_003)), atol=1e-5)


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_a_scikit_learn_pipeline_with_named_inputs_and_zipmap_agrees_with_scikit_learn(job, tmp_path, form):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.normal(40, 9, 60).astype("f"), "plan": random.choice(["free", "pro"], 60)})
    steps = make_column_transformer((StandardScaler(), ["age"]), (OneHotEncoder(), ["plan"]))
    pipeline = make_pipeline(steps, LogisticRegression()).fit(frame, np.where(frame.age > 40, "stays", "leaves"))
    (tmp_path / "model.onnx").write_bytes(to_onnx(pipeline, frame[:1].astype({"plan": object})).SerializeToString())
    data, saved = tmp_path / f"t.{form}", frame.assign(note="unused")[["note", "plan", "age"]]
    saved.to_json(data, orient="records", lines=True) if form == "jsonl" else getattr(saved, f"to_{form}")(data)
    outcome = job(tmp_path / "model.onnx", data, task="tabular").run()
    assert outcome.column("output_label") == list(pipeline.predict(frame))
    stays = [row["stays"] for row in outcome.column("output_probability")]
    np.testing.assert_allclose(stays, pipeline.predict_proba(frame)[:, 1], atol=1e-5)


def test_missing_and_unreadable_numbers_are_rejected_and_never_guessed(job, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c,d\n1,2,3,4\n1,,3,4\n1,2,many,4\n1,2,3,1e99\n TRUE ,2,3,4\n")
    settings = {"task": "tabular", "columns": "a,b,c,d", "max_rejected_rows": 3}
    outcome = job(tabular_model(tmp_path / "m"), tmp_path / "t.csv", **settings).run()
    assert [row["reason"] for row in outcome.rejects] == [
        "b is missing",
        "c is 'many', which is not a plain number",
        "d is out of range",
    ]
    np.testing.assert_allclose(outcome.column("y"), mlp(np.array([[1, 2, 3, 4]] * 2)), atol=1e-5)


def test_gaps_reach_a_model_that_expects_them(job, tmp_path):
    model = save_model(tmp_path, [node("IsNaN", ["x"], ["gap"])], {"x": (FLOAT, ["n", 1])}, {"gap": (9, ["n", 1])})
    data = write_parquet(tmp_path / "t.parquet", {"x": [1.0, None]})
    assert job(model, data, task="tabular", missing="nan").run().column("gap") == [False, True]


def test_a_fraction_is_not_rounded_for_an_integer_input(job, tmp_path):
    model = save_model(tmp_path, [node("Neg", ["x"], ["y"])], {"x": (INT64, ["n"])}, {"y": (INT64, ["n"])})
    data = write_parquet(tmp_path / "t.parquet", {"x": [2.0, 2.5]})
    outcome = job(model, data, task="tabular", max_rejected_rows=1).run()
    assert (outcome.column("y"), outcome.rejects[0]["reason"]) == ([-2], "x does not fit the model's int64")


def negation(folder, shape):
    return save_model(folder, [node("Neg", ["x"], ["y"])], {"x": (FLOAT, shape)}, {"y": (FLOAT, shape)})


@pytest.mark.parametrize("saved", [np.asarray, np.asfortranarray, lambda array: array.astype(">f8")])
def test_npy_rows_keep_their_shape_however_they_were_saved(job, tmp_path, saved):
    array = np.arange(600, dtype="f").reshape(100, 2, 3)
    np.save(tmp_path / "t.npy", saved(array))
    outcome = job(negation(tmp_path, ["n", 2, 3]), tmp_path / "t.npy", task="tensors", workers=2).run()
    assert outcome.column("y") == (-array).tolist()


def test_arrays_of_different_lengths_are_never_padded(job, tmp_path):
    (tmp_path / "t.jsonl").write_text('{"x": [1, 2]}\n{"x": [3]}\n{"x": null}\n{"x": [4, 5.5]}\n{"x": "six"}\n')
    outcome = job(negation(tmp_path, ["n", "m"]), tmp_path / "t.jsonl", task="tensors", max_rejected_rows=2).run()
    assert outcome.column("y") == [[-1, -2], [-3], [-4, -5.5]]
    assert [row["row"] for row in outcome.rejects] == [2, 4]


def test_an_array_of_the_wrong_length_is_rejected_alone(job, tmp_path):
    data = write_parquet(tmp_path / "t.parquet", {"x": [[1.0, 2.0], [3.0], [4.0, None], [5.0, 6.0]]})
    outcome = job(negation(tmp_path, ["n", 2]), data, task="tensors", max_rejected_rows=2).run()
    assert outcome.column("y") == [[-1, -2], [-5, -6]]
    assert [row["reason"] for row in outcome.rejects] == [
        "x has shape [1], and the model takes x [?, 2]",
        "a value in x is missing",
    ]


def test_the_wrong_number_of_features_is_named(job, tmp_path):
    model, data = tabular_model(tmp_path / "m"), write_table(tmp_path / "t.parquet", 3)
    with pytest.raises(InputError, match=r"x \[\?, 4\] does not fit the 2 column\(s\) f0, f1"):
        job(model, data, task="tabular", columns="f0,f1").preflight()


def test_a_processor_takes_over_both_ends_and_its_errors_name_the_line(job, tmp_path):
    (tmp_path / "own.py").write_text(
        "def preprocess(columns):\n"
        "    return {'x': [[12 / len(word)] for word in columns['word']]}\n"
        "def postprocess(outputs):\n"
        "    return {'said': [f'{y:.0f}' for y in outputs['y'][:, 0]]}\n"
    )
    data = write_parquet(tmp_path / "t.parquet", {"word": ["ab", "", "abcd"]})
    outcome = job(negation(tmp_path, ["n", 1]), data, processor=str(tmp_path / "own.py"), max_rejected_rows=1).run()
    assert outcome.column("said") == ["-6", "-3"]
    assert outcome.rejects[0]["reason"].endswith("own.py:2: ZeroDivisionError: division by zero")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import nowhere_to_be_found", r"own\.py:1: ModuleNotFoundError"),
        ("x = 1", "defines neither"),
        ("def preprocess(columns): return {'z': [1] * len(columns['x'])}", "does not return the model's input x"),
        ("def postprocess(outputs): return 1", "must return a dict"),
    ],
)
def test_a_broken_processor_fails_in_preflight(job, tmp_path, code, message):
    (tmp_path / "own.py").write_text(code)
    data = write_parquet(tmp_path / "t.parquet", {"x": [1.0, 2.0]})
    with pytest.raises(InputError, match=message):
        job(negation(tmp_path, ["n", 1]), data, task="tabular", processor=str(tmp_path / "own.py")).preflight()
