"""CodeCarbon's emissions.csv, which holds running totals in place of samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan

from wattrun.data.numbers import Mark
from wattrun.energy.logs.integration import Figure, Span
from wattrun.energy.logs.overlap import first_overlap
from wattrun.energy.logs.quantities import Figures
from wattrun.energy.logs.tables.cells import number
from wattrun.energy.logs.tables.clock import Clock
from wattrun.energy.logs.tables.splitting import Table
from wattrun.energy.logs.text import Notes, name_lines
from wattrun.errors import InputError

JOULES_PER_KWH = 3.6e6
MAX_RUNS = 200_000
_CHANNELS = {"gpuenergy": "gpu", "cpuenergy": "cpu_package", "ramenergy": "dram"}


@dataclass(frozen=True)
class Run:
    line: int
    seconds: float
    joules: dict[str, float]
    spans: tuple[Span, ...]


def is_codecarbon(table: Table) -> bool:
    return {"energyconsumed", "duration"} <= set(table.names)


def read_codecarbon(tables: Iterable[Table], notes: Notes) -> Figures:
    runs: dict[object, Run] = {}
    without_id = []
    for table in tables:
        for line, cells, _ in table.rows:
            row = dict(zip(table.names, cells, strict=False))
            is_whole = not any(table.names[len(cells) :]) and not any(cells[len(table.names) :])
            if not is_whole or (run := _run(line, row, table.decimal_mark)) is None:
                notes.skip(line)
            elif row.get("runid") == "":
                without_id.append(line)
            else:
                # Each flush repeats the run's totals so far.
                key = (row.get("runid", line), row.get("taskname"))
                runs[key] = max(runs.get(key, run), run, key=lambda run: (sum(run.joules.values()), run.seconds))
            if len(runs) + len(without_id) > MAX_RUNS:
                raise InputError(f"it holds more than {MAX_RUNS:,} runs, which is the limit for one log. Split it.")
    if without_id:
        notes.warn(f"Rows without a run id may repeat each other's totals, and are left out: {name_lines(without_id)}.")
    if lines := first_overlap((span, run.line) for run in runs.values() for span in run.spans):
        notes.warn(f"The runs of {name_lines(sorted(lines))} overlap in time. The figures are the sum over all runs.")
    channels = {channel for run in runs.values() for channel in run.joules}
    return {channel: _figure(channel, [run for run in runs.values() if channel in run.joules]) for channel in channels}


def _run(line: int, row: dict[str, str], mark: Mark | None) -> Run | None:
    # Before 2.0 there was a total alone.
    channels = {name: channel for name, channel in _CHANNELS.items() if name in row} or {"energyconsumed": "total"}
    cells = [row.get("duration", ""), row.get("pue") or "1", *(row.get(name, "") for name in channels)]
    read = [number(cell, mark) for cell in cells]
    values = [cell[0] for cell in read if cell and not (cell[1] or cell[0] < 0 or cell[0] > 1e12)]
    if len(values) < len(read) or isnan(values[0]) or not values[1] >= 1:
        return None
    seconds, pue, *kwh = values
    # CodeCarbon has multiplied every energy column by the PUE, which no device drew.
    joules = {name: used * JOULES_PER_KWH / pue for name, used in zip(channels.values(), kwh, strict=True) if used > 0}
    end = Clock([0], "local").reader()([row.get("timestamp", "")])
    return Run(line, seconds, joules, (Span(end - seconds, end, "local", {}),) if end else ())


def _figure(channel: str, runs: list[Run]) -> Figure:
    joules, seconds = sum(run.joules[channel] for run in runs), sum(run.seconds for run in runs)
    spans = tuple(span for run in runs for span in run.spans)
    # The file does not say whether a sensor or a rule of thumb gave the CPU's and the memory's energy.
    return Figure(joules, seconds, peak=None, estimated=channel != "gpu", spans=spans)
