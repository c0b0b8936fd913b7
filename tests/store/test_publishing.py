import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wattrun.errors import InputError
from wattrun.store import turns
from wattrun.store.location import Location
from wattrun.store.publishing import MARKER, Marker, publish


@pytest.fixture(params=["folder", "bucket"])
def root(request, tmp_path):
    return Location(str(tmp_path) if request.param == "folder" else request.getfixturevalue("gcs"))


def a_run(root, name, files):
    """Returns its rows, and what publishes them."""
    parts = [root / f"{name}/part-{number}.parquet" for number in range(files)]
    for part in parts:
        with part.writing() as stream:
            pq.write_table(pa.table({"row": [f"{name} {part.name}"]}), stream)
    return [f"{name} {part.name}" for part in parts], lambda: publish(parts, files, name, root / "out")


def vouched_for(root):
    """The rows that a plain reader gets, if the marker is there."""
    if (root / "out" / MARKER).find(Marker):
        return pq.read_table((root / "out").uri.removeprefix("gs://"), filesystem=root.fs)["row"].to_pylist()
    return None


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_the_old_rows_or_after_a_retry_the_new(root, monkeypatch):
    (old, publish_old), (new, publish_new) = a_run(root, "old", 3), a_run(root, "new", 2)
    seen = []
    for last in itertools.count():
        publish_old()
        steps = itertools.count()

        def mortal(change, steps=steps, last=last):
            def call(*args, **options):
                if next(steps) >= last:  # Nothing happens after a kill, not even the cleaning up.
                    raise Killed
                return change(*args, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("write_bytes", "clone_from", "move_to", "remove"):
                patch.setattr(Location, name, mortal(getattr(Location, name)))
            try:
                publish_new()
                break
            except Killed:
                seen.append(vouched_for(root))
        publish_new()
        assert vouched_for(root) == new
        assert len((root / "out").names()) == 3
    assert [rows for rows, _ in itertools.groupby(seen)] == [old, None, new]


def test_runs_that_publish_at_once_leave_the_rows_of_one(root):
    runs, start = [a_run(root, f"run{number}", number + 2) for number in range(3)], threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda run: (start.wait(), run[1]()), runs))
    assert vouched_for(root) in [rows for rows, _ in runs]


def test_a_publisher_that_died_holds_the_next_up_only_for_a_while(root, monkeypatch):
    monkeypatch.setattr(turns, "ABANDONED_SECONDS", 3)
    (root / "out/_wattrun-turn-dead").write(turns._Flag(at=turns.time.time() - 2.5, shared=False))
    rows, publish_them = a_run(root, "run", 1)
    publish_them()
    assert vouched_for(root) == rows


def test_other_files_are_left_alone(root):
    (root / "out/_notes.txt").write_bytes(b"mine")
    for name in ("first", "second"):
        a_run(root, name, 1)[1]()
    assert (root / "out/_notes.txt").read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["_SUCCESS", "part-0.parquet"])
def test_another_programs_output_is_refused(root, name):
    (root / "out" / name).write_bytes(b"")
    with pytest.raises(InputError, match=f"holds {name}, which wattrun did not write"):
        a_run(root, "run", 1)[1]()
    assert (root / "out").names() == [name]
