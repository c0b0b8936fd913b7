"""Tables that do not say what they hold are refused, and read once the user says it."""

import pytest

from tests.support.power_logs import at, joules, smi_stamp
from wattrun import summarize_power_log
from wattrun.errors import InputError

# Header, row, the option that the refusal names, and what settles it. Each device draws 100 W for 10 s.
TABLES = {
    "another maker's GPU": (
        "timestamp,Average Graphics Package Power (W)",
        lambda t: f"{at(t)},100",
        "--power",
        {"power": {"gpu": "Average Graphics Package Power (W)"}},
    ),
    "a wall meter": ("Time,Power (W)", lambda t: f"{at(t)},100", "--power", {"power": {"total": "power (w)"}}),
    "another language": (
        "Messung\nZeit;Leistung [kW]",
        lambda t: f"{at(t)};0,1",
        "--power",
        {"time": "Zeit", "power": {"gpu": "Leistung [kW]"}},
    ),
    "an unknown GPU beside a known one": (
        "ts,gpu0_power,second_card_watts",
        lambda t: f"{at(t)},100,100",
        "--power",
        {"power": {"gpu0": "gpu0_power", "gpu1": "second_card_watts"}},
    ),
    "one heading twice": (
        "ts,power.draw [W],power.draw [W]",
        lambda t: f"{at(t)},100,100",
        "--power",
        {"power": {"gpu0": "2", "gpu1": "3"}},
    ),
    "two sockets": (
        "ts,pkg0,pkg1",
        lambda t: f"{at(t)},100,100",
        "--power",
        {"power": {"cpu_package0": "pkg0", "cpu_package1": "pkg1"}},
    ),
    "two draws and no header": (
        "",
        lambda t: f"{smi_stamp(t)}, 99.50 W, {100 + (-1) ** t / 2} W",
        "--power",
        {"power": {"gpu": "3"}},
    ),
    "milliwatts without a unit": (
        "ts,gpu_power",
        lambda t: f"{at(t)},100000",
        "--power",
        {"power": {"gpu": "gpu_power:mW"}},
    ),
    "counts without a unit": ("ts,power_w", lambda t: f"{t * 1000},100", "--time", {"time": "ts:ms"}),
    "an unknown time column": ("uptime,power_w", lambda t: f"{t},100", "--time", {"time": "uptime"}),
    "hours or minutes": ("time,power_w", lambda t: f"05:{t:02},100", "--interval", {"interval": 1}),
    "stamps cut to minutes": (
        "timestamp,index,power.draw [W]",
        lambda t: f"{at(t + 55):%m/%d/%Y %H:%M},0,100",
        "--interval",
        {"interval": 1},
    ),
    "a rounded epoch": ("ts,power_w", lambda t: "1.70955E+12,100", "--interval", {"interval": 1}),
    "a percentage named gpu": ("ts,gpu,power_w", lambda t: f"{at(t)},{t // 9},100", "--gpus", {"gpus": 1}),
    "an unknown device column": (
        "ts,slot,power_w",
        lambda t: f"{at(t)},left,100\n{at(t)},right,100",
        "--device",
        {"device": "slot"},
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_refused_with_the_option_that_settles_it(save, name):
    header, row, option, stated = TABLES[name]
    log = save([header, *map(row, range(11))])
    with pytest.raises(InputError, match=option):
        summarize_power_log(log)
    channel = next(iter(stated.get("power", ["gpu"]))).rstrip("01")
    devices = 2 if "device" in stated else len(stated.get("power", [1]))
    assert joules(summarize_power_log(log, **stated))[channel] == pytest.approx(1000 * devices)


def test_a_stated_column_wins_over_a_known_one_and_an_exact_name_over_a_loose_one(save):
    log = save(["ts,power.draw [W],P,p", *(f"{at(t)},1,2,3" for t in (0, 1))])
    assert joules(summarize_power_log(log, power={"dram": "p"})) == {"dram": 3}


def test_a_column_that_the_table_lacks_is_refused_with_those_that_it_has(save):
    with pytest.raises(InputError, match=r"no column draw\. Its columns are: ts, load"):
        summarize_power_log(save(["ts,load", f"{at(0)},1"]), power={"gpu": "draw"})


def test_dcgmi_holds_no_times_so_it_needs_its_interval(save):
    log = save(["# Entity  POWER  FBUSD", "      Id   W", *["GPU 0  100.000  5", "GPU 1  300.000  5"] * 3])
    with pytest.raises(InputError, match="--interval"):
        summarize_power_log(log)
    summary = summarize_power_log(log, interval=0.5)
    assert (summary["format"], summary["warnings"]) == ("dcgmi", [])
    assert joules(summary) == {"gpu": 400, "gpu0": 100, "gpu1": 300}
