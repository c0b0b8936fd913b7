import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.power_samples import CPU, GPU, accounts_of, area, life, receipt, series, window, write_segment
from wattrun.store.location import Location
from wattrun.store.records.accounts import VmAccount
from wattrun.store.records.samples import Series

L4 = {"zone": "us-central1-a", "machine_type": "g2-standard-4"}
GCE = {"backend": "gce", "project": "p", "zones": ["us-central1-a"]}


def on_gce(**compute):
    return {"compute": GCE | compute, "store": "gs://bucket"}


def test_each_second_of_a_life_goes_to_one_phase(root):
    cpu = CPU.model_copy(update={"earlier_joules": 7})
    gpu_watts = [30] * 2 + [70] * 6 + [20] * 2 + [60] * 3 + [20]
    windows = [window("warmup", 10, 12), window("inference", 12, 18, 0), window("inference", 20, 23, 1)]
    write_segment(root, "vm", [series(cpu, 10, [5] * 14), series(GPU, 10, gpu_watts)], windows)
    accounts = accounts_of(root, [life("vm", 0, 30, **L4)], [receipt("vm", 0, 12, 18)], **on_gce())
    energy, unseen_watts = accounts.energy, 2 + 20
    assert energy.phases == pytest.approx(
        {"boot": 10 * unseen_watts + 7, "warmup": 70, "inference": 450, "idle": 75 + 6 * unseen_watts, "wasted": 195}
    )
    assert energy.measured_joules == pytest.approx(sum(gpu_watts))
    assert energy.devices == pytest.approx({"gpu": sum(gpu_watts) + 16 * 20, "cpu": 70 + 16 * 2 + 7})
    trial, vm = accounts.trials["t"], energy.vms[0]
    assert (trial.joules, trial.measured_share, trial.coverage) == pytest.approx((450, 420 / 450, 1))
    assert (vm.peak_host_memory_bytes, vm.peak_gpu_memory_bytes, vm.gpu_busy_percent) == (1013, 1013, 50)
    assert [span.phase for span in accounts.timelines[0].phases] == [
        *("boot", "warmup", "inference", "idle", "wasted", "idle")
    ]
    assert accounts.warnings == []


def test_work_that_was_done_again_is_wasted_where_it_came_first(root):
    write_segment(root, "a", [series(CPU, 0, [10] * 4)], [window("inference", 0, 4, 0)])
    write_segment(root, "b", [series(CPU, 0, [7] * 9)], [window("inference", 0, 4, 0), window("inference", 4, 9, 0)])
    phases = accounts_of(root, [life("a", 0, 4), life("b", 0, 9)], [receipt("b", 0, 4, 9)]).energy.phases
    assert (phases["inference"], phases["wasted"]) == pytest.approx((35, 40 + 28))


def test_a_preempted_vm_keeps_the_shard_that_it_finished_after_its_last_segment(root):
    write_segment(root, "vm", [series(CPU, 0, [9] * 4)], [window("inference", 0, None, 0)])
    accounts = accounts_of(root, [life("vm", 0, 20)], [receipt("vm", 0, 0, 5)])
    assert (accounts.trials["t"].joules, accounts.trials["t"].coverage) == pytest.approx((45, 0.8))
    assert accounts.energy.phases["wasted"] == pytest.approx(15 * CPU.idle_watts)


def test_a_vm_that_never_booted_is_estimated_and_billed_for_a_minute(root):
    accounts = accounts_of(root, [life("vm", 0, 10, "us-central1-a", "a2-highgpu-2g")], **on_gce())
    assert accounts.energy.phases["boot"] == pytest.approx(10 * (24 * 0.68 + 2 * 46), rel=1e-3)
    assert accounts.energy.measured_joules == 0
    assert accounts.cost_usd == pytest.approx(7.3468 / 60)


def test_a_gpu_without_readings_is_estimated_and_not_covered(root):
    write_segment(root, "vm", [series(CPU, 0, [5] * 10), series(GPU, 0, [None] * 10)], [window("inference", 0, 6, 0)])
    accounts = accounts_of(root, [life("vm", 0, 10)], [receipt("vm", 0, 0, 6)])
    assert accounts.energy.devices["gpu"] == pytest.approx(6 * 72 + 4 * 8)
    assert (accounts.trials["t"].measured_share, accounts.trials["t"].coverage) == (0, 0)


def test_a_gpu_with_neither_readings_nor_a_rating_makes_the_total_unknown(root):
    unrated = GPU.model_copy(update={"idle_watts": None, "full_watts": None})
    write_segment(root, "vm", [series(CPU, 0, [5] * 6), series(unrated, 0, [None] * 6)], [window("inference", 0, 6, 0)])
    accounts = accounts_of(root, [life("vm", 0, 6)], [receipt("vm", 0, 0, 6)], energy={"region": "us-west1"})
    assert (accounts.energy.joules, accounts.trials["t"].joules, accounts.co2e_grams) == (None, None, None)
    assert "GPU-a" in accounts.energy.unknown_because


def test_a_counter_that_falls_short_gives_way_to_polled_power(root):
    write_segment(root, "vm", [series(CPU, 0, [5] * 20), series(GPU, 0, [40] * 20, polled=[60] * 20)])
    accounts = accounts_of(root, [life("vm", 0, 20)])
    assert accounts.energy.measured_joules == pytest.approx(1200)
    assert "800 J" in accounts.warnings[0]


