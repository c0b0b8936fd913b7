"""The fields of an AIPowerMeter line, in every layout from 2021 to 2026, and the quantities that they give."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from wattrun.energy.logs.integration import Floats
from wattrun.energy.logs.quantities import GPU_BUSY, GPU_MEMORY, PROCESS_MEMORY, check_gpu_count

NAN = float("nan")
Readings = dict[str, float | None]


class Cpu(msgspec.Struct, gc=False):
    intel_power: float | None = NAN
    total_cpu_power: float | None = NAN
    total_dram_power: float | None = NAN
    per_process_mem_use_abs: Readings | None = None
    mem_use_abs: Readings | float | None = None


class Gpu(msgspec.Struct, gc=False):
    nvidia_draw_absolute: float | None = NAN
    per_gpu_power_draw: Readings | None = None
    per_gpu_attributable_mem_use: dict[str, Readings | float | None] | None = None
    # Until December 2021.
    nvidia_estimated_attributable_power_draw: float | None = NAN
    per_gpu_average_estimated_utilization_absolute: Any = None
    # From December 2021.
    per_gpu_attributable_power: Readings | None = None
    per_gpu_absolute_percent_usage: Readings | None = None
    # From March 2026, in place of all the above.
    nvidia_power: float | None = NAN
    per_gpu_nvidia_power: Readings | None = None
    per_gpu_nvidia_memory: dict[str, Readings | float | None] | None = None
    per_gpu_nvidia_use_rate: Readings | None = None


class Metrics(msgspec.Struct, gc=False):
    cpu: Cpu | None = None
    gpu: Gpu | None = None


class Sample(msgspec.Struct, gc=False):
    date: datetime
    metrics: Metrics


_NO_CPU, _NO_GPU = Cpu(), Gpu()
_NOTHING: Readings = {}


def seconds_of(samples: Sequence[Sample]) -> Floats:
    """Dates are in the recorder's local time, which must not be read in the zone of this machine."""
    epoch = datetime(1970, 1, 1)  # noqa: DTZ001
    try:
        return _column([(sample.date - epoch).total_seconds() for sample in samples])
    except TypeError:
        return _column([(s.date if s.date.tzinfo else s.date.replace(tzinfo=UTC)).timestamp() for s in samples])


def quantities_of(samples: Sequence[Sample]) -> Iterator[tuple[str, Floats]]:
    """Works a column at a time, and leaves the older and newer layouts' columns alone unless they are needed."""
    cpus = [sample.metrics.cpu or _NO_CPU for sample in samples]
    gpus = [sample.metrics.gpu or _NO_GPU for sample in samples]
    yield "cpu_package", _column([cpu.intel_power for cpu in cpus])
    yield "cpu_cores", _column([cpu.total_cpu_power for cpu in cpus])
    yield "dram", _column([cpu.total_dram_power for cpu in cpus])
    yield PROCESS_MEMORY, _sums([cpu.per_process_mem_use_abs or cpu.mem_use_abs for cpu in cpus])
    boards = [gpu.per_gpu_power_draw or gpu.per_gpu_nvidia_power or {} for gpu in gpus]
    indexes = sorted(filter(str.isdecimal, set[str]().union(*boards)))
    check_gpu_count(len(indexes))
    for index in indexes:
        yield f"gpu{index}", _column([board.get(index) for board in boards])
    total = _column([gpu.nvidia_draw_absolute for gpu in gpus])
    total = _filled(total, lambda: _column([gpu.nvidia_power for gpu in gpus]))
    yield "gpu", _filled(total, lambda: _sums([board or None for board in boards]))
    attributed = _column([(gpu.per_gpu_attributable_power or _NOTHING).get("all") for gpu in gpus])
    attributed = _filled(attributed, lambda: _column([gpu.nvidia_estimated_attributable_power_draw for gpu in gpus]))
    yield "gpu_attributed", _filled(attributed, lambda: _sums([gpu.per_gpu_attributable_power for gpu in gpus]))
    yield GPU_MEMORY, _sums([gpu.per_gpu_attributable_mem_use or gpu.per_gpu_nvidia_memory for gpu in gpus])
    use = 100 * _sums([gpu.per_gpu_absolute_percent_usage for gpu in gpus])
    use = _filled(use, lambda: _sums([gpu.per_gpu_nvidia_use_rate or _sm_by_row(gpu) for gpu in gpus]))
    yield GPU_BUSY, use / np.maximum(np.fromiter(map(len, boards), int, len(boards)), 1)


def _column(values: Sequence[float | None]) -> Floats:
    return np.fromiter(values, float, len(values))


def _filled(values: Floats, others: Callable[[], Floats]) -> Floats:
    missing = np.isnan(values)
    return np.where(missing, others(), values) if missing.any() else values


def _sums(maps: list[Any]) -> Floats:
    """Each map's total, through nested maps. An empty map is 0, and one that holds only nulls is NaN."""
    if dict not in map(type, maps):
        return _column(maps)
    # For maps this small, plain loops beat both sum() and numpy.
    totals = []
    for entry in maps:
        total = 0.0
        try:
            for value in entry.values():
                if type(value) is dict:
                    for part in value.values():
                        total += part
                else:
                    total += value
        except TypeError, AttributeError:
            total = _sum_with_nulls(entry)
        totals.append(total)
    return _column(totals)


def _sum_with_nulls(entry: Any) -> float:
    if type(entry) is not dict:
        return NAN if entry is None else float(entry)
    parts = list(map(_sum_with_nulls, entry.values()))
    return sum(part for part in parts if part > 0) or sum(parts)


def _sm_by_row(gpu: Gpu) -> float | None:
    rows = gpu.per_gpu_average_estimated_utilization_absolute
    try:
        return None if rows is None else sum(float(row["sm"] or 0) for row in rows)
    except TypeError, ValueError, KeyError, OverflowError:
        return None
