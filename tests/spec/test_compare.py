import pytest

from wattrun.errors import InputError
from wattrun.spec.load import load_experiment, with_overrides
from wattrun.spec.sweep import by_machine, combinations
from wattrun.steps.naming import trial_keys

CLOUD = "store: gs://b/s\ncompute: {backend: gce, project: p, zones: us-central1-a, max_cost_usd: 20}\n"


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "e.yaml").write_text(f"name: e\ndata: rows.csv\n{text}")
        return load_experiment(tmp_path / "e.yaml")

    return loaded


def test_compared_trials_have_their_own_settings_and_are_crossed_with_the_sweep(load, tmp_path):
    experiment = load(
        "compare:\n  small: {model: small.onnx}\n  big: {model: {uri: big.onnx, pooling: CLS}, batch_size: 8}\n"
        "sweep: {precision: [fp32, int8]}"
    )
    trials = combinations(experiment)
    assert [trial.name for trial in trials] == ["small, fp32", "small, int8", "big, fp32", "big, int8"]
    assert (trials[0].model.uri, trials[0].model.pooling) == (str(tmp_path / "small.onnx"), None)
    assert trials[3].params == {
        "model.uri": str(tmp_path / "big.onnx"),
        "model.pooling": "cls",
        "inference.batch_size": 8,
        "inference.precision": "int8",
    }
    changed = with_overrides(experiment, {"batch_size": 4}, tmp_path)
    assert {trial.inference.batch_size for trial in combinations(changed)} == {4}


def test_swept_models_are_named_by_the_part_that_differs(load):
    experiment = load("sweep: {model.uri: [hf://a/L6/onnx/model.onnx, hf://a/L12, hf://b/e5/onnx/model.onnx]}")
    assert [trial.name for trial in combinations(experiment)] == ["L6", "L12", "e5"]


def test_names_become_folders_that_differ():
    assert trial_keys(["max_length=4, int8", "../A", "a"]) == ["max-length-4-int8", "a_2", "a_3"]


def test_each_machine_gets_its_trials_and_an_equal_part_of_the_budget(load):
    experiment = load(
        f"model: m.onnx\n{CLOUD}compare:\n  l4:\n  a100: {{machine_types: a2-highgpu-1g}}\n  half: {{precision: fp16}}"
    )
    found = [(one.compute.machine_types, [*one.compare], one.compute.max_cost_usd) for one in by_machine(experiment)]
    assert found == [(["g2-standard-4"], ["l4", "half"], 10), (["a2-highgpu-1g"], ["a100"], 10)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("compare:\n  a:\n    precison: int8", r":6: precison is not a setting\. Did you mean inference\.precision"),
        ("compare:\n  a:\n    batch_size: 0", r":6: inference\.batch_size cannot be"),
        ("compare:\n  a: {data.uri: b.csv}", r":5: Trials cannot differ in data\.uri"),
        ("compare:\n  a: {size: 2}", "The local backend has one machine"),
        ("compare:\n  a: {precision: int8}\nsweep: {precision: [fp32]}", "set by both a and sweep"),
        ("choose: {require: {accuracy: 0.9}}", "a limit in quotes"),
        ("choose: {least: cost}", r"set energy\.usd_per_hour"),
        ("evaluate: {label: gold, metric: acuracy}", "one of accuracy"),
        ("track: {mlflow: 'http://me:secret@host'}", r"//\*\*\*@host.* holds no password"),
        ("output: {incremental: true}\nrepeats: 2", "one trial once"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_line(load, text, message):
    with pytest.raises(InputError, match=message):
        load(f"model: m.onnx\n{text}")
