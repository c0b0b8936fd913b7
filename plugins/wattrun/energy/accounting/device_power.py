"""What each device drew in each step of a VM's life: read where there are readings, and estimated elsewhere."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wattrun.energy.accounting.phases import BOOT, INFERENCE, Floats, Steps
from wattrun.energy.ratings import TYPICAL_VCPU, gpu_rating
from wattrun.spec.experiment import Experiment
from wattrun.spec.machines import gpus_of, vcpus_of
from wattrun.store.records.samples import Device, Segment, Series
from wattrun.store.records.vms import VmRecord

CROSS_CHECK_TOLERANCE = 0.05
CROSS_CHECK_SECONDS = 10


@dataclass(frozen=True)
class DevicePower:
    device: Device
    watts: Floats
    """By step. NaN where there is no basis even for an estimate."""
    read: NDArray[np.bool_]
    """By step: the watts come from the meter."""
    warnings: list[str] = field(default_factory=list)


def device_powers(
    experiment: Experiment, life: VmRecord, steps: Steps, segments: Sequence[Segment]
) -> list[DevicePower]:
    by_device = defaultdict(list)
    for series in (series for segment in segments for series in segment.series):
        by_device[series.device.id].append(series)
    metered = [_metered(life, steps, parts) for parts in by_device.values()]
    unread = np.zeros(len(steps.phase), bool)
    absent = _unmetered(experiment, life, [draw.device for draw in metered])
    return metered + [
        DevicePower(device, _estimate(device, steps, np.full(len(unread), np.nan)), unread) for device in absent
    ]


def column(parts: Sequence[Series], name: str) -> Floats:
    """One field of consecutive series, with NaN for failed readings."""
    return np.array([value for part in parts for value in getattr(part, name)], float)


def _metered(life: VmRecord, steps: Steps, parts: Sequence[Series]) -> DevicePower:
    device, warnings = parts[0].device, []
    starts, ends = (np.array([at for part in parts for at in part.times[cut]]) for cut in (np.s_[:-1], np.s_[1:]))
    counted, polled = column(parts, "joules"), column(parts, "polled_joules")
    both = ~np.isnan(counted + polled)
    by_counter, by_polling = counted[both].sum(), polled[both].sum()
    is_telling = (ends - starts)[both].sum() >= CROSS_CHECK_SECONDS or by_counter == 0
    if is_telling and abs(by_counter - by_polling) > CROSS_CHECK_TOLERANCE * by_polling:
        warnings.append(
            f"{life.name}: the energy counter of {device.id} gave {by_counter:,.0f} J and its polled power "
            f"{by_polling:,.0f} J. The higher is used, since a faulty counter falls short."
        )
        if by_polling > by_counter:
            counted, polled = polled, counted
    rates = np.append(np.where(np.isnan(counted), polled, counted) / (ends - starts), np.nan)
    sample = ends.searchsorted(steps.edges[:-1], side="right")
    watts = np.where(np.append(starts, np.inf)[sample] <= steps.edges[:-1], rates[sample], np.nan)
    read = ~np.isnan(watts)
    return DevicePower(device, np.where(read, watts, _estimate(device, steps, watts)), read, warnings)


def _estimate(device: Device, steps: Steps, watts: Floats) -> Floats:
    """The device's own readings in like steps are a better guide than its rating."""
    read, seconds, busy = ~np.isnan(watts), steps.seconds, steps.busy
    idle, full = (np.nan if rated is None else rated for rated in (device.idle_watts, device.full_watts))
    if device.measured and (steady := read & (seconds >= 0.5)).any():
        idle = watts[steady].min() if (steady & ~busy).any() else np.fmin(idle, watts[steady].min())
    elif np.isnan(idle) and read.any():
        idle = np.average(watts[read], weights=seconds[read])
    for like in (read & (steps.phase == INFERENCE), read & busy):
        if seconds[like].sum() >= 0.5 or (np.isnan(full) and like.any()):
            full = np.average(watts[like], weights=seconds[like])
            break
    booting = steps.phase == BOOT
    boot_watts = device.earlier_joules / seconds[booting].sum() if booting.any() else 0
    return np.where(busy, full, idle + boot_watts * booting)


def _unmetered(experiment: Experiment, life: VmRecord, metered: Sequence[Device]) -> list[Device]:
    """The parts of the machine that no meter stood for, as on a VM that never booted."""
    devices = []
    if not any(device.kind == "cpu" for device in metered):
        local_share = max((os.cpu_count() or 1) // experiment.compute.size, 1)
        vcpus, rating = local_share if life.is_local else vcpus_of(life.machine_type), TYPICAL_VCPU
        source = f"CPU without samples: estimated at {rating.idle} W idle and {rating.full} W busy per vCPU."
        idle, full = (vcpus and vcpus * watts for watts in (rating.idle, rating.full))
        devices.append(Device(id="cpu", kind="cpu", source=source, measured=False, idle_watts=idle, full_watts=full))
    gpus, seen = gpus_of(life.machine_type, experiment.compute), sum(device.kind == "gpu" for device in metered)
    if gpus and gpus.count > seen:
        board = gpu_rating(gpus.model)
        idle, full = ((gpus.count - seen) * watts for watts in (board.idle, board.full)) if board else (None, None)
        if seen or experiment.inference.device == "cpu":
            full = idle
        source = f"GPU ({gpus.model}) without samples: estimated from its rating."
        devices.append(
            Device(id=gpus.model, kind="gpu", source=source, measured=False, idle_watts=idle, full_watts=full)
        )
    return devices
