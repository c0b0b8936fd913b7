import numpy as np
import pytest

from tests.support.models import (
    FLOAT,
    INT64,
    failing_text_model,
    make_texts,
    node,
    save_model,
    text_model,
    token_vectors,
    unit,
    write_json,
    write_parquet,
    write_texts,
    write_tokenizer,
)
from wattrun.errors import FatalError, InputError


@pytest.mark.parametrize(
    ("shape", "settings"),
    [({}, {}), ({}, {"batch_size": 7}), ({"batch": 4}, {}), ({"batch": 1, "tokens": 40}, {}), ({}, {"workers": 3})],
)
def test_every_row_comes_out_once_in_order_with_its_own_embedding(job, tmp_path, shape, settings):
    outcome = job(
        text_model(tmp_path / "m", **shape), write_texts(tmp_path / "t.parquet", 2501), id="id", **settings
    ).run()
    assert outcome.output.column_names == ["id", "embedding"]
    assert outcome.column("id") == list(range(2501))
    expected = [unit(token_vectors(text).mean(axis=0)) for text in make_texts(2501)]
    np.testing.assert_allclose(outcome.column("embedding"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("stated", "setting", "pool"),
    [
        ("cls_token", None, lambda vectors: vectors[0]),
        ("max_tokens", None, lambda vectors: vectors.max(axis=0)),
        ("cls_token", "last", lambda vectors: vectors[-1]),
    ],
)
def test_pooling_comes_from_the_settings_or_the_config_above_the_onnx_folder(job, tmp_path, stated, setting, pool):
    model = text_model(tmp_path / "m/onnx")
    (tmp_path / "m/onnx/1_Pooling/config.json").unlink()
    write_json(
        tmp_path / "m/1_Pooling/config.json", {"pooling_mode_mean_tokens": False, f"pooling_mode_{stated}": True}
    )
    write_json(tmp_path / "m/modules.json", [{"type": "sentence_transformers.models.Pooling"}])
    outcome = job(model, write_texts(tmp_path / "t.parquet", 9), pooling=setting).run()
    expected = [pool(token_vectors(text)) for text in make_texts(9)]
    np.testing.assert_allclose(outcome.column("embedding"), expected, atol=1e-5)


def test_only_texts_that_lost_tokens_count_as_truncated(job, tmp_path):
    texts = ["bala kone", "bala kone miri", "bala kone miri suto", "bala " * 1_000_000]
    outcome = job(
        text_model(tmp_path / "m"), write_parquet(tmp_path / "t.parquet", {"text": texts}), max_length=5
    ).run()
    assert outcome.results[0].truncated_rows == 2
    expected = [unit(token_vectors(text[:100], 5).mean(axis=0)) for text in texts]
    np.testing.assert_allclose(outcome.column("embedding"), expected, atol=1e-5)


def test_a_max_length_past_the_models_own_is_refused(job, tmp_path):
    model = text_model(tmp_path / "m")
    write_json(tmp_path / "m/config.json", {"max_position_embeddings": 64})
    with pytest.raises(InputError, match="at most 64 tokens"):
        job(model, write_texts(tmp_path / "t.parquet", 2), max_length=65).preflight()


def test_pairs_are_classified_with_the_configs_labels(job, tmp_path):
    """The logits are how many tokens the first text has, and how many the second."""
    write_tokenizer(tmp_path / "m")
    write_json(tmp_path / "m/config.json", {"id2label": {"0": "first", "1": "second"}})
    nodes = [
        node("Gather", ["one_hot", "token_type_ids"], ["sides"]),
        node("Cast", ["attention_mask"], ["mask"], to=FLOAT),
        node("Einsum", ["mask", "sides"], ["logits"], equation="bt,bts->bs"),
    ]
    inputs = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (INT64, ["batch", "tokens"]))
    model = save_model(
        tmp_path / "m", nodes, inputs, {"logits": (FLOAT, ["batch", 2])}, {"one_hot": np.eye(2, dtype="f")}
    )
    data = write_parquet(tmp_path / "t.parquet", {"a": ["bala kone", "bala"], "b": ["miri", "miri suto miri"]})
    outcome = job(model, data, task="text-classification", columns=["a", "b"]).run()
    assert outcome.column("label") == ["first", "second"]
    assert outcome.column("score") == pytest.approx([1 / (1 + np.exp(-2)), 1 / (1 + np.exp(-1))])


@pytest.mark.parametrize("rate", [None, 50_000])
def test_bad_rows_are_set_aside_with_their_reasons_and_the_rest_finish(job, tmp_path, rate):
    texts = make_texts(100)
    texts[0], texts[70] = "bala poison", None
    data = write_parquet(tmp_path / "t.parquet", {"key": [f"k{row}" for row in range(100)], "text": texts})
    outcome = job(failing_text_model(tmp_path / "m"), data, id="key", max_rejected_rows=2, request_rate=rate).run()
    assert outcome.column("key") == [f"k{row}" for row in range(100) if row not in (0, 70)]
    assert [(row["key"], row["source"], row["row"]) for row in outcome.rejects] == [
        ("k0", "t.parquet", 0),
        ("k70", "t.parquet", 70),
    ]
    assert "out of data bounds" in outcome.rejects[0]["reason"]
    assert outcome.rejects[1]["reason"] == "text is missing"
    assert (outcome.results[0].rows, outcome.results[0].rejected_rows) == (98, 2)


def test_too_many_rejects_fail_the_shard_and_leave_only_the_rejects(job, tmp_path):
    run = job(failing_text_model(tmp_path / "m"), write_parquet(tmp_path / "t.parquet", {"text": ["bala", "poison"]}))
    with pytest.raises(FatalError, match=r"max_rejected_rows.*t\.parquet row 1: the model failed"):
        run.run()
    assert (len(run.read("output")), len(run.read("rejects"))) == (0, 1)


def test_a_shard_with_only_bad_rows_has_the_same_schema_as_the_others(job, tmp_path):
    data = write_parquet(tmp_path / "t.parquet", {"text": [None] * 16 + ["bala"] * 16})
    outcome = job(text_model(tmp_path / "m"), data, workers=2, max_rejected_rows=16).run()
    assert [result.rows for result in outcome.results] == [0, 16]
    assert outcome.column("row") == list(range(16, 32))
