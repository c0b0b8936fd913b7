import math
import time
from types import SimpleNamespace

import pytest

from tests.support.replayed_nvml import Board, replay
from wattrun.energy.meters import open_meters, visible_gpus
from wattrun.energy.meters.cpu import CpuEstimate, Rapl, rapl_domains
from wattrun.energy.meters.nvml import Nvml
from wattrun.energy.ratings import TYPICAL_VCPU, Rating, gpu_rating, vcpu_rating
from wattrun.spec.machines import vcpus_of


def drive(monkeypatch, board, seconds, uuid=None, each_second=lambda second: None):
    """Poll and read as the recorder does, on a clock that does not wait."""
    clock = SimpleNamespace(now=0)
    replay(monkeypatch, [board], lambda: clock.now)
    meter, readings = Nvml(uuid or board.uuid), []
    meter.read(0)
    for tick in range(1, 5 * seconds + 1):
        clock.now = tick / 5
        meter.poll(clock.now)
        if tick % 5 == 0:
            readings.append(meter.read(clock.now))
            each_second(tick // 5)
    return meter, readings


def test_counter_and_polled_power_both_give_the_energy_of_a_replayed_load(monkeypatch):
    board = Board("GPU-a", lambda t: 200 + 100 * math.sin(math.pi * t / 30))
    _, readings = drive(monkeypatch, board, 30)
    exact = 200 * 30 + 100 * 60 / math.pi
    assert sum(reading.joules for reading in readings) == pytest.approx(exact, rel=1e-4)
    assert sum(reading.polled_joules for reading in readings) == pytest.approx(exact, rel=1e-3)
    assert (readings[0].memory_bytes, readings[0].busy_percent) == (6 << 30, 80)


def test_a_card_without_a_counter_is_polled(monkeypatch):
    meter, readings = drive(monkeypatch, Board("GPU-a", name="Tesla P100", has_counter=False), 2)
    assert [reading[:2] for reading in readings] == [(None, pytest.approx(50))] * 2
    assert "polling" in meter.device.source


def test_readings_of_a_lost_gpu_are_unknown_and_not_zero(monkeypatch):
    board = Board("GPU-a")
    _, readings = drive(monkeypatch, board, 5, each_second=lambda second: setattr(board, "lost", second == 1))
    assert [reading.joules for reading in readings] == [50, None, None, 50, 50]
    assert [reading.polled_joules is None for reading in readings] == [False, True, True, False, False]


def test_a_mig_slice_gets_its_share_of_the_rating_and_not_the_boards_power(monkeypatch):
    part = Board("MIG-1", name="NVIDIA A100-SXM4-40GB MIG 2g.10gb", memory=10 << 30)
    meter, readings = drive(monkeypatch, Board("GPU-a", memory=40 << 30, slices=[part]), 1, "MIG-1")
    assert readings[0][:2] == (None, None)
    assert meter.device.full_watts == 407 / 4
    assert "estimated" in meter.device.source


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, ["GPU-aa1", "GPU-ab2", "MIG-x", "MIG-y"]),
        ("", []),
        ("-1", []),
        ("1, 0", ["GPU-ab2", "GPU-aa1"]),
        ("1,7,0", ["GPU-ab2"]),
        ("GPU-ab", ["GPU-ab2"]),
        ("GPU-a", []),
        ("MIG-y", ["MIG-y"]),
    ],
)
def test_visible_gpus_follow_cuda_visible_devices(monkeypatch, setting, expected):
    boards = [Board("GPU-aa1"), Board("GPU-ab2"), Board("GPU-c", slices=[Board("MIG-x"), Board("MIG-y")])]
    replay(monkeypatch, boards, lambda: 0)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if setting is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    assert visible_gpus() == expected


def test_only_the_gpus_in_use_are_metered(monkeypatch):
    replay(monkeypatch, [Board("GPU-a"), Board("GPU-b")], lambda: 0)
    meters = open_meters(["GPU-b"], vcpus=1, whole_machine=False)
    assert [meter.device.id for meter in meters if meter.device.kind == "gpu"] == ["GPU-b"]


