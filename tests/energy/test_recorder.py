import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support.power_samples import CPU, T0, accounts_of, life, receipt
from tests.support.replayed_nvml import Board, replay
from wattrun.energy import recorder as recording
from wattrun.energy.meters.base import Meter, Reading
from wattrun.energy.meters.nvml import Nvml
from wattrun.energy.recorder import Recorder
from wattrun.store.location import Location
from wattrun.store.records.samples import Segment, distinct_segments


class OneJouleEachReading(Meter):
    device = CPU
    readings = 0

    def read(self, now):
        self.readings += 1
        return Reading(1)


def stored(folder):
    return [place.read(Segment) for place in distinct_segments(folder)]


def stored_joules(folder):
    return sum(sum(series.joules) for segment in stored(folder) for series in segment.series)


def test_a_replayed_gpu_comes_out_of_the_accounts_with_its_true_energy(monkeypatch, root):
    began = time.time()
    replay(monkeypatch, [Board("GPU-a", lambda _: 200)], lambda: time.time() - began)
    with Recorder("vm", [Nvml("GPU-a")], root / "vm") as recorder:
        time.sleep(0.3)
        started = time.time() - T0
        with recorder.window("inference", "t", 0):
            time.sleep(2)
        ended = time.time() - T0
    accounts = accounts_of(root, [life("vm", began - T0, ended)], [receipt("vm", 0, started, ended)])
    trial = accounts.trials["t"]
    assert trial.joules * trial.measured_share == pytest.approx(200 * (ended - started), rel=0.1)
    assert trial.coverage == 1
    assert "too short" in accounts.warnings[0]


def test_a_long_run_is_read_back_from_few_segments_with_each_sample_once(monkeypatch, root):
    monkeypatch.setattr(recording, "CHAPTER_WRITES", 10)
    meter = OneJouleEachReading()
    with Recorder("vm", [meter], root) as recorder:
        for shard in range(35):
            with recorder.window("inference", "t", shard):
                recorder.flush()
    assert len(stored(root)) == 4
    assert stored_joules(root) == meter.readings - 1
    assert [window.shard for segment in stored(root) for window in segment.windows if window.end] == list(range(35))


@pytest.mark.parametrize("lands", [False, True])
def test_failed_writes_neither_lose_nor_double_samples(monkeypatch, root, lands):
    write, meter, failing = Location.write, OneJouleEachReading(), threading.Event()

    def unreliable(place, record):
        if lands or not failing.is_set():
            write(place, record)
        if failing.is_set():
            raise OSError("503")

    monkeypatch.setattr(Location, "write", unreliable)
    with Recorder("vm", [meter], root) as recorder:
        for fails in (False, False, True, True, False, False):
            failing.set() if fails else failing.clear()
            recorder.flush()
        assert stored_joules(root) == meter.readings - 1


def test_sampling_goes_on_while_the_store_hangs(monkeypatch, root):
    for name in ("POLL_SECONDS", "SAMPLE_SECONDS", "WRITE_SECONDS"):
        monkeypatch.setattr(recording, name, 0.01)
    write, meter, answers = Location.write, OneJouleEachReading(), threading.Event()
    monkeypatch.setattr(Location, "write", lambda place, record: answers.wait() and write(place, record))
    with Recorder("vm", [meter], root):
        deadline = time.time() + 20
        while meter.readings < 20 and time.time() < deadline:
            time.sleep(0.01)
        answers.set()
    assert stored_joules(root) == meter.readings - 1 >= 19


def test_a_clock_that_steps_back_keeps_samples_in_order(monkeypatch, root):
    with Recorder("vm", [OneJouleEachReading()], root) as recorder:
        monkeypatch.setattr(time, "time", lambda: T0)
        with recorder.window("warmup", "t"):
            pass
    times = stored(root)[0].series[0].times
    assert times == sorted(set(times))


def test_a_worker_killed_in_its_first_shard_leaves_wasted_energy_and_loaded_nothing_heavy(root):
    script = """
import sys, time
from wattrun.energy.meters import open_meters
from wattrun.energy.recorder import Recorder
from wattrun.store.location import Location
assert not {"pandas", "numpy"} & set(sys.modules)
with Recorder("vm", open_meters([], vcpus=1, whole_machine=False), Location(sys.argv[1])) as recorder:
    with recorder.window("inference", "t", 0):
        time.sleep(60)
"""
    began = time.time() - T0
    with subprocess.Popen([sys.executable, "-c", script, (root / "vm").uri]) as worker:
        while worker.poll() is None and not any(Path(root.uri).glob("vm/*.json")):
            time.sleep(0.02)
        worker.kill()
    phases = accounts_of(root, [life("vm", began, time.time() - T0)]).energy.phases
    assert phases["wasted"] > 0 == phases["inference"]
    assert phases["boot"] > 0
