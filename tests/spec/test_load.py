import datetime as dt
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.spec.load import load_experiment, with_overrides
from wattrun.spec.settings import all_settings, short_name
from wattrun.spec.sweep import combinations

MINIMAL = "name: reviews\nmodel:\n  uri: model.onnx\ndata:\n  uri: rows/*.parquet\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "reviews.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_experiment(tmp_path / "reviews.yaml")

    return load


def test_relative_paths_start_at_the_files_folder(load, tmp_path):
    experiment = load(MINIMAL + "store: ../results\nsweep:\n  model.uri: [a.onnx, 'hf://o/r/b.onnx']")
    assert experiment.data.uri == f"{tmp_path}/rows/*.parquet"
    assert experiment.store == f"{tmp_path.parent}/results"
    assert experiment.sweep == {"model.uri": [f"{tmp_path}/a.onnx", "hf://o/r/b.onnx"]}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("compute:\n  zone: [a]", "reviews.yaml:7: compute.zone is not a setting. Did you mean compute.zones?"),
        ("batch_size: 8", "reviews.yaml:6: batch_size is not a setting. Did you mean inference.batch_size?"),
        ("inference:\n  precision: fp61", ":7: inference.precision cannot be 'fp61': it should be 'fp32', 'tf32'"),
        ("inference:\n  batch_size: big", "cannot be 'big': it should be 'auto', or it should be a valid integer."),
        ("compute:\n  max_run_time: 90", ":7: compute.max_run_time cannot be '90': write a duration with its unit"),
        ("compute: 4", ":6: compute should be a block of settings"),
        ("compute:\n  backend: gce", ":6: the gce backend needs compute.project and compute.zones."),
        ("compute: {backend: gce, project: p, zones: us-east1-b}", "set store to gs://BUCKET/PATH"),
        (
            "compute:\n  zones: [us-east1]",
            ":7: compute.zones cannot be 'us-east1': write a zone, such as",
        ),
        ("name: other", ":6: name is already set on line 1."),
        ("start_date: 01/02/2026", ":6: start_date cannot be '01/02/2026': that could mean more than one day"),
        ("store: s3://bucket", ":6: store should be a path or start with gs://."),
        ("compute:\n\tsize: 2", ":7: this is not valid YAML: found a tab; indent with spaces."),
        (
            "sweep:\n  inference.batchsize: [1]",
            ":7: inference.batchsize is not a setting. Did you mean inference.batch_",
        ),
        ("sweep:\n  compute.size: [1, 2]", ":7: compute.size cannot be swept"),
        ("sweep:\n  batch_size: [8, 0]", ":7: inference.batch_size cannot be '0'"),
        (f"sweep:\n  batch_size: {[*range(1, 18)]}\n  max_length: {[*range(1, 18)]}", "289 combinations"),
        ("logs: old/", "logs stands in place of model, data and sweep"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, extra, message):
    with pytest.raises(InputError) as caught:
        load(MINIMAL + extra)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "typed",
    [
        "start_date: 2026-12-01\ninference: {precision: int8}\ncompute: {zones: [us-east1-b], max_run_time: 90m}",
        "start_date: 2026/12/01\ninference: {precision: INT8}\ncompute: {zones: US-EAST1-B, max_run_time: 1h 30min}",
        "start_date: 1 Dec 2026\ninference: {precision: Int8}\ncompute: {zones: us-east1-b, max_run_time: 1.5 hours}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_mean_the_same_however_they_are_typed_and_saved(load, typed, encoding):
    experiment = load(f"---\n{MINIMAL}energy:\n\n{typed}\n---\n".replace("\n", "\r\n").encode(encoding))
    assert experiment.start_date == dt.date(2026, 12, 1)
    assert experiment.inference.precision == "int8"
    assert (experiment.compute.zones, experiment.compute.max_run_time.seconds) == (["us-east1-b"], 5400)


def test_no_break_spaces_from_a_web_page_are_plain_spaces(load):
    assert load(MINIMAL.replace(" ", "\N{NO-BREAK SPACE}")) == load(MINIMAL)


def test_words_that_yaml_would_convert_stay_as_typed(load):
    experiment = load("name: 007\nmodel: m.onnx\ndata: {uri: d, id: no, columns: [1e3, on]}")
    assert (experiment.name, experiment.data.id, experiment.data.columns) == ("007", ["no"], ["1e3", "on"])


def test_a_sweep_is_every_combination(load):
    trials = combinations(load(MINIMAL + "sweep:\n  batch_size: [8, auto, 8]\n  model.max_length: 16, 32"))
    assert [(trial.inference.batch_size, trial.model.max_length) for trial in trials] == [
        (8, 16),
        (8, 32),
        ("auto", 16),
        ("auto", 32),
    ]
    assert trials[0].name == "batch_size=8, max_length=16"


def test_an_override_replaces_the_sweep_over_that_setting(load, tmp_path):
    experiment = load(MINIMAL + "sweep:\n  batch_size: [8, 64]")
    changed = with_overrides(experiment, {"batch_size": "16", "data_uri": "x.csv"}, tmp_path / "here")
    assert [trial.inference.batch_size for trial in combinations(changed)] == [16]
    assert changed.data.uri == f"{tmp_path}/here/x.csv"


def test_short_names_are_unique():
    assert len({short_name(dotted) for dotted in all_settings()}) == len(all_settings())


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)),
        "a: &a [*a]",
        "a: " + "[" * 3000,
        "description: " + "x" * 300_000,
    ],
    ids=["alias bomb", "alias loop", "deep nesting", "too large"],
)
def test_input_past_a_limit_is_refused_quickly(load, text):
    started = time.process_time()
    with pytest.raises(InputError):
        load(text)
    assert time.process_time() - started < 5


_WORDS = st.sampled_from(
    [
        *map(short_name, all_settings()),
        "uri",
        "~",
        "[]",
        "{}",
        "-1",
        "nan",
        "1e999",
        "9" * 5000,
        "gs://",
        "&a x",
        "*a",
        "{date}",
    ]
)
_LINES = st.builds(
    "{}{}: {}".format, st.sampled_from(["", "  ", "  - "]), _WORDS, st.just("") | _WORDS | st.text(max_size=8)
)


@settings(max_examples=400)
@given(st.sampled_from(["", MINIMAL, MINIMAL + "sweep:\n", MINIMAL + "compute:\n"]), st.lists(_LINES, max_size=3))
def test_any_file_gives_an_experiment_or_a_located_error(tmp_path_factory, start, lines):
    file = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    file.write_text(start + "\n".join(lines))
    try:
        outcome = load_experiment(file)
    except InputError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith(f"{file}:")
    else:
        assert Experiment.model_validate_json(outcome.model_dump_json()) == outcome
