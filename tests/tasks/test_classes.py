"""A classifier's output gets the activation and the names that its makers give it."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, softmax

from tests.support.models import FLOAT, INT64, WORDS, node, save_model, write_json, write_parquet, write_tokenizer
from wattrun.errors import InputError
from wattrun.inference.tasks import tabular, text_classification

LOGITS = np.float32([[1, 3, 2], [0.5, -1, 0], [-2, -1, 4]])
LARGE = np.float32([[-3], [17], [18], [20]])
IDENTITY = "torch.nn.modules.linear.Identity"


@pytest.fixture
def classify(job, tmp_path):
    """Runs a model whose output for row `n` is `logits[n]`, put through the operators in `ending`."""

    def run(logits, ending=(), config=None, name="logits", task="text-classification", **settings):
        write_tokenizer(tmp_path / "m")
        write_json(tmp_path / "m/config.json", config or {})
        nodes = [node("Gather", ["input_ids", "one"], ["word"], axis=1), node("Gather", ["table", "word"], ["v0"])]
        nodes += [node(kind, [f"v{at}"], [f"v{at + 1}"]) for at, kind in enumerate(ending)]
        nodes.append(node("Identity", [f"v{len(ending)}"], [name]))
        inputs = dict.fromkeys(["input_ids", "attention_mask"], (INT64, ["n", "t"]))
        weights = {"one": 1, "table": np.pad(logits, [(4, 0), (0, 0)])}
        model = save_model(tmp_path / "m", nodes, inputs, {name: (FLOAT, ["n", logits.shape[1]])}, weights)
        data = write_parquet(tmp_path / "t.parquet", dict.fromkeys(["query", "passage"], WORDS[: len(logits)]))
        return job(model, data, task=task, columns=["query", "passage"], **settings).run()

    return run


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({}, softmax(LOGITS, axis=1)),
        ({"ending": ["Softmax"], "name": "y"}, softmax(LOGITS, axis=1)),
        ({"ending": ["LogSoftmax"]}, softmax(LOGITS, axis=1)),
        ({"ending": ["Softmax", "Abs"], "name": "y"}, softmax(LOGITS, axis=1)),
        ({"ending": ["Sigmoid", "Flatten"], "name": "y"}, expit(LOGITS)),
        ({"ending": ["Sigmoid", "Neg", "Neg"]}, expit(LOGITS)),
        ({"ending": ["Tanh", "Neg", "Neg"]}, softmax(np.tanh(LOGITS), axis=1)),
        ({"ending": ["Sigmoid"], "config": {"problem_type": "multi_label_classification"}}, expit(LOGITS)),
        ({"config": {"problem_type": "multi_label_classification"}}, expit(LOGITS)),
        ({"config": {"problem_type": "regression"}}, LOGITS),
        ({"activation": "sigmoid", "name": "y"}, expit(LOGITS)),
    ],
)
def test_scores_get_exactly_one_activation(classify, model, expected):
    outcome = classify(LOGITS, **model)
    assert outcome.column("label") == ["LABEL_1", "LABEL_0", "LABEL_2"]
    assert outcome.column("score") == pytest.approx(expected.max(axis=1))


@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
def test_stated_labels_win_and_top_k_lists_the_best_first(classify, tmp_path, encoding):
    (tmp_path / "names.txt").write_bytes("cat\r\ndog \r\nélan\r\n\r\n".encode(encoding or "utf-8"))
    labels = str(tmp_path / "names.txt") if encoding else ["cat", "dog", "élan"]
    outcome = classify(LOGITS, config={"id2label": {"0": "a", "1": "b"}}, labels=labels, top_k=2)
    assert outcome.column("label") == ["dog", "cat", "élan"]
    assert outcome.column("labels") == [["dog", "élan"], ["cat", "élan"], ["élan", "dog"]]
    np.testing.assert_allclose(outcome.column("scores"), np.sort(softmax(LOGITS, axis=1))[:, :0:-1], rtol=1e-6)


def test_one_probability_with_two_labels_is_that_of_the_second(classify):
    outcome = classify(np.float32([[-1], [2]]), ["Sigmoid"], labels=["no", "yes"])
    assert outcome.column("label") == ["no", "yes"]
    assert outcome.column("score") == pytest.approx([expit(1), expit(2)])


@pytest.mark.parametrize("task", ["rerank", "text-classification"])
def test_large_logits_keep_their_order(classify, task):
    scores = classify(LARGE, task=task).column("score")
    assert scores == pytest.approx(expit(LARGE[:, 0].astype(float)), rel=1e-12)
    assert sorted(set(scores)) == scores


@pytest.mark.parametrize(
    "config",
    [{"sbert_ce_default_activation_function": IDENTITY}, {"sentence_transformers": {"activation_fn": IDENTITY}}],
)
def test_a_reranker_gets_the_activation_that_its_config_names(classify, config):
    assert classify(LARGE, config=config, task="rerank").column("score") == [-3, 17, 18, 20]


def test_a_reranker_that_was_trained_as_a_regression_gets_the_sigmoid_of_cross_encoder(classify):
    scores = classify(LOGITS[:, :1], config={"problem_type": "regression"}, task="rerank").column("score")
    assert scores == pytest.approx(expit(LOGITS[:, 0]))


@pytest.mark.parametrize("task", ["rerank", "text-classification"])
def test_one_value_that_could_be_a_logit_or_a_score_is_refused_until_that_is_stated(classify, task):
    with pytest.raises(InputError, match=r"Set model\.activation to sigmoid or none"):
        classify(LARGE, name="y", task=task)
    assert classify(LARGE, name="y", task=task, activation="none").column("score") == [-3, 17, 18, 20]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"name": "y"}, "Nothing says that the 3 values"),
        ({"name": "pooler_output"}, "not one score for each class"),
        ({"config": {"num_classes": 0}}, "has 3 values for each row, and its config.json has 0 labels"),
        ({"labels": ["a", "b"]}, "model.labels has 2 labels"),
        ({"labels": "/nowhere/names.txt"}, "model.labels: there is no file"),
        ({"config": {"id2label": {"1": "a", "2": "b", "3": "c"}}}, "no name for class 0"),
        ({"config": {"sbert_ce_default_activation_function": "torch.nn.Tanh"}}, "Set model.activation"),
        ({"task": "rerank"}, "3 values for a pair, not one score"),
        ({"task": "text-similarity"}, "is not an embedding"),
    ],
)
def test_values_that_are_not_known_to_be_classes_get_no_labels(classify, model, message):
    with pytest.raises(InputError, match=message):
        classify(LOGITS, **model)


def test_a_borderline_flip_is_a_small_error_and_a_sure_one_is_large():
    before = pa.table({"label": ["yes", "yes", "yes"], "score": [0.501, 0.9, 0.7]})
    after = pa.table({"label": ["no", "no", "yes"], "score": [0.502, 0.8, 0.75]})
    assert text_classification.TASK.errors(before, after) == pytest.approx([0.501 - 0.498, 0.9 - 0.2, 0.05])
    before = pa.table({"label": [0], "probabilities": [[0.501, 0.499]]})
    after = pa.table({"label": [1], "probabilities": [[0.498, 0.502]]})
    assert tabular.TASK.errors(before, after) == pytest.approx([0.003])
