import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support.experiments import run_summary
from tests.support.models import (
    FLOAT,
    INT64,
    make_features,
    node,
    save_model,
    tabular_model,
    tabular_weights,
    text_model,
    write_json,
    write_table,
    write_texts,
)
from wattrun.errors import InputError
from wattrun.inference.tasks.text_embedding import TASK
from wattrun.models.files import fetch_model
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location

FEATURES = ["f0", "f1", "f2", "f3"]
EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}


def fetch(uri):
    return fetch_model(ModelSpec(uri=str(uri)), TASK.model_files, Location)


def test_external_weights_travel_with_the_model_and_count_in_its_hash(job, tmp_path):
    model, data = tabular_model(tmp_path / "m", **EXTERNAL), write_table(tmp_path / "t.parquet", 5)
    inline = job(tabular_model(tmp_path / "inline"), data, task="tabular", id="id", columns=FEATURES).run()
    assert job(model, data, task="tabular", id="id", columns=FEATURES).run().output == inline.output
    before, weights = fetch(model).hash, tmp_path / "m/weights.bin"
    weights.write_bytes(weights.read_bytes()[::-1])
    assert fetch(model).hash != before
    weights.unlink()
    with pytest.raises(InputError, match=r"weights\.bin, which is missing"):
        fetch(model)


def test_a_folder_stands_for_its_model_and_the_hash_ignores_where_it_is(tmp_path):
    assert fetch(text_model(tmp_path / "a")).hash == fetch(text_model(tmp_path / "b/onnx").parent.parent).hash


@pytest.mark.parametrize("subfolder", ["run", "report"])
def test_weights_in_a_subfolder_of_any_name_reach_the_workers(tmp_path, subfolder):
    (tmp_path / "m" / subfolder).mkdir(parents=True)
    model = tabular_model(tmp_path / "m", **EXTERNAL | {"location": f"{subfolder}/weights.bin"})
    data = {"uri": str(write_table(tmp_path / "t.parquet", 5)), "columns": FEATURES}
    write_json(tmp_path / "e.yaml", {"name": "e", "model": {"uri": str(model), "task": "tabular"}, "data": data})
    weights = tabular_weights()
    expected = np.maximum(make_features(5) @ weights["first"], 0) @ weights["second"]
    output = pq.read_table(run_summary(tmp_path / "e.yaml")["trials"][0]["output_uri"])
    np.testing.assert_allclose(output["y"], expected[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda model: model.unlink(), "There is no model at"),
        (lambda model: model.write_bytes(model.read_bytes()[:200]), "not a model that ONNX Runtime can load"),
        (lambda model: model.write_bytes(b""), "not a model that ONNX Runtime can load"),
        (lambda model: model.with_name("tokenizer.json").unlink(), r"no tokenizer\.json"),
        (lambda model: model.with_name("tokenizer.json").write_text("{"), r"tokenizer\.json beside .* cannot be read"),
        (lambda model: model.with_name("config.json").write_text("{"), r"config\.json is not valid JSON"),
        (lambda model: tabular_model(model.parent), r"Set model\.task"),
    ],
)
def test_a_bad_model_is_refused_by_name(job, tmp_path, spoil, message):
    spoil(model := text_model(tmp_path / "m"))
    with pytest.raises(InputError, match=message):
        job(model, write_texts(tmp_path / "t.parquet", 2)).preflight()


def run_four_features(job, tmp_path, nodes, shape, batch="n"):
    model = save_model(tmp_path, nodes, {"x": (FLOAT, [batch, 4])}, {"y": (FLOAT, shape)})
    return job(model, write_table(tmp_path / "t.parquet", 50), task="tabular", id="id", columns=FEATURES).run()


@pytest.mark.parametrize("batch", ["n", 8])
def test_a_model_that_mixes_its_rows_runs_them_one_at_a_time(job, tmp_path, batch):
    nodes = [node("ReduceMax", ["x"], ["top"]), node("Sub", ["x", "top"], ["y"])]
    outcome = run_four_features(job, tmp_path, nodes, [batch, 4], batch)
    features = make_features(50)
    np.testing.assert_allclose(outcome.column("y"), features - features.max(axis=1, keepdims=True))
    assert "depends on the other rows" in outcome.warnings[0]


def test_an_output_with_no_batch_axis_is_one_rows_answer(job, tmp_path):
    outcome = run_four_features(job, tmp_path, [node("ReduceSum", ["x"], ["y"], keepdims=0)], [])
    np.testing.assert_allclose(outcome.column("y"), make_features(50).sum(axis=1), atol=1e-6)
    assert "y has no batch axis" in outcome.warnings[0]


def test_a_fixed_batch_with_one_answer_for_all_its_rows_is_refused(job, tmp_path):
    with pytest.raises(InputError, match="no answer of its own"):
        run_four_features(job, tmp_path, [node("ReduceSum", ["x"], ["y"], keepdims=0)], [], batch=8)


def test_an_id_named_like_an_output_is_refused(job, tmp_path):
    (tmp_path / "t.csv").write_text("embedding,text\n1,bala\n")
    with pytest.raises(InputError, match="two columns named embedding"):
        job(text_model(tmp_path / "m"), tmp_path / "t.csv", id="embedding").preflight()


def test_a_detectors_finds_stay_with_their_row_though_the_sample_has_one_for_each(job, tmp_path):
    nodes = [node("NonZero", ["x"], ["found"]), node("Transpose", ["found"], ["y"])]
    model = save_model(tmp_path, nodes, {"x": (FLOAT, ["n", 3])}, {"y": (INT64, ["finds", 2])})
    rows = np.tile(np.float32([1, 0, 0]), (40, 1))
    rows[5], rows[6] = (1, 0, 1), 0
    np.save(tmp_path / "t.npy", rows)
    finds = job(model, tmp_path / "t.npy", task="tensors").run().column("y")
    assert [[place for _, place in row] for row in finds[4:8]] == [[0], [0, 2], [], [0]]
