import gzip

import pytest

from tests.support.power_logs import at, joules, smi_lines, smi_stamp
from wattrun import summarize_power_log
from wattrun.errors import InputError

# One GPU that uses 452 J, and a second beside it that uses 61.5 J.
SAMPLES = [(0, 100.25), (1, 200.75), (2, 150.75), (3, 100.75)]
FIRST, SECOND = 452, 61.5
BOTH = [(t, gpu, watts if gpu == 0 else 20.5) for t, watts in SAMPLES for gpu in (0, 1)]
EPOCH = 1_709_546_400

ONE_GPU = {
    "limits and variants": (
        "timestamp, power.limit [W], power.draw.average [W], power.draw [W], clocks.sm [MHz]",
        lambda t, w: f"{smi_stamp(t)}, 300.00 W, 1.00 W, {w} W, [Unknown Error]",
    ),
    "unsupported variant": (
        "timestamp, power.draw [W], power.draw.instant [W]",
        lambda t, w: f"{smi_stamp(t)}, [N/A], {w}",
    ),
    "no header": ("", lambda t, w: f"{smi_stamp(t)}, 0 %, 2 MiB, 27, 300.00 W, {w} W"),
    "no header or units": ("", lambda t, w: f"{smi_stamp(t)}, 0, 300.00, {w}, 27"),
    "spaces": ("", lambda t, w: f"{at(t)} 5 % {w} W"),
    "epoch": ("ts,power_w", lambda t, w: f"{EPOCH + t},{w}"),
    "epoch nanoseconds": ("Timestamp (ns),Power Draw (W)", lambda t, w: f"{(EPOCH + t) * 10**9},{w}"),
    "epoch milliseconds": ("time,gpuPower", lambda t, w: f"{(EPOCH + t) * 1000},{w}"),
    "elapsed milliseconds": ("elapsed_ms,Power Draw (mW)", lambda t, w: f"{t * 1000},{w * 1000:.0f}"),
    "a row counter": ("index,time,step_time,power_w", lambda t, w: f"{t},{EPOCH + t},{t % 2},{w}"),
    "zones": ("timestamp,power_w", lambda t, w: f"{at(t + t % 2 * 3600).isoformat()}+0{t % 2}:00,{w}"),
    "date's nanoseconds": ("timestamp,power.draw", lambda t, w: f"{at(t).isoformat()},000000000+00:00,{w}"),
    "date's own format": ("date,power_w", lambda t, w: f"{at(t):%a %b %d %H:%M:%S UTC %Y},{w}"),
    "midnight, day first": (
        "Date,Time,Power Draw,Power Max",
        lambda t, w: f"{at(t + 50398):%d-%m-%Y,%H:%M:%S},{w},250",
    ),
    "midnight, month first": ("time,power_w", lambda t, w: f"{at(t + 50398):%m/%d/%Y %I:%M:%S %p},{w}"),
    "midnight, no date": ("time,power_w", lambda t, w: f"{at(t + 50398):%H:%M:%S},{w}"),
    "compact stamp": ("time,power_w", lambda t, w: f"{at(t + 58):%Y%m%d_%H%M%S},{w}"),
    "spreadsheet minutes": ("timestamp,power_w", lambda t, w: f"{at(t + 3598):%M:%S}.0,{w}"),
    "a stamped header": (f"{at(0)},power.draw [W]", lambda t, w: f"{at(t)},{w}"),
    "spreadsheet days": ("timestamp,power_w", lambda t, w: f"{45355.5 + t / 86400:.11f},{w}"),
    "spreadsheet": (
        "Power log;;\n;;\nTIMESTAMP;POWER.DRAW [W];",
        lambda t, w: f"{at(t):%d.%m.%Y %H:%M:%S};{str(w).replace('.', ',')};\n;;",
    ),
    "tabs and quotes": ('"time"\t"note"\t"power_w"', lambda t, w: f'"{at(t)}"\t"a, b"\t"{w}"'),
    "repeated header": ("", lambda t, w: f"timestamp, power.draw [W]\n{smi_stamp(t)}, {w} W"),
}
TWO_GPUS = {
    "index": ("timestamp, index, power.draw [W]", lambda t, gpu, w: f"{smi_stamp(t)}, {gpu}, {w} W"),
    "uuid": ("timestamp, uuid, power.draw [W]", lambda t, gpu, w: f"{smi_stamp(t)}, GPU-{'fa'[gpu]}, {w} W"),
    "bus, no header": ("", lambda t, gpu, w: f"{smi_stamp(t)}, 00000000:0{gpu}:00.0, {w} W"),
    "index, no header": ("", lambda t, gpu, w: f"{smi_stamp(t)}, 40, {gpu}, {w} W"),
    "one name": ("timestamp, name, power.draw [W]", lambda t, gpu, w: f"{smi_stamp(t + gpu / 200)}, Tesla T4, {w} W"),
    "one stamp a round": ("ts,gpu,power", lambda t, gpu, w: f"{gpu},{w}" if gpu else f"{EPOCH + t},{gpu},{w}"),
    "two hosts": ("ts,host,gpu_index,power", lambda t, gpu, w: f"{EPOCH + t},node{gpu},0,{w}"),
    "wide": (
        "ts,gpu0_power_w,gpu1_power_w,total_power_w",
        lambda t, gpu, w: "" if gpu else f"{EPOCH + t},{w},20.5,{w + 20.5}",
    ),
    "dcgmi, stamped": (
        f"{at(0)} #Entity  GPUTL  POWER\n{at(0)} ID  W",
        lambda t, gpu, w: f"{at(t)} GPU {gpu}  N/A  {w:.3f}\n{at(t)} GPU-I {gpu + 7}  N/A  {w:.3f}",
    ),
    "dmon, stamped": ("# gpu pwr\n# Idx W", lambda t, gpu, w: f"{at(t):%b %d %H:%M:%S}  {gpu}  {w}"),
    "W&B's history": (
        ",system.gpu.0.powerWatts,system.gpu.0.powerPercent,system.gpu.process.0.powerWatts,"
        "system.gpu.1.powerWatts,system.gpu.1.enforcedPowerLimitWatts,_runtime",
        lambda t, gpu, w: "" if gpu else f"{t},{w},40,{w},20.5,300,{t}",
    ),
    "W&B's chart": (
        '"Relative Time (Process)","run-7 - system/gpu.0.powerWatts","run-7 - system/gpu.0.powerWatts__MIN",'
        '"run-7 - system/gpu.1.powerWatts"',
        lambda t, gpu, w: "" if gpu else f'"{t}","{w}","1","20.5"',
    ),
}


