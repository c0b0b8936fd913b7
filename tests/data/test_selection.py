import numpy as np
import pyarrow as pa
import pytest

from tests.support.models import text_model, write_parquet
from wattrun.data.cells import to_numbers
from wattrun.data.reading import distinct_values, rejected_positions
from wattrun.errors import InputError
from wattrun.store.location import Location


@pytest.fixture
def folder(tmp_path):
    """Each text says which row of which file it is."""
    texts = {name: [f"{name} {row}" for row in range(3000)] for name in ("a.parquet", "b.csv")}
    write_parquet(tmp_path / "d/a.parquet", {"text": texts["a.parquet"], "label": [0, 1] * 1500}, row_group_size=700)
    (tmp_path / "d/b.csv").write_text("text,label\n" + "".join(f"{text},x\n" for text in texts["b.csv"]))
    return tmp_path / "d"


def test_a_limit_takes_the_same_rows_from_across_the_files_with_their_true_numbers(plan, folder):
    sample = plan(folder, limit=200, workers=3)
    origins = list(zip(sample.keys["source"], sample.keys["row"], strict=True))
    assert (
        [f"{source} {row}" for source, row in origins]
        == sample.values["text"]
        == plan(folder, limit=200).values["text"]
    )
    assert len(set(origins)) == 200
    assert len({(source, row // 500) for source, row in origins}) == 12
    assert len(plan(folder, limit=10**9).keys["row"]) == 6000


def test_a_limit_samples_arrays_and_images(plan, tmp_path):
    np.save(tmp_path / "t.npy", np.arange(100.0))
    sample = plan(tmp_path / "t.npy", "numbers", limit=5)
    assert sample.values["array"] == sample.keys["row"] != list(range(5))
    for number in range(9):
        (tmp_path / f"kind={number % 2}").mkdir(exist_ok=True)
        (tmp_path / f"kind={number % 2}/{number}.png").write_bytes(bytes([number]))
    sample = plan(tmp_path / "*/*.png", "images", limit=4, keep="kind")
    assert [str(image[0] % 2) for image in sample.values["image"]] == sample.keys["kind"]
    assert len(sample.keys["kind"]) == 4


def test_whole_files_keeps_each_shard_to_one_file(plan, folder):
    found = plan(folder, workers=2, whole_files=True)
    assert {len(shard.parts) for shard in found.shards} == {1}
    assert found.keys == plan(folder).keys


def test_a_label_is_copied_under_another_name_in_one_type(plan, folder):
    found = plan(folder, also={"expected": "Label"})
    assert list(found.keys) == ["source", "row", "expected"]
    assert found.keys["expected"] == ["0", "1"] * 1500 + ["x"] * 3000
    assert distinct_values(found.shards, found.reading, "expected", Location) == ["0", "1", "x"]


def test_labels_in_text_become_numbers():
    assert to_numbers(pa.array(["1,5", "2.000", "", "many", None])).to_pylist() == [1.5, 2000, None, None, None]


def test_copied_columns_are_never_taken_for_features(plan, tmp_path):
    file = write_parquet(tmp_path / "t.parquet", {"shop": ["a"], "n": [1], "text": ["x"], "gold": ["y"], "body": ["z"]})
    with pytest.raises(InputError, match=r"Set data\.columns"):
        plan(file, id="shop", keep="text", also={"expected": "gold"})
    found = plan(file, "numbers", id=["shop", "n"], keep="text", also={"expected": "gold"})
    assert (found.reading.columns, list(found.keys)) == (["body"], ["shop", "n", "text", "expected"])


def test_several_ids_and_kept_columns_reach_the_output_and_name_a_rejected_row(job, tmp_path):
    columns = {"shop": ["a", "a", "b"], "n": [1, 2, 1], "text": ["bala", None, "kone"], "tags": [["x"], [], ["y", "z"]]}
    data = write_parquet(tmp_path / "t.parquet", columns)
    outcome = job(text_model(tmp_path / "m"), data, id="shop, n", keep="tags", max_rejected_rows=1).run()
    assert outcome.output.drop("embedding").to_pydict() == {
        "shop": ["a", "b"],
        "n": [1, 1],
        "tags": [["x"], ["y", "z"]],
    }
    assert list(outcome.rejects[0].items())[:4] == [("shop", "a"), ("n", 2), ("source", "t.parquet"), ("row", 1)]
    assert outcome.results[0].first_rejection.startswith("t.parquet row 1 (shop a, n 2): ")


@pytest.mark.parametrize("limit", [None, 20])
def test_rejected_rows_are_found_by_their_place_in_the_shard(job, plan, tmp_path, limit):
    (tmp_path / "d").mkdir()
    for name in "ab":
        (tmp_path / f"d/{name}.jsonl").write_text('{"id": 1, "text": "bala"}\n{broken\n{"id": 2, "text": "kone"}\n' * 5)
    settings = {"id": "id", "limit": limit, "max_rejected_rows": 10}
    run = job(text_model(tmp_path / "m"), tmp_path / "d", **settings)
    assert run.run().results[0].first_rejection.startswith("a.jsonl line ")
    broken = [place for place, id in enumerate(plan(tmp_path / "d", **settings).keys["id"]) if id is None]
    (rejects,) = run.folder.glob("rejects/*")
    assert rejected_positions(run.shards[0], Location(str(rejects))).tolist() == broken != []


@pytest.mark.parametrize("options", [{"store_schema": False}, {}])
def test_long_cells_that_repeat_are_decoded_a_few_at_a_time(tmp_path, plan, options):
    texts = pa.DictionaryArray.from_arrays(np.zeros(200, np.int32), ["x" * 600_000])
    chunks = plan(write_parquet(tmp_path / "t.parquet", {"text": texts}, **options)).chunks
    assert sum(map(len, chunks)) == 200
    assert max(map(len, chunks)) * 600_000 < 50 << 20
