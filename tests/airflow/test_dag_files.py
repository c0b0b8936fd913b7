"""What can be checked without a scheduler: the DAG's shape, the form, and the cost of parsing."""

import subprocess
import sys
from datetime import timedelta

import pytest

from scripts.airflow_env import CHECKOUT, environment
from wattrun.errors import InputError
from wattrun.spec.experiment import Experiment
from wattrun.spec.load import with_overrides

REVIEWS = Experiment(
    name="reviews",
    model={"uri": "/models/m.onnx"},
    data={"uri": "gs://acme/reviews/{date}/*.parquet", "allow": ["/mnt/shared"]},
    sweep={"inference.precision": ["fp32", "int8"]},
)


def submit(**conf):
    from wattrun.airflow.params import apply_form, form_params

    params = form_params(REVIEWS)
    return apply_form(REVIEWS, {name: param.resolve() for name, param in params.items()} | conf, list(params))


def test_an_untouched_form_changes_nothing():
    assert submit() == REVIEWS


def test_a_form_that_was_sent_untouched_does_not_undo_a_later_edit_of_the_file():
    from wattrun.airflow.params import apply_form, form_params

    sent = {name: param.resolve() for name, param in form_params(REVIEWS).items()}
    edited = with_overrides(REVIEWS, {"max_rejected_rows": 5, "size": 3}, CHECKOUT)
    assert apply_form(edited, sent, list(sent)) == edited
    assert apply_form(edited, sent | {"max_rejected_rows": 0}, list(sent)).data.max_rejected_rows == 0


def test_an_empty_field_says_what_the_file_has():
    from wattrun.airflow.params import form_params

    params = form_params(REVIEWS)
    assert "now `auto`" in params["batch_size"].schema["description_md"]
    assert "now `a sweep over fp32, int8`" in params["precision"].schema["description_md"]
    assert "zones" not in params


def test_the_form_changes_settings_by_their_short_names():
    changed = submit(batch_size="64", precision="int8", size=3, data_uri="gs://acme/other.csv")
    assert (changed.inference.batch_size, changed.inference.precision, changed.sweep) == (64, "int8", {})
    assert (changed.compute.size, changed.data.uri) == (3, "gs://acme/other.csv")


@pytest.mark.parametrize("name", ["store", "project", "service_account", "processor", "model_uri", "compute.project"])
def test_the_form_cannot_name_code_or_reach_past_the_file(name):
    with pytest.raises(InputError, match="is not a param of this DAG"):
        submit(**{name: "elsewhere"})


@pytest.mark.parametrize("uri", ["gs://acme-secrets/x.csv", "/etc/passwd", "/mnt/shared/../private/x.csv"])
def test_the_form_reads_data_only_where_the_file_allows(uri):
    with pytest.raises(InputError, match=r"data_uri must lie in gs://acme or /mnt/shared\."):
        submit(data_uri=uri)


def test_a_run_timeout_is_refused_because_it_would_skip_the_teardown():
    from wattrun.airflow import ExperimentDag

    with pytest.raises(ValueError, match="max_run_time"):
        ExperimentDag(REVIEWS, dagrun_timeout=timedelta(hours=1))


def test_a_delete_retries_unless_the_dag_says_otherwise():
    from airflow.sdk import DAG

    from wattrun.airflow import DeleteInstanceGroupOperator

    dags = DAG("plain"), DAG("patient", default_args={"retries": 9})
    assert [DeleteInstanceGroupOperator(task_id="delete", compute={}, dag=dag).retries for dag in dags] == [3, 9]


PARSE = """
import sys
from airflow.dag_processing.dagbag import DagBag
bag = DagBag()
heavy = {"pandas", "pyarrow", "onnxruntime", "google.cloud.compute_v1"}.intersection(sys.modules)
assert not bag.import_errors, bag.import_errors
assert {"quickstart", "precision_sweep"} <= set(bag.dags), bag.dags
assert not heavy, heavy
"""


def test_the_shipped_dags_parse_without_the_heavy_libraries(tmp_path):
    result = subprocess.run([sys.executable, "-c", PARSE], env=environment(tmp_path), cwd=CHECKOUT, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