@pytest.mark.parametrize("name", ONE_GPU)
def test_one_gpu_is_read_however_the_table_is_written(save, name):
    header, row = ONE_GPU[name]
    summary = summarize_power_log(save([header, *(row(*sample) for sample in SAMPLES)]))
    assert joules(summary) == pytest.approx({"gpu": FIRST, "gpu0": FIRST}, rel=1e-5)
    assert not any("torn" in warning for warning in summary["warnings"])


@pytest.mark.parametrize("name", TWO_GPUS)
def test_two_gpus_are_told_apart_however_the_table_is_written(save, name):
    header, row = TWO_GPUS[name]
    summary = summarize_power_log(save([header, *(row(*sample) for sample in BOTH)]))
    assert joules(summary) == pytest.approx({"gpu": FIRST + SECOND, "gpu0": FIRST, "gpu1": SECOND})
    assert summary["channels"]["gpu"]["peak_watts"] == 221.25


def test_a_title_above_a_log_without_a_header_is_no_header(save):
    lines = ["Power log,,", *(f"{smi_stamp(t)}, 27, {watts} W" for t, watts in SAMPLES)]
    assert joules(summarize_power_log(save(lines)))["gpu"] == FIRST


def test_rows_that_fit_one_gpu_or_two_are_refused_until_the_number_is_given(save):
    log = save(["time,power.draw", *(f"{at(tick // 2)},100" for tick in range(22))])
    with pytest.raises(InputError, match="--gpus"):
        summarize_power_log(log)
    assert [joules(summarize_power_log(log, gpus=gpus))["gpu"] for gpus in (1, 2)] == [1000, 2000]


