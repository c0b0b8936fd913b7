import pyarrow as pa
import pytest

from wattrun.errors import InputError
from wattrun.quality.grading import read_graded, settle_grading
from wattrun.quality.metrics import load_metric
from wattrun.store.location import Location

CLASSES = ["NEGATIVE", "POSITIVE"]
ANSWERS = {"label": ["POSITIVE", "NEGATIVE", "NEGATIVE"], "score": [0.9, 0.8, 0.6]}


def graded(metric, labels, answers=ANSWERS, classes=CLASSES, answer=None):
    schema = pa.table(answers).schema
    grading = settle_grading(metric, load_metric(metric, Location), schema, answer, classes, pa.array(labels).unique())
    return [column.tolist() for column in read_graded(grading, [pa.table({"expected": labels, **answers})])[:2]]


@pytest.mark.parametrize(
    "labels",
    [
        ["POSITIVE", "NEGATIVE", "POSITIVE"],
        [" positive", "Negative", "positive"],
        [1, 0, 1],
        ["1", "0", "1.0"],
        [1.0, 0.0, 1.0],
        [True, False, True],
    ],
)
def test_labels_match_by_name_or_by_number(labels):
    assert graded("accuracy", labels) == [[1, 0, 1], [1, 0, 0]]


def test_a_class_named_by_a_number_is_matched_by_its_name():
    assert graded("accuracy", [1, 2], {"label": ["1", "1"]}, ["1", "2", "3"]) == [[0, 1], [0, 0]]


def test_labels_that_match_no_class_are_refused_with_both_sets():
    with pytest.raises(InputError, match="are POSITIVE, bad, good, and the model's classes are NEGATIVE, POSITIVE"):
        graded("accuracy", ["good", "bad", "POSITIVE"])


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_row_with_no_label_is_left_out(blank):
    assert graded("accuracy", ["1", blank, "0"]) == [[1, 0], [1, 0]]
    assert graded("mae", ["1.5", blank, "2"], {"y": [1.0, 2, 3]}, []) == [[1.5, 2], [1, 3]]


def test_roc_auc_gets_the_probability_of_the_second_class():
    assert graded("roc_auc", [1, 0, 1])[1] == pytest.approx([0.9, 0.2, 0.4])
    zipped = {"output_label": [1], "output_probability": [{"0": 0.25, "1": 0.75}]}
    assert graded("roc_auc", [1], zipped, ["0", "1"]) == [[1], [0.75]]


def test_several_outputs_that_fit_are_refused_until_one_is_named():
    answers = {"price": [1.0], "spread": [9.0]}
    with pytest.raises(InputError, match=r"evaluate\.answer"):
        graded("rmse", [2], answers, [])
    assert graded("rmse", [2], answers, [], "spread") == [[2], [9]]


@pytest.mark.parametrize(
    ("labels", "answers", "classes", "message"),
    [([1, 0, 1], ANSWERS, CLASSES, "does not suit a classifier"), (["high"], {"y": [1.0]}, [], "holds 'high'")],
)
def test_a_metric_of_numbers_refuses_what_is_not(labels, answers, classes, message):
    with pytest.raises(InputError, match=message):
        graded("mae", labels, answers, classes)
