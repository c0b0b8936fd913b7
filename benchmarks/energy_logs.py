"""`wattrun energy` on a large AIPowerMeter log, beside only parsing the same file into a list.

python benchmarks/energy_logs.py [--lines 400000]
"""

import argparse
import datetime as dt
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PARSE_INTO_A_LIST = "import json, sys; rows = [json.loads(line) for line in open(sys.argv[1])]"


def metrics(chance: random.Random) -> str:
    """The 2023 layout, for a job of two processes on a machine with two GPUs."""

    def by_pid(scale: float) -> dict[str, float]:
        return {pid: chance.random() * scale for pid in ("85961", "85990")}

    memory = {pid: int(size) for pid, size in by_pid(4e9).items()}
    idle, busy = round(chance.uniform(18, 22), 2), round(chance.uniform(60, 300), 2)
    cpu = {
        "per_process_mem_use_abs": memory,
        "per_process_cpu_uses": by_pid(1),
        "per_process_mem_use_percent": by_pid(1),
        "intel_power": chance.uniform(40, 60),
        "psys_power": -1,
        "uncore_power": [chance.random()],
        "per_process_cpu_power": by_pid(15),
        "total_cpu_power": chance.uniform(30, 40),
        "per_process_dram_power": by_pid(1),
        "total_dram_power": chance.uniform(4, 6),
        "per_process_mem_use_uss": memory,
    }
    gpu = {
        "nvidia_draw_absolute": idle + busy,
        "per_gpu_power_draw": {"0": idle, "1": busy},
        "per_gpu_attributable_mem_use": {"0": {}, "1": {"85990": memory["85990"]}},
        "per_gpu_per_pid_utilization_absolute": {"0": {"77": 0.0}, "1": {"85990": 0.6}},
        "per_gpu_absolute_percent_usage": {"0": 0, "1": 0.6},
        "per_gpu_estimated_attributable_utilization": {"0": 0, "1": 1.0},
        "per_gpu_attributable_power": {"1": busy - 28, "all": busy - 28},
    }
    return json.dumps({"cpu": cpu, "gpu": gpu})


def write_log(path: Path, lines: int) -> None:
    chance, start = random.Random(0), dt.datetime.fromisoformat("2023-09-04 10:00:00")
    pool = [metrics(chance) for _ in range(5000)]
    with path.open("w") as log:
        for line in range(lines):
            date = start + dt.timedelta(seconds=line + chance.random() / 10)
            log.write(f'{{"date": "{date}", "metrics": {pool[line % len(pool)]}}}\n')


def measure(*command: str | Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of a fresh process."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def report(name: str, runs: list[tuple[float, float, float]]) -> tuple[float, float]:
    wall, cpu, megabytes = map(statistics.median, zip(*runs, strict=True))
    print(f"{name:<40} {wall:6.2f} s {cpu:6.2f} CPU s {megabytes:7.0f} MB")
    return wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=400_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=int, default=10, help="also read a log this many times as long")
    options = parser.parse_args()
    wattrun = (Path(sys.executable).with_name("wattrun"), "energy", "--json")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "power_metrics.json")
        # An installed package has its bytecode, so a first run compiles it.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        write_log(log, 2)
        measure(*wattrun, log)
        measure(sys.executable, "-c", PARSE_INTO_A_LIST, log)
        write_log(log, options.lines)
        print(f"{options.lines:,} lines, {log.stat().st_size / 1e6:.0f} MB; median of {options.repeats}")
        pairs = [
            (measure(*wattrun, log), measure(sys.executable, "-c", PARSE_INTO_A_LIST, log))
            for _ in range(options.repeats)
        ]
        ours = report("wattrun energy", [pair[0] for pair in pairs])
        theirs = report("json.loads into a list", [pair[1] for pair in pairs])
        print(f"{theirs[0] / ours[0]:.1f} times as fast by the clock, and {theirs[1] / ours[1]:.1f} times in CPU time")
        if options.scale > 1:
            write_log(log, options.lines * options.scale)
            report(f"wattrun energy, {options.scale} times the lines", [measure(*wattrun, log)])


if __name__ == "__main__":
    main()