@pytest.mark.parametrize("times", [[0, 1, 3600, 3601], range(100)])
def test_one_gpu_with_uneven_times_or_repeating_values_is_not_taken_for_two(save, times):
    lines = [f"{smi_stamp(t)}, {row % 2}, {row % 2 * 90} %, {100 + row % 2 * 90}.50 W" for row, t in enumerate(times)]
    assert joules(summarize_power_log(save(lines))).keys() == {"gpu", "gpu0"}


def four_gpus(query, period):
    rows = [(turn * period + gpu * query, gpu, turn) for turn in range(101) for gpu in range(4)]
    lines = [f"{smi_stamp(t)}, {1000 * gpu} MiB, {50 * (gpu + 1) + turn % 2}.00 W" for t, gpu, turn in rows]
    return ["timestamp, memory.used [MiB], power.draw [W]", *lines]


def test_four_gpus_without_an_index_are_known_by_nvidia_smis_rounds(save):
    summary = summarize_power_log(save(four_gpus(0.003, 1)))
    assert joules(summary)["gpu"] == pytest.approx(50_200)
    assert "4 GPUs" in summary["warnings"][0]


@pytest.mark.parametrize(("query", "period"), [(0.15, 2), (0.01, 0.04)])
def test_blurred_rounds_are_refused_until_the_number_is_given(save, query, period):
    log = save(four_gpus(query, period))
    with pytest.raises(InputError, match="--gpus"):
        summarize_power_log(log)
    assert joules(summarize_power_log(log, gpus=4))["gpu"] == pytest.approx(50_200 * period)


@pytest.mark.parametrize("hosts", [1, 2])
def test_cpu_power_that_stands_in_each_gpus_row_counts_once_for_each_machine(save, hosts):
    lines = ["elapsed_s,host,gpu_id,gpu_power_w,cpu_power_w,gpu_util_pct,memory_used_mib"]
    lines += [f"{t},node{host},{gpu},{w},10,{gpu * 80},1" for t, gpu, w in BOTH for host in range(hosts)]
    summary = summarize_power_log(save(lines))
    assert (joules(summary)["gpu"], joules(summary)["cpu_package"]) == ((FIRST + SECOND) * hosts, 30 * hosts)
    assert summary["memory"]["gpu"] == {"mean_bytes": hosts * 2**21, "peak_bytes": hosts * 2**21}
    assert summary["utilization"]["busy"] == summary["utilization"]["sm"] == {"mean_percent": 40, "peak_percent": 40}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_what_windows_saves_is_read(save, encoding, pack):
    assert joules(summarize_power_log(save(pack("\r\n".join(smi_lines(SAMPLES)).encode(encoding)))))["gpu"] == FIRST


def test_garbled_lines_and_a_last_cell_that_was_cut_are_named(save):
    lines = smi_lines([*SAMPLES, (4, 387.26)])
    lines[2:2] = ["Failed to read power, retrying", f"{smi_stamp(0.5)}, 0, 1#0 W"]
    summary = summarize_power_log(save("\n".join(lines).removesuffix("7.26 W")))
    assert joules(summary)["gpu"] == FIRST
    assert summary["warnings"] == ["Left out as torn or garbled: line 3, line 4, line 8."]


def test_runs_with_different_columns_in_one_file_are_each_read_by_their_own_header(save):
    later = ["power.draw [W], timestamp", *(f"10 W, {smi_stamp(t)}" for t in (10, 11))]
    assert joules(summarize_power_log(save(smi_lines(SAMPLES) + later)))["gpu"] == FIRST + 10


DMON = ["# gpu   pwr  temp    sm", "# Idx     W     C     %"]


@pytest.mark.parametrize(("interval", "expected"), [(None, 660), (5, 3300)])
def test_dmon_may_start_before_its_header_and_states_its_assumed_interval(save, interval, expected):
    rounds = ["    0   200    40    90", "    1    20     -     -"]
    summary = summarize_power_log(save([*rounds, *DMON, *rounds, *rounds, *DMON, *rounds]), interval=interval)
    assert (summary["format"], joules(summary)["gpu"]) == ("dmon", expected)
    assert ["1 s is assumed" in warning for warning in summary["warnings"]] == [True] * (interval is None)