def test_workers_that_share_a_gpu_and_a_machine_count_them_once(root):
    write_segment(root, "a", [series(CPU, 0, [5] * 10), series(GPU, 0, [100] * 10)], [window("inference", 0, 6, 0)])
    write_segment(root, "b", [series(CPU, 2, [5] * 8), series(GPU, 2, [100] * 8)], [window("inference", 4, 10, 0, "u")])
    lives, receipts = [life("a", 0, 10), life("b", 0, 10)], [receipt("a", 0, 0, 6), receipt("b", 0, 4, 10, "u")]
    accounts = accounts_of(root, lives, receipts, energy={"usd_per_hour": 3600})
    assert accounts.energy.devices["gpu"] == accounts.energy.measured_joules == pytest.approx(1000)
    assert [trial.joules for trial in accounts.trials.values()] == pytest.approx([400 + 100 + 30] * 2)
    assert [accounts.cost_usd, *(trial.cost_usd for trial in accounts.trials.values())] == pytest.approx([10, 5, 5])


def test_an_unreadable_segment_is_named_and_its_time_estimated(root):
    (root / "vm/1-0-0.json").write_bytes(b"{")
    accounts = accounts_of(root, [life("vm", 0, 10)])
    assert accounts.energy.estimated_joules > 0
    assert "1-0-0.json" in accounts.warnings[0]


def test_no_lives_give_nulls_with_a_reason(root):
    accounts = accounts_of(root, [])
    assert (accounts.energy.joules, accounts.cost_usd, accounts.co2e_grams) == (None, None, None)
    assert accounts.energy.unknown_because


@pytest.mark.parametrize(
    ("settings", "usd", "grams_per_kwh"),
    [
        (on_gce(), 0.7068, 430 * 1.11),
        (on_gce(provisioning="spot"), 0.3973, 430 * 1.11),
        (on_gce() | {"energy": {"usd_per_hour": 2, "grid_gco2e_per_kwh": 100, "pue": 1.5}}, 2, 150),
    ],
)
def test_cost_and_carbon_come_from_the_tables_for_the_runs_year_unless_overridden(root, settings, usd, grams_per_kwh):
    write_segment(root, "vm", [series(CPU, 0, [100] * 3600), series(GPU, 0, [900] * 3600)])
    vm = life("vm", 0, 3600, provisioning=settings["compute"].get("provisioning", "standard"), **L4)
    accounts = accounts_of(root, [vm], **settings)
    assert (accounts.cost_usd, accounts.co2e_grams) == pytest.approx((usd, grams_per_kwh))


@pytest.mark.parametrize(
    ("place", "settings", "cause"),
    [
        ({}, {}, "no list price"),
        (L4 | {"machine_type": "m3-ultramem-32"}, on_gce(), "lacks m3-ultramem-32"),
    ],
)
def test_an_unknown_price_is_null_with_its_cause(root, place, settings, cause):
    accounts = accounts_of(root, [life("vm", 0, 10, **place)], **settings)
    assert accounts.cost_usd is None
    assert cause in accounts.footprint.cost_basis


moments = st.floats(0, 40).map(lambda moment: round(moment, 2))
shards = st.lists(st.tuples(moments, st.none() | moments, st.booleans()), max_size=6, unique_by=lambda shard: shard[0])


@given(
    st.lists(st.tuples(st.lists(st.none() | st.floats(1, 500), max_size=30), shards, moments), min_size=1, max_size=3)
)
def test_phases_vms_devices_and_timelines_all_add_up_to_the_total(workers):
    with tempfile.TemporaryDirectory() as folder:
        root, lives, receipts = Location(folder), [], []
        for vm, (watts, work, end) in zip("abc", workers, strict=False):
            spans = [(5 + start, length and 5 + start + length, done) for start, length, done in work]
            windows = [window("inference", start, stop or None, at) for at, (start, stop, _) in enumerate(spans)]
            receipts += [receipt(vm, at, start, stop) for at, (start, stop, done) in enumerate(spans) if done and stop]
            lives.append(life(vm, 0, end + 1))
            if watts:
                write_segment(root, vm, [series(CPU, 5, watts), series(GPU, 5, watts)], windows)
        accounts = accounts_of(root, lives, receipts)
    energy = accounts.energy
    parts = [energy.phases.values(), energy.devices.values(), [energy.measured_joules, energy.estimated_joules]]
    for part in (*parts, [vm.joules for vm in energy.vms]):
        assert sum(part) == pytest.approx(energy.joules)
        assert min(part) >= 0
    assert sum(map(area, accounts.timelines)) == pytest.approx(energy.joules, rel=1e-3)
    assert sum(trial.joules for trial in accounts.trials.values()) == pytest.approx(energy.phases["inference"])


def test_a_timeline_stays_small_however_many_shards_there_are(root):
    windows = [window("inference", 2 * shard, 2 * shard + 1, shard) for shard in range(2000)]
    write_segment(root, "vm", [series(CPU, 0, [10, 2] * 2000)], windows)
    (timeline,) = accounts_of(root, [life("vm", 0, 4000)]).timelines
    assert max(len(timeline.times), len(timeline.phases)) <= 501
    assert area(timeline) == pytest.approx(24_000)


def test_the_busy_time_that_format_1_called_sm_use_still_opens():
    device = {"id": "GPU-0", "kind": "gpu", "source": "", "measured": True}
    readings = {"times": [0, 1], "joules": [70], "polled_joules": [70], "memory_bytes": [1], "sm_percent": [80]}
    assert Series.model_validate({"device": device, **readings}).busy_percent == [80]
    vm = VmAccount.model_validate({"name": "vm", "seconds": 1, "joules": 70, "phases": {}, "mean_sm_percent": 80})
    assert vm.model_dump()["gpu_busy_percent"] == 80
