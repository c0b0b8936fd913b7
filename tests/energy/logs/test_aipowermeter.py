import gzip

import pytest

from tests.support.power_logs import MARKER, aipowermeter_line, aipowermeter_lines, joules
from wattrun import summarize_power_log
from wattrun.energy.logs import text
from wattrun.energy.logs.formats import aipowermeter
from wattrun.errors import InputError

CPU = {"intel_power": 40, "total_cpu_power": 30, "total_dram_power": 5, "psys_power": -1, "uncore_power": [0.5]}
BOARDS, MEMORY = {"0": 20, "1": 100}, {"0": {}, "1": {"7": 300, "8": 200, "9": None}}
OLD = {"nvidia_draw_absolute": 120, "per_gpu_power_draw": BOARDS, "per_gpu_attributable_mem_use": MEMORY}
SM_ROWS = [{"gpu": 1, "pid": 7, "sm": 50}, {"gpu": 1, "pid": 8, "sm": 10}]
LAYOUTS = {
    "2021": (
        {"mem_use_abs": {"7": 1, "8": 999}},
        OLD
        | {"nvidia_estimated_attributable_power_draw": 70, "per_gpu_average_estimated_utilization_absolute": SM_ROWS},
    ),
    "2023": (
        {"per_process_mem_use_abs": {"7": 1, "8": 999}},
        OLD
        | {"per_gpu_attributable_power": {"1": 70, "all": 70}, "per_gpu_absolute_percent_usage": {"0": 0, "1": 0.6}},
    ),
    "2026": (
        {"per_process_mem_use_abs": {"7": 1, "8": 999}, "uncore_power": 0.5},
        {
            "nvidia_power": 120,
            "per_gpu_nvidia_power": BOARDS,
            "per_gpu_nvidia_memory": {"0": 0, "1": 500},
            "per_gpu_nvidia_use_rate": {"0": 0, "1": 60},
        },
    ),
}


@pytest.mark.parametrize("year", LAYOUTS)
def test_every_layout_gives_all_boards_and_all_processes(save, year):
    cpu, gpu = LAYOUTS[year]
    result = summarize_power_log(save([aipowermeter_line(t, cpu=CPU | cpu, gpu=gpu) for t in (0, 0.5, 2)]))
    attributed = {} if year == "2026" else {"gpu_attributed": 140}
    expected = {"gpu": 240, "gpu0": 40, "gpu1": 200, "cpu_package": 80, "cpu_cores": 60, "dram": 10} | attributed
    assert joules(result) == expected
    assert {name: use["mean_bytes"] for name, use in result["memory"].items()} == {"process": 1000, "gpu": 500}
    assert result["utilization"]["busy"]["mean_percent"] == pytest.approx(30)
    assert (result["format"], result["warnings"]) == ("aipowermeter", [])


def test_means_are_weighted_by_time(save):
    lines = [
        aipowermeter_line(t, cpu=CPU | {"per_process_mem_use_abs": {"7": size}})
        for t, size in [(0, 0), (1, 80), (4, 80)]
    ]
    assert summarize_power_log(save(lines))["memory"] == {"process": {"mean_bytes": 70, "peak_bytes": 80}}


@pytest.mark.parametrize("missing", [None, -1, float("nan")])
def test_a_missing_sensor_is_absent_and_a_missing_reading_is_bridged(save, missing):
    readings = [{"intel_power": watts, "total_dram_power": missing} for watts in (10, missing, 30)]
    result = summarize_power_log(save([aipowermeter_line(t, cpu=cpu) for t, cpu in enumerate(readings)]))
    assert (joules(result), result["warnings"]) == ({"cpu_package": 40}, [])


def test_a_log_without_any_power_is_refused(save):
    with pytest.raises(InputError, match="no power readings"):
        summarize_power_log(save([aipowermeter_line(t, cpu={"per_process_mem_use_abs": {"7": 5}}) for t in (0, 1)]))


def test_torn_lines_are_named_and_the_rest_is_kept(save):
    lines = aipowermeter_lines([(t, 100) for t in range(6)])
    result = summarize_power_log(save([lines[0], "", lines[1][:40], "[]", *lines[2:5], lines[5][:-1]]))
    assert joules(result) == {"gpu": 400}
    assert "line 3, line 4, line 8" in result["warnings"][0]


def test_a_gzip_archive_that_was_cut_short_keeps_its_start(save):
    archive = gzip.compress("\n".join(aipowermeter_lines([(t, 100 + t % 2) for t in range(1000)])).encode())
    assert joules(summarize_power_log(save(archive))) == {"gpu": 999 * 100.5}
    result = summarize_power_log(save(archive[: len(archive) // 2]))
    assert 30_000 < joules(result)["gpu"] < 70_000
    assert "cut short" in result["warnings"][-1]


@pytest.mark.parametrize("block_bytes", [1, 83, 200, 1000])
def test_the_result_does_not_depend_on_where_the_blocks_end(save, monkeypatch, block_bytes):
    lines = aipowermeter_lines([(t, 100 + t) for t in range(60)])
    lines[20], lines[40] = MARKER, "torn"
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(aipowermeter, "BATCH_BLOCKS", 3)
    result = summarize_power_log(save(lines))
    assert joules(result) == {"gpu": 19 * 109.5 + 38 * 140}
    assert ["line 41 " in warning for warning in result["warnings"]] == [True]