def powercap(folder, zones):
    for zone, (name, joules) in zones.items():
        (folder / zone).mkdir(exist_ok=True)
        for file, value in {"name": name, "energy_uj": joules * 10**6, "max_energy_range_uj": 10**9}.items():
            (folder / zone / file).write_text(f"{value}\n")


def test_rapl_adds_disjoint_domains_only_and_survives_a_wrap(tmp_path):
    zones = {
        "intel-rapl:0": ("package-0", 990, 20),
        "intel-rapl:0:0": ("core", 10, 30),
        "intel-rapl:0:1": ("dram", 10, 14),
        "intel-rapl:1": ("package-1-die-0", 100, 200),
        "intel-rapl:2": ("package-1-die-1", 100, 200),
        "intel-rapl:3": ("psys", 10, 500),
        "intel-rapl-mmio:0": ("package-0", 990, 20),
    }
    powercap(tmp_path, {zone: (name, before) for zone, (name, before, _) in zones.items()})
    meter = Rapl(rapl_domains(tmp_path), TYPICAL_VCPU, whole_machine=True)
    powercap(tmp_path, {zone: (name, after) for zone, (name, _, after) in zones.items()})
    assert meter.read(1).joules == 30 + 4 + 100


def test_rapl_is_not_used_unless_every_package_can_be_read(tmp_path):
    powercap(tmp_path, {"intel-rapl:0": ("package-0", 5), "intel-rapl:1": ("package-1", 5)})
    (tmp_path / "intel-rapl:1/energy_uj").unlink()
    assert rapl_domains(tmp_path) == []


def test_the_estimate_is_idle_power_plus_busy_time():
    meter = CpuEstimate(Rating("test", idle=1, full=5), vcpus=3, whole_machine=False)
    meter.read(0)
    until = time.process_time() + 0.1
    while time.process_time() < until:
        pass
    assert meter.read(10).joules == pytest.approx(3 * 10 + 4 * 0.1, abs=0.05)
    assert not meter.device.measured


@pytest.mark.parametrize(
    ("numbers", "name"),
    [((6, 85, 3), "Skylake"), ((6, 85, 7), "Cascade Lake"), ((25, 17, 1), "4th generation EPYC"), ((25, 116, 1), None)],
)
def test_the_processor_is_known_by_its_numbers(tmp_path, numbers, name):
    (tmp_path / "cpuinfo").write_text(
        "cpu family\t: {}\nmodel\t\t: {}\nmodel name\t: X\nstepping\t: {}\n".format(*numbers)
    )
    assert vcpu_rating(tmp_path / "cpuinfo").name == (name or TYPICAL_VCPU.name)


def test_ratings_go_by_whole_names():
    assert gpu_rating("nvidia-l4").full == 72
    assert gpu_rating("NVIDIA L40S") is None
    assert gpu_rating("NVIDIA L40S", 350).full == 350
    shapes = ["g2-standard-4", "a2-highgpu-2g", "a3-highgpu-8g", "n1-custom-6-23040", "mystery"]
    assert list(map(vcpus_of, shapes)) == [4, 24, 208, 6, None]


@pytest.mark.gpu
def test_counter_and_polled_power_agree_on_a_real_gpu():
    if not (gpus := visible_gpus()):
        pytest.skip("no NVIDIA GPU")
    from benchmarks.energy_overhead import matmul_load

    load, meter, readings = matmul_load(4096, "CUDAExecutionProvider"), Nvml(gpus[0]), []
    load()
    meter.read(time.time())
    for _ in range(30):
        until = time.time() + 1
        while time.time() < until:
            load()
            meter.poll(time.time())
        readings.append(meter.read(time.time()))
    if readings[0].joules is None:
        pytest.skip("this GPU has no energy counter")
    counted, polled = (sum(reading[field] for reading in readings) for field in (0, 1))
    assert counted == pytest.approx(polled, rel=0.05)
