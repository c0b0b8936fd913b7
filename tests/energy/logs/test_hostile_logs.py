import gzip
import json
import random
import tracemalloc

import pytest

from tests.support.power_logs import MARKER, aipowermeter_line, aipowermeter_lines, at, smi_lines, smi_stamp
from wattrun import summarize_power_log
from wattrun.errors import InputError

GPU = {"per_gpu_power_draw": {"0": 20.5}, "per_gpu_attributable_mem_use": {"0": {"7": 3}}}
GPU |= {"per_gpu_average_estimated_utilization_absolute": [{"sm": 5}], "per_gpu_attributable_power": {"0": 7}}
SEEDS = [
    [*(aipowermeter_line(t, cpu={"intel_power": 4, "mem_use_abs": {"7": 5}}, gpu=GPU) for t in range(4)), MARKER],
    ["timestamp, index, memory.used [MiB], power.draw [W]"]
    + [f"{smi_stamp(t // 2)}, {t % 2}, 5 MiB, {t}0.25 W" for t in range(8)],
    [f"{smi_stamp(t // 2)}, 27, {t}0.25 W" for t in range(8)],
    ["Date;Time;gpu0_power;elapsed_ms", *(f"{at(t):%d.%m.%Y;%H:%M:%S};1,5;{t}" for t in range(5))],
    ["ts,host,gpu,power", *(f"{1_700_000_000 + t},a,0,{t}" for t in range(5))],
    ["# gpu pwr sm", "# Idx W %", *(f"  {t % 2} 10{t} -" for t in range(8))],
    ["run_id,duration,gpu_energy,cpu_energy,energy_consumed", "a,1.5,1e-3,2e-3,3e-3", "b,2,0.5,0.5,1"],
]
SPLINTERS = [
    *'",;\t\n\r#-.:{}[]0 ',
    "\0",
    "1e308",
    "1e-320",
    "9" * 400,
    "NaN",
    "null",
    "true",
    "[N/A]",
    "\u00b2",
    "\u0663",
    "Z",
]


def mutated(chance):
    content = bytearray("\n".join(chance.choice(SEEDS)).encode())
    for _ in range(chance.choice([1, 1, 2, 5, 20])):
        start = chance.randrange(len(content) + 1)
        old, new = content[start : start + chance.choice([0, 1, 3, 40])], chance.choice(SPLINTERS).encode()
        if old and chance.random() < 0.3 and len(content) < 5000:
            content = content.replace(old, new)
        else:
            content[start : start + len(old)] = chance.choice([new, new, b"", old * 2, chance.randbytes(2)])
    return bytes(content[: chance.randrange(len(content) + 1)] if chance.random() < 0.2 else content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1500, pytest.param(50_000, marks=pytest.mark.opt_in)])
def test_a_mangled_log_gives_strict_json_or_a_clear_error(save, count):
    chance, answers = random.Random(count), 0
    for _ in range(count):
        content = mutated(chance)
        try:
            summary = summarize_power_log(save(content), interval=chance.choice([None, 1]), per=3)
        except InputError:
            continue
        json.dumps(summary, allow_nan=False)
        assert all((channel["joules"] or 0) >= 0 for channel in summary["channels"].values()), content
        answers += 1
    assert answers > count / 3


HEAD = "\n".join(smi_lines([(0, 1), (1, 2)])) + "\n"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(b"1" * 50_000_000, 1), "line of more than 1 MiB"),
        (lambda: gzip.compress(b"\n" * 50_000_000, 1), "in a row are empty"),
        (lambda: gzip.compress(HEAD.encode() + b"\n" * 50_000_000, 1), "in a row are empty"),
        (lambda: gzip.compress(aipowermeter_line(0).encode() + b"\n" * 50_000_000, 1), "in a row are empty"),
        (lambda: HEAD + "1," * 5000, "limit is 2,000"),
        (lambda: "ts,gpu_id,power\n" + "".join(f"1700000000,{n // 2},5\n" for n in range(1000)), "more than 256 GPUs"),
        (lambda: aipowermeter_line(0, gpu={"per_gpu_power_draw": dict.fromkeys(range(999), 1)}), "more than 256 GPUs"),
        (lambda: aipowermeter_lines([(0, 1)])[0].replace("1}", '1, "x": ' + "[" * 100_000), "no power readings"),
        (lambda: gzip.compress(HEAD.encode())[:10] + b"\xff" * 50, "archive is damaged"),
        (lambda: random.Random(0).randbytes(10_000), "not a power log"),
    ],
)
def test_input_past_a_limit_is_refused_in_little_memory(save, make, cause):
    log = save(make())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            summarize_power_log(log)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_log_that_turns_to_junk_is_given_up_on(save):
    with pytest.raises(InputError, match="100,000 of its lines"):
        summarize_power_log(save(HEAD + "?,?,?\n" * 100_001))
