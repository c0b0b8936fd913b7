import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import text_model, write_texts
from wattrun.inference.batching.budget import Budget, make_batches
from wattrun.inference.batching.sizing import RUNS, SHARE_OF_JOB, climb
from wattrun.inference.serving.latency import merge_latency, record_latency
from wattrun.inference.tasks.base import Encoded
from wattrun.store.records.results import ShardResult


@given(st.lists(st.integers(1, 80), min_size=1), st.integers(1, 20), st.integers(1, 300), st.booleans())
def test_batches_hold_each_row_once_within_the_budget(lengths, rows, tokens, pads):
    lengths = np.array(lengths)
    batches = make_batches(Encoded(None, {}, lengths, pads), np.arange(len(lengths)), Budget(rows, tokens))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or (len(batch) <= rows and len(batch) * lengths[batch].max() <= tokens)
        assert pads or len(set(lengths[batch])) == 1


def search(pace, job_rows):
    """The batch size that tuning settles on, and the seconds that it would have spent."""
    spent = []

    def measure(budget):
        spent.append(RUNS * budget.rows * pace(budget.rows))
        return pace(budget.rows)

    return climb(Budget(rows=64), measure, lambda budget: budget.rows, job_rows, 10_000).rows, sum(spent)


@pytest.mark.parametrize("best", [8, 64, 1024])
def test_tuning_finds_the_quickest_size(best):
    assert search(lambda rows: 1e-5 * (1 + abs(math.log2(rows / best)) / 4), 10**8)[0] == best


def test_tuning_spends_little_of_a_small_job():
    size, seconds = search(lambda rows: 0.01 / rows + 1e-6, 100_000)
    assert size > 64
    assert seconds <= SHARE_OF_JOB * 100_000 * (0.01 / 64 + 1e-6)


def test_tuning_backs_off_from_a_size_that_does_not_fit():
    assert search(lambda rows: math.inf if rows > 16 else 1e-3 / rows, 10**8)[0] == 16


def test_percentiles_are_those_of_all_requests_and_not_an_average_of_shards():
    fast, slow = np.linspace(0.001, 0.002, 900), np.linspace(0.1, 0.2, 100)
    results = [
        ShardResult(rows=1, provider="", precision="fp32", latency=record_latency(seconds, sizes))
        for seconds, sizes in [(fast, [1, 2]), (slow, [9])]
    ]
    merged = merge_latency([ShardResult.model_validate_json(result.model_dump_json()) for result in results])
    expected = np.percentile([*fast, *slow], [50, 95, 99]) * 1000
    assert [merged[f"p{share}_ms"] for share in (50, 95, 99)] == pytest.approx(expected, rel=0.015)
    assert (merged["mean_batch_size"], merged["max_batch_size"]) == (4, 9)
    assert merge_latency([ShardResult(rows=1, provider="", precision="fp32")]) is None


def test_a_replay_is_paced_counts_the_wait_and_gives_the_same_rows(job, tmp_path):
    model, data = text_model(tmp_path / "m"), write_texts(tmp_path / "t.parquet", 300)
    live = job(model, data, id="id", request_rate=600, max_wait_ms=40, batch_size=100)
    with live.engine() as engine:
        started = time.monotonic()
        result = live.run_shard(engine, live.shards[0])
        assert time.monotonic() - started > 0.4
    latency = merge_latency([result])
    assert sum(result.latency.requests.values()) == 300
    assert latency["p50_ms"] > 10
    assert latency["mean_batch_size"] > 5
    offline = job(model, data, id="id").run()
    np.testing.assert_allclose(live.read("output")["embedding"].to_pylist(), offline.column("embedding"), atol=1e-6)


def test_a_replay_that_outruns_the_model_loses_no_row(job, tmp_path):
    data = write_texts(tmp_path / "t.parquet", 50_000)
    run = job(text_model(tmp_path / "m"), data, id="id", request_rate=1e9)
    with run.engine() as engine:
        run.run_shard(engine, run.shards[0])
    assert run.shards[0].rows > 4096
    assert run.read("output")["id"].to_pylist() == list(range(run.shards[0].rows))
