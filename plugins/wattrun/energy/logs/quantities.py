"""The quantities that a log can hold. Every name but the gauges' is a power channel."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from wattrun.energy.logs.integration import Curve, Figure, Zone
from wattrun.energy.logs.text import Notes
from wattrun.errors import InputError

CHANNELS = ("gpu", "cpu_package", "cpu_cores", "dram", "total")
PROCESS_MEMORY, GPU_MEMORY, GPU_BUSY = GAUGES = ("process_memory", "gpu_memory", "gpu_busy")

MAX_WATTS = 100_000
MAX_GPUS = 256

Figures = dict[str, Figure]


def new_curves() -> defaultdict[str, Curve]:
    return defaultdict(Curve)


def check_gpu_count(count: int) -> None:
    if count > MAX_GPUS:
        raise InputError(f"it names more than {MAX_GPUS} GPUs, which is the limit for one log. Split it by machine.")


def figures_of(
    curves: Mapping[str, Curve], zone: Zone, notes: Notes, names: Mapping[str, dict[str, str]] = {}
) -> Figures:
    """Finish the curves, and tell what is suspect about the channels among them."""
    figures = {name: figure for name, curve in curves.items() if (figure := curve.figure(zone, names.get(name, {})))}
    channels = [name for name in figures if not name.startswith(GAUGES)]
    # One channel's gaps are told, since the one with the least covered time has every gap that the others have.
    timed = sorted((name for name in channels if name != "gpu_attributed"), key=lambda n: figures[n].seconds or np.inf)
    for name in timed:
        curves[name].check_clock(notes if name == timed[0] else Notes())
    for name in channels:
        if name != "gpu_attributed" and not (name == "gpu" and "gpu0" in figures):
            curves[name].check_sensor(name, notes)
    return figures
