import os
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.models import text_model, write_parquet, write_texts
from wattrun.data.sharding import shard_sizes
from wattrun.errors import InputError
from wattrun.store.location import Location


@pytest.fixture
def model(tmp_path):
    return text_model(tmp_path / "m")


@given(st.integers(1, 10**7), st.integers(1, 100), st.integers(1, 10**6))
def test_shards_hold_every_row_and_give_even_work(total, workers, group_rows):
    sizes = shard_sizes(total, workers, "text", 100, group_rows)
    shares = [sum(sizes[worker::workers]) for worker in range(workers)]
    assert sum(sizes) == total
    assert 0 < min(sizes) <= max(sizes) <= 32_768
    assert max(shares) - min(shares) <= 16


def test_a_tiny_job_is_one_shard():
    assert shard_sizes(16, 4, "text", 100, 16) == [16]


def test_one_large_row_group_of_texts_still_gives_each_worker_shards_to_be_helped_with():
    assert shard_sizes(32_768, 4, "text", 100, 32_768) == [1024] * 32


def test_the_sample_is_spread_out_and_stands_for_every_row(job, model, tmp_path):
    sample = job(model, write_texts(tmp_path / "t.parquet", 4000), workers=2).sample
    rows = [row for shard in sample for part in shard.parts for row in range(part.start, part.stop)]
    assert len(rows) == len(set(rows)) == 512
    assert (rows[0], {row // 1000 for row in rows}) == (0, {0, 1, 2, 3})
    assert sum(shard.stands_for for shard in sample) == 4000


def test_a_folder_of_mixed_formats_gives_one_schema_and_passes_over_notes(job, model, tmp_path):
    write_parquet(
        tmp_path / "d/a.parquet", {"id": pa.array([1], pa.int32()), "text": pa.array(["bala"]).dictionary_encode()}
    )
    write_parquet(tmp_path / "d/b/000000", {"Text": pa.array(["kone"], pa.large_string()), "ID": [2]})
    files = {
        "c.csv": "id,text\n003,miri\n",
        "d.jsonl": '{"id": 4, "text": "suto"}',
        "README.md": "",
        "_meta.json": "{}",
    }
    for name, content in files.items():
        (tmp_path / "d" / name).write_text(content)
    assert job(model, tmp_path / "d", id="id").run().column("id") == ["1", "2", "003", "4"]
    assert job(model, tmp_path / "d").run().column("source") == ["a.parquet", "b/000000", "c.csv", "d.jsonl"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", "id,body\n1,bala\n", r"b\.csv has no column text"),
        ("b.parquet", "not parquet", r"b\.parquet is not a readable Parquet file"),
        ("b.npy", "not numpy", r"b\.npy is not a readable \.npy file"),
        ("b.xlsx", "", r"b\.xlsx is not Parquet, CSV"),
    ],
)
def test_every_file_is_checked_when_the_shards_are_cut(job, model, tmp_path, name, content, message):
    write_texts(tmp_path / "d/a.parquet", 5)
    (tmp_path / "d" / name).write_text(content)
    with pytest.raises(InputError, match=message):
        job(model, tmp_path / "d", columns=["text"])


@pytest.mark.parametrize("change", [lambda path: write_texts(path, 99), lambda path: os.utime(path, (1, 1)), os.unlink])
def test_a_file_that_changed_since_planning_gives_no_rows(job, model, tmp_path, change):
    run = job(model, write_texts(tmp_path / "t.parquet", 100))
    with run.engine() as engine:
        change(tmp_path / "t.parquet")
        with pytest.raises(InputError, match="changed or removed after the run was planned"):
            run.run_shard(engine, run.shards[0])
    assert not len(run.read("output"))


@pytest.mark.parametrize("rate", [None, 50_000])
def test_an_aborted_shard_leaves_nothing_and_can_run_again(job, model, tmp_path, rate):
    run, counts = job(model, write_texts(tmp_path / "t.parquet", 1000), id="id", request_rate=rate), []
    with run.engine() as engine:
        with pytest.raises(SystemExit):
            run.run_shard(engine, run.shards[0], sys.exit)
        assert not list((run.folder / "output").iterdir())
        run.run_shard(engine, run.shards[0], counts.append)
    assert sum(counts) == 1000
    assert run.read("output")["id"].to_pylist() == list(range(1000))


def test_a_plain_job_imports_no_slow_library(model, tmp_path):
    (tmp_path / "t.csv").write_text("text\nbala\nkone\n")
    script = (
        "import sys; from tests.support.engines import Job; run = Job(*sys.argv[1:])\n"
        "with run.engine() as engine: engine.adopt(engine.propose()); run.run_shard(engine, run.shards[0])\n"
        "print({'pandas', 'onnx', 'deltalake'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, tmp_path, model, tmp_path / "t.csv"]
    assert subprocess.check_output(command, text=True) == "set()\n"


def test_models_and_data_are_read_from_cloud_storage(job, model, tmp_path, gcs):
    write_texts(tmp_path / "d/a.parquet", 40)
    (tmp_path / "d/b.csv").write_text("id,text\n40,bala\n")
    for path in filter(os.path.isfile, tmp_path.glob("[md]/**/*")):
        Location(f"{gcs}/{path.relative_to(tmp_path)}").write_bytes(path.read_bytes())
    run = job(f"{gcs}/m/model.onnx", f"{gcs}/d", id="id", workers=2)
    assert run.run().output == job(model, tmp_path / "d", id="id", workers=2).run().output
    Location(f"{gcs}/d/a.parquet").write_bytes(write_texts(tmp_path / "new.parquet", 50).read_bytes())
    with pytest.raises(InputError, match="changed or removed"):
        run.run()
