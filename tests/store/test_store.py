import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from wattrun.errors import FatalError, InputError
from wattrun.store.location import Location
from wattrun.store.matching import match
from wattrun.store.records.workers import Release
from wattrun.store.staging import code_archive


@pytest.fixture(params=["folder", "bucket"])
def root(request, tmp_path):
    return Location(str(tmp_path) if request.param == "folder" else request.getfixturevalue("gcs")) / "root"


def test_records_read_back_and_a_missing_one_is_none(root):
    records = [Release(vm=name, at=1.5) for name in ("a", "b")]
    assert root.read_all(Release) == []
    for record in records:
        (root / f"{record.vm}.json").write(record)
    assert root.read_all(Release) == records
    assert (root / "c.json").find(Release) is None


def test_a_failed_write_leaves_the_old_content(root):
    (root / "rows").write_bytes(b"old")

    def write_half():
        with (root / "rows").writing() as stream:
            stream.write(b"half")
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_half()
    assert (root / "rows").read_bytes() == b"old"
    assert len(root.fs.ls(root.uri)) == 1


def test_the_first_writer_wins(root):
    first = Release(vm="a", at=1)
    assert (root / "once.json").write_once(first) == first
    assert (root / "once.json").write_once(Release(vm="b", at=2)) == first


def test_writers_that_race_for_one_record_all_get_the_winners(tmp_path):
    start = threading.Barrier(8)

    def race(vm):
        start.wait()
        return [Location(str(tmp_path / f"{lap}.json")).write_once(Release(vm=vm, at=lap)) for lap in range(50)]

    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(race, "abcdefgh"))
    assert seen == [sorted(Location(str(tmp_path)).read_all(Release), key=lambda record: record.at)] * 8


def test_an_empty_store_is_reachable_and_a_mistyped_bucket_is_named(gcs):
    Location(f"{gcs}/results").check_reachable()
    with pytest.raises(InputError, match="no bucket named mistyped"):
        Location("gs://mistyped/results").check_reachable()


def test_a_record_from_a_newer_release_is_refused_by_name(root):
    (root / "new.json").write_bytes(b'{"format_version": 3, "vm": "a", "at": 1}')
    with pytest.raises(FatalError, match=r"new\.json cannot be read: .*newer wattrun"):
        (root / "new.json").read(Release)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("day1/a.csv", ["a.csv"]),
        ("day1", ["a.csv", "b [2].csv", "deep/c.csv"]),
        ("day1/b [2].csv", ["b [2].csv"]),
        ("day*/a.csv", ["day1/a.csv", "day2/a.csv"]),
        ("day?", ["day1/a.csv", "day1/b [2].csv", "day1/deep/c.csv", "day2/a.csv"]),
        ("**/c.csv", ["day1/deep/c.csv"]),
        ("day3", []),
    ],
)
def test_files_folders_and_globs_match_each_data_file_once(root, pattern, names):
    for name in ("day1/a.csv", "day1/b [2].csv", "day1/deep/c.csv", "day1/_SUCCESS", "day1/.a.csv.crc", "day2/a.csv"):
        (root / name).write_bytes(b"123")
    found = match(root / pattern)
    assert [source.name for source in found] == names
    assert all(root.at(source.uri).read_bytes() == b"123" for source in found)


def test_the_code_archive_is_reproducible_and_holds_only_the_worker():
    archive = code_archive()
    files = zipfile.ZipFile(io.BytesIO(archive)).infolist()
    assert {file.date_time for file in files} == {(1980, 1, 1, 0, 0, 0)}
    assert "wattrun/worker/__main__.py" in {file.filename for file in files}
    assert not [file for file in files if "airflow" in file.filename or file.filename.endswith(".pyc")]