def test_dmon_with_date_and_time_uses_them(save):
    header = ["#Date       Time        gpu    pwr  gtemp     fb", "#YYYYMMDD   HH:MM:SS    Idx      W      C     MB"]
    rows = [f" {at(t + 50398):%Y%m%d   %H:%M:%S}      0    100     50    239" for t in (0, 2, 4)]
    summary = summarize_power_log(save(header + rows))
    assert (joules(summary)["gpu"], summary["warnings"]) == (400, [])
    assert summary["memory"]["gpu"]["peak_bytes"] == 239 * 2**20


def test_dmon_with_a_date_alone_has_no_times_and_names_a_gpu_without_readings(save):
    summary = summarize_power_log(save(["#Date gpu pwr", *[" 20240101 0 10", " 20240101 1 -"] * 3]))
    assert joules(summary) == {"gpu": 20, "gpu0": 20}
    assert "no power reading for gpu1" in summary["warnings"][1]


def test_a_log_without_times_needs_an_interval(save):
    log = save(["power.draw [W]", *(f"{watts} W" for _, watts in SAMPLES)])
    assert joules(summarize_power_log(log, interval=0.5))["gpu"] == FIRST / 2
    with pytest.raises(InputError, match=r"no time column.*--interval"):
        summarize_power_log(log)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["timestamp, utilization.gpu [%], power.limit [W]", f"{smi_stamp(0)}, 5 %, 300 W"], "no power column"),
        (["# gpu sm mem", "# Idx % %", "0 5 5"], "no power column"),
        ([f"{smi_stamp(0)}, 5, 300"], "no power column"),
        (["timestamp, power.draw [W]", f"{smi_stamp(0)}, [Not Supported]"], r"no power readings.*Not Supported"),
        (["timestamp,power_w", "t0,5", "t1,5"], "times cannot be read"),
        (["timestamp;Power Draw (mW)", f"{at(0)};100.500"], "decimal mark or a thousands separator"),
        (["timestamp,power_w"], "no samples"),
        ([], "empty"),
        (['{"loss": 1}'], "not a power log"),
    ],
)
def test_a_log_that_cannot_give_energy_is_refused_with_the_cause(save, lines, cause):
    with pytest.raises(InputError, match=f"log.csv: .*{cause}"):
        summarize_power_log(save(lines))


def test_codecarbon_counts_each_runs_last_flush(save):
    lines = ["timestamp,run_id,ram_energy,duration,gpu_energy,cpu_energy,energy_consumed,cpu_power,cpu_model"]
    for run, seconds, kwh in [("a", 10, 1e-3), ("a", 30, 3e-3), ("", 5, 9e-3), ("b", 6, 1e-3)]:
        lines.append(f'{at(0).isoformat()},{run},0.0,{seconds},{kwh},{kwh / 2},{kwh * 1.5},42.5,"Xeon, 2 GHz"')
    summary = summarize_power_log(save(lines))
    assert joules(summary) == pytest.approx({"gpu": 14_400, "cpu_package": 7200})
    assert summary["channels"]["gpu"]["mean_watts"] == pytest.approx(400)
    assert summary["channels"]["gpu"]["peak_watts"] is None
    assert "line 4" in summary["warnings"][0]


def test_codecarbons_pue_is_taken_out_of_each_run(save):
    lines = ["run_id,duration,gpu_energy,energy_consumed,pue", "a,3600,0.15,0.15,1.5", "b,3600,0.1,0.1,1.0"]
    assert joules(summarize_power_log(save(lines))) == pytest.approx({"gpu": 2 * 100 * 3600})


def test_early_codecarbon_has_a_total_alone(save):
    lines = ["timestamp,experiment_id,duration,emissions,energy_consumed", *[f"{at(0)},x,10,0.1,0.001"] * 2]
    assert joules(summarize_power_log(save(lines))) == pytest.approx({"total": 7200})
