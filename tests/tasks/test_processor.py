import numpy as np
import pytest

from tests.support.models import text_model, token_vectors, unit, write_parquet
from wattrun.errors import InputError

JOINS = """
def preprocess(columns):
    return {"text": [title + " " + body for title, body in zip(columns["title"], columns["body"])]}
"""
TOKENISES = """
import subprocess
print("loading")

def preprocess(columns):
    print("working")
    subprocess.run(["echo", "a child"])
    return dict.fromkeys(["input_ids", "attention_mask"], [[1, 1]] * len(columns["title"]))
"""


@pytest.fixture
def processed(job, tmp_path):
    def make(code, **settings):
        (tmp_path / "own.py").write_text(code)
        data = write_parquet(
            tmp_path / "t.parquet", {"title": [None, "bala", "kone"], "body": ["", "miri", "suto " * 9]}
        )
        settings |= {"processor": str(tmp_path / "own.py"), "columns": ["title", "body"]}
        return job(text_model(tmp_path / "m"), data, **settings)

    return make


def test_a_processors_text_goes_to_the_tokenizer_with_the_prompt_and_limit(processed):
    outcome = processed(JOINS, prompt="tela ", max_length=6, max_rejected_rows=1).run()
    expected = [unit(token_vectors(text).mean(axis=0)) for text in ("tela bala miri", "tela kone suto suto")]
    np.testing.assert_allclose(outcome.column("embedding"), expected, atol=1e-5)
    assert outcome.results[0].truncated_rows == 1
    assert [(row["row"], "own.py:3: TypeError" in row["reason"]) for row in outcome.rejects] == [(0, True)]


def test_truncation_is_unknown_when_a_processor_tokenises_and_its_prints_go_to_stderr(processed, capfd):
    assert processed(TOKENISES).run().results[0].truncated_rows is None
    print("the result")
    out, err = capfd.readouterr()
    assert out == "the result\n"
    assert set(err.splitlines()) >= {"loading", "working", "a child"}


def test_a_limit_that_a_processor_would_not_apply_is_refused(processed):
    with pytest.raises(InputError, match=r"model\.max_length has no effect"):
        processed(TOKENISES, max_length=4).preflight()
