"""Texts are embedded as the model's files say, or not at all."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.models import (
    FLOAT,
    INT64,
    make_texts,
    node,
    save_model,
    text_model,
    text_weights,
    token_vectors,
    unit,
    write_json,
    write_parquet,
    write_tokenizer,
)
from wattrun.errors import InputError
from wattrun.inference.loaded import LoadedModel
from wattrun.inference.providers import Provider

TEXTS = make_texts(9)
PROMPTS = {"prompts": {"query": "bala kone ", "document": "miri "}, "default_prompt_name": "query"}
DENSE = [{"type": f"sentence_transformers.models.{step}"} for step in ("Transformer", "Pooling", "Dense")]


@pytest.fixture
def data(tmp_path):
    return write_parquet(tmp_path / "t.parquet", {"text": TEXTS, "other": TEXTS[::-1]})


def with_files(model, files):
    for name, content in files.items():
        write_json(model.parent / name, content)
    return model


def mean_of(text, limit=None, skip=0):
    return unit(token_vectors(text, limit)[skip:].mean(axis=0))


def two_outputs(folder, tokens, pooled):
    """The second output is the largest of each number over the first two tokens."""
    write_tokenizer(folder)
    nodes = [
        node("Gather", ["table", "input_ids"], ["looked_up"]),
        node("MatMul", ["looked_up", "mix"], ["mixed"]),
        node("Tanh", ["mixed"], [tokens]),
        node("Gather", [tokens, "two"], ["start"], axis=1),
        node("ReduceMax", ["start"], [pooled], axes=[1], keepdims=0),
    ]
    inputs = dict.fromkeys(["input_ids", "attention_mask"], (INT64, ["n", "t"]))
    outputs = {tokens: (FLOAT, ["n", "t", 32]), pooled: (FLOAT, ["n", 32])}
    return save_model(folder, nodes, inputs, outputs, text_weights() | {"two": [0, 1]})


@pytest.mark.parametrize(
    ("files", "settings", "expected"),
    [
        ({"sentence_bert_config.json": {"max_seq_length": 6}}, {}, lambda text: mean_of(text, 6)),
        ({"config.json": {"model_type": "longformer", "max_position_embeddings": 8}}, {}, lambda t: mean_of(t, 6)),
        ({"config_sentence_transformers.json": PROMPTS}, {}, lambda text: mean_of(f"bala kone {text}")),
        ({"config_sentence_transformers.json": PROMPTS}, {"prompt": "suto "}, lambda text: mean_of(f"suto {text}")),
        ({"config_sentence_transformers.json": PROMPTS}, {"prompt": ""}, mean_of),
        ({"config_sentence_transformers.json": {"truncate_dim": 4}}, {}, lambda text: mean_of(text)[:4]),
        (
            {"1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False}},
            {"prompt": "bala kone "},
            lambda text: mean_of(f"bala kone {text}", skip=3),
        ),
    ],
)
def test_the_files_and_settings_decide_the_embedding(job, tmp_path, data, files, settings, expected):
    outcome = job(with_files(text_model(tmp_path / "m"), files), data, **settings).run()
    np.testing.assert_allclose(outcome.column("embedding"), [*map(expected, TEXTS)], atol=1e-5)


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"1_Pooling/config.json": {}}, {}, r"Set model\.pooling"),
        ({"1_Pooling/config.json": {"pooling_mode": ["mean", "max"]}}, {}, "pools by mean and max"),
        ({"tokenizer_config.json": {"model_max_length": 1e30}}, {}, r"Set model\.max_length"),
        ({"modules.json": DENSE}, {"pooling": "mean"}, "has the step Dense"),
        ({"modules.json": [{"type": "custom.Transformer"}]}, {}, r"has the step custom\.Transformer"),
        ({"config_sentence_transformers.json": {"default_prompt_name": "query"}}, {}, r"Set model\.prompt"),
        ({"config.json": [1]}, {}, "does not hold named settings"),
        ({}, {"columns": ["text", "other"]}, "reads one text from each row"),
        ({}, {"columns": ["text"], "task": "text-similarity"}, "reads two texts from each row"),
        ({}, {"prompt": ["bala ", "kone "]}, "Give one prompt"),
        ({}, {"prompt": "bala kone ", "max_length": 4}, "leaves no room"),
        ({}, {"output": "pooled"}, "only these outputs: last_hidden_state"),
        ({}, {"top_k": 2}, r"model\.top_k has no effect"),
        ({}, {"task": "text-classification"}, "not one score for each class"),
    ],
)
def test_what_is_unknown_or_cannot_be_done_is_refused(job, tmp_path, data, files, settings, message):
    with pytest.raises(InputError, match=message):
        job(with_files(text_model(tmp_path / "m"), files), data, **settings).preflight()


@pytest.mark.parametrize(
    ("names", "settings", "pooled_in_graph"),
    [
        (("token_embeddings", "sentence_embedding"), {}, True),
        (("token_embeddings", "sentence_embedding"), {"pooling": "mean"}, False),
        (("last_hidden_state", "pooler_output"), {}, False),
        (("sparse", "dense"), {"output": "dense"}, True),
    ],
)
def test_of_several_outputs_the_known_or_stated_one_is_used(job, tmp_path, data, names, settings, pooled_in_graph):
    outcome = job(two_outputs(tmp_path / "m", *names), data, **settings).run()
    expected = [unit(token_vectors(text)[:2].max(axis=0)) if pooled_in_graph else mean_of(text) for text in TEXTS]
    np.testing.assert_allclose(outcome.column("embedding"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"Set model\.output .*sparse .*dense"),
        ({"output": "dense", "pooling": "cls"}, r"model\.pooling has no effect"),
        ({"output": "dense", "prompt": "bala "}, "leaves prompts out"),
    ],
)
def test_outputs_of_unknown_names_are_not_guessed_at(job, tmp_path, data, settings, message):
    model = with_files(two_outputs(tmp_path / "m", "sparse", "dense"), {"1_Pooling/config.json": {"include_prompt": 0}})
    with pytest.raises(InputError, match=message):
        job(model, data, **settings).preflight()


def test_similarity_embeds_each_text_alone_with_its_own_prompt(job, tmp_path, data):
    settings = {"task": "text-similarity", "columns": ["text", "other"], "prompt": ["bala ", "miri suto "]}
    outcome = job(text_model(tmp_path / "m"), data, max_length=20, **settings).run()
    pairs = [(f"bala {first}", f"miri suto {second}") for first, second in zip(TEXTS, TEXTS[::-1], strict=True)]
    assert outcome.column("score") == pytest.approx([mean_of(a, 20) @ mean_of(b, 20) for a, b in pairs], abs=1e-5)
    assert outcome.results[0].truncated_rows == sum(max(len(text.split()) for text in pair) > 18 for pair in pairs)
    assert not outcome.warnings


def test_a_worker_obeys_what_was_resolved(job, tmp_path, data):
    workload = job(text_model(tmp_path / "m"), data).workload
    resolved = LoadedModel(workload, Provider(1)).resolved
    assert resolved.model_dump(exclude_none=True) == {
        "inputs": {"input_ids": ["text"]},
        "max_length": 512,
        "prompt": [""],
        "output": "last_hidden_state",
        "pooling": "mean",
        "normalize": True,
    }
    model = LoadedModel(replace(workload, resolved=resolved.but(max_length=4, pooling="max")), Provider(1))
    _, answers = model.predictor.answer(model.first.encoded, [np.array([0])]).in_order()
    np.testing.assert_allclose(answers["embedding"][0].as_py(), unit(token_vectors(TEXTS[0], 4).max(axis=0)), atol=1e-5)
