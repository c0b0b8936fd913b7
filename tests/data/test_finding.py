import json
import os
import struct
import zlib

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support.models import write_parquet
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import match


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


@pytest.mark.parametrize("pattern", ["", "/**/*.csv", "/*"])
def test_links_are_followed_but_not_in_circles(plan, tmp_path, pattern):
    write(tmp_path, {"d/a.csv": "text\na", "b.csv": "text\nb", "far/c.csv": "text\nc"})
    for link, target in {"d/b.csv": "../b.csv", "d/sub": "../far", "far/round": "."}.items():
        (tmp_path / link).symlink_to(target)
    assert plan(f"{tmp_path}/d{pattern}").keys["source"] == ["a.csv", "b.csv", "sub/c.csv"]


@pytest.mark.parametrize(("target", "message"), [("gone.csv", "a link to nothing"), ("a.csv", "would be read twice")])
def test_a_link_that_would_lose_or_double_rows_is_refused(plan, tmp_path, target, message):
    (write(tmp_path, {"a.csv": "text\na"}) / "latest.csv").symlink_to(target)
    with pytest.raises(InputError, match=message):
        plan(tmp_path)


def test_data_is_read_whatever_it_is_called_or_lies_beside(plan, tmp_path):
    data = {"a.jsonl": '{"text": "a"}', "b.json": '{"text": "b"}', "c.txt": "c", "license.csv": "text\nd"}
    write(tmp_path, data | {"README.md": "Notes", "LICENSE": "Free", "_SUCCESS": ""})
    assert plan(tmp_path).values == {"text": ["a", "b", "c", "d"]}


@pytest.mark.parametrize("name", ["meta.json", "chat.log", "readme.txt"])
def test_a_file_that_may_hold_rows_is_never_passed_over(plan, tmp_path, name):
    with pytest.raises(InputError, match=f"{name}.*(glob|move it)"):
        plan(write(tmp_path, {"a.txt": "a", name: '{"size": 1}'}))


def test_a_replaced_file_of_the_same_size_and_time_is_read_anew(plan, tmp_path):
    sources = []
    for text in "ab":
        os.utime(write(tmp_path, {"t.csv": f"text\n{text}"}) / "t.csv", (1, 1))
        assert plan(tmp_path / "t.csv", scratch=tmp_path / "scratch").values == {"text": [text]}
        sources += match(Location(f"{tmp_path}/t.csv"))
    old, new = sources
    assert not new.same_content(old)
    assert new.same_content(new.but(uri="gs://staged/0123/t.csv"))
    assert new.same_content(old.but(stamp=""))


def test_row_groups_count_where_the_footer_says_none(plan, tmp_path):
    file = write_parquet(tmp_path / "t.parquet", {"x": [1.0, 2.0, 3.0]})
    file.write_bytes(file.read_bytes().replace(b"\x16\x06\x19\x1c", b"\x16\x00\x19\x1c", 1))
    assert plan(file, "numbers").values == {"x": [1, 2, 3]}


def test_partition_folders_give_their_columns(plan, tmp_path):
    write_parquet(tmp_path / "shop=a%2Fb/t.parquet", {"body": ["x"]})
    write(tmp_path, {"shop=007/t.csv": "n,body\n1,y", "shop=__HIVE_DEFAULT_PARTITION__/t.jsonl": '{"body": "z"}'})
    found = plan(tmp_path, keep="shop")
    assert (found.keys["shop"], found.values) == (["007", None, "a/b"], {"body": ["y", "z", "x"]})


@pytest.fixture
def delta(tmp_path):
    rows = pa.table({"id": [1, 2, 3, 4], "text": list("abcd"), "shop": ["x y", "x y", "z", "z"]})
    write_deltalake(tmp_path / "a table", rows, partition_by=["shop"])
    DeltaTable(tmp_path / "a table").delete("id = 2")
    return tmp_path / "a table"


@pytest.mark.parametrize(("part", "ids"), [("", [1, 3, 4]), ("/*/*.parquet", [1, 3, 4]), ("/shop=x*", [1])])
def test_a_delta_table_gives_only_its_live_rows(plan, delta, part, ids):
    assert plan(f"{delta}{part}", id="id,shop").keys == {"id": ids, "shop": ["x y", "z", "z"][: len(ids)]}


def test_a_delta_table_is_read_from_cloud_storage(plan, tmp_path, gcs):
    for ids, mode in (([1, 2], "error"), ([3], "overwrite")):
        write_deltalake(tmp_path / "t", pa.table({"id": ids, "text": ["a"] * len(ids)}), mode=mode)
    for path in filter(os.path.isfile, (tmp_path / "t").rglob("*")):
        Location(f"{gcs}/{path.relative_to(tmp_path)}").write_bytes(path.read_bytes())
    assert plan(f"{gcs}/t", id="id").keys == {"id": [3]}


def test_a_delta_table_that_lacks_a_file_is_refused(plan, delta):
    next(delta.glob("shop=z/*")).unlink()
    with pytest.raises(InputError, match="which is missing"):
        plan(delta)


def test_rows_in_a_deletion_vector_stay_deleted(plan, tmp_path):
    file = write_parquet(tmp_path / "t/p.parquet", {"text": list("abcde")})
    # One 32-bit Roaring bitmap, with one container that holds rows 1 and 3.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 3)
    stored = tmp_path / "t/deletion_vector_00000000-0000-0000-0000-000000000000.bin"
    stored.write_bytes(b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap), "cardinality": 2}
    schema = {"type": "struct", "fields": [{"name": "text", "type": "string", "nullable": True, "metadata": {}}]}
    features = {f"{side}Features": ["deletionVectors"] for side in ("reader", "writer")}
    about = {"id": "t", "format": {"provider": "parquet", "options": {}}, "partitionColumns": [], "configuration": {}}
    added = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}, "modificationTime": 0}
    actions = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features},
        {"metaData": about | {"schemaString": json.dumps(schema)}},
        {"add": added | {"dataChange": True, "deletionVector": vector, "stats": '{"numRecords": 5}'}},
    ]
    write(tmp_path, {f"t/_delta_log/{0:020}.json": "\n".join(map(json.dumps, actions))})
    found = plan(tmp_path / "t")
    assert (found.keys["row"], found.values["text"]) == ([0, 2, 4], ["a", "c", "e"])
    sample = plan(tmp_path / "t", limit=2)
    assert ["abcde"[row] for row in sample.keys["row"]] == sample.values["text"]


@pytest.mark.parametrize(
    ("marker", "name"), [(".hoodie/hoodie.properties", "Hudi"), ("metadata/1.metadata.json", "Iceberg")]
)
@pytest.mark.parametrize("part", ["", "/data"])
def test_other_table_formats_are_refused_by_name(plan, tmp_path, marker, name, part):
    write_parquet(write(tmp_path, {marker: ""}) / "data/p.parquet", {"text": ["a"]})
    with pytest.raises(InputError, match=f"{name} table"):
        plan(f"{tmp_path}{part}")
