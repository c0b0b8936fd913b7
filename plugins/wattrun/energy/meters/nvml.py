"""NVIDIA GPUs, through NVML. They go by UUID, since CUDA and NVML may number them differently."""

import os
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import pynvml

from wattrun.energy.meters.base import Meter, Reading
from wattrun.energy.ratings import gpu_rating
from wattrun.store.records.samples import Device


def _ask(query: Callable[..., Any], *args: object) -> Any:
    """None where the driver or the card has no answer."""
    try:
        return query(*args)
    except pynvml.NVMLError:
        return None


def visible_gpus() -> list[str]:
    """UUIDs of the GPUs, or MIG slices, that this process may use. Empty without a driver."""
    _ask(pynvml.nvmlInit)
    count = _ask(pynvml.nvmlDeviceGetCount) or 0
    handles = (_ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(count))
    boards = {_ask(pynvml.nvmlDeviceGetUUID, board): _slices(board) for board in handles if board is not None}
    boards.pop(None, None)
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if wanted is None:
        return [uuid for board, slices in boards.items() for uuid in slices or [board]]
    names = {str(index): (slices or [board])[0] for index, (board, slices) in enumerate(boards.items())}
    names |= {board: (slices or [board])[0] for board, slices in boards.items()}
    names |= {uuid: uuid for slices in boards.values() for uuid in slices}
    # Like CUDA, take a UUID's unique prefix, and stop at the first entry that names nothing.
    chosen = takewhile(bool, (_named(entry.strip(), names) for entry in wanted.split(",")))
    return list(dict.fromkeys(chosen))


def _named(entry: str, names: dict[str, str]) -> str:
    found = [uuid for name, uuid in names.items() if name == entry or ("-" in entry and name.startswith(entry))]
    return found[0] if len(found) == 1 else ""


def _slices(board: object) -> list[str]:
    if not (_ask(pynvml.nvmlDeviceGetMigMode, board) or [0])[0]:
        return []
    places = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, board) or 0)
    handles = (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, board, place) for place in places)
    return [pynvml.nvmlDeviceGetUUID(handle) for handle in handles if handle is not None]


class Nvml(Meter):
    """Reads the energy counter, and integrates polled power beside it as a check, or in its place before Volta."""

    # The counter moves about every 100 ms, and some cards lose energy when it is read faster.
    rest_seconds = 0.25

    def __init__(self, uuid: str) -> None:
        _ask(pynvml.nvmlInit)
        self._handle = _ask(pynvml.nvmlDeviceGetHandleByUUID, uuid)
        self._is_slice = uuid.startswith("MIG-")
        self._millijoules: int | None = self._power_query(pynvml.nvmlDeviceGetTotalEnergyConsumption)
        self._last_poll: tuple[float, float] | None = None
        self._polled: float | None = None
        self.device = self._describe(uuid)

    def poll(self, now: float) -> None:
        milliwatts = self._power_query(pynvml.nvmlDeviceGetPowerUsage)
        if milliwatts and self._last_poll and self._polled is not None:
            then, watts = self._last_poll
            self._polled += (now - then) * (watts + milliwatts / 1000) / 2
        else:
            self._polled = None
        self._last_poll = (now, milliwatts / 1000) if milliwatts else None

    def read(self, now: float) -> Reading:
        self.poll(now)
        polled, self._polled = self._polled, 0
        before, after = self._millijoules, self._power_query(pynvml.nvmlDeviceGetTotalEnergyConsumption)
        # The counter starts again when the driver is reloaded.
        counted = (after - before) / 1000 if before and after and after >= before else None
        self._millijoules = after
        memory, load = self._query(pynvml.nvmlDeviceGetMemoryInfo), self._query(pynvml.nvmlDeviceGetUtilizationRates)
        return Reading(counted, polled, memory.used if memory else None, load.gpu if load else None)

    def _query(self, query: Callable[..., Any]) -> Any:
        return None if self._handle is None else _ask(query, self._handle)

    def _power_query(self, query: Callable[..., Any]) -> Any:
        """A slice has no power of its own: any figure would be that of a board which others use too."""
        return None if self._is_slice else self._query(query)

    def _describe(self, uuid: str) -> Device:
        board = self._query(pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle) if self._is_slice else self._handle
        name = self._query(pynvml.nvmlDeviceGetName) or uuid
        limit = None if board is None else _ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, board)
        rating = gpu_rating(name, limit and limit / 1000)
        share = self._memory_share(board) if self._is_slice else 1
        if self._millijoules:
            how = "measured by NVML's energy counter, for the whole board"
        elif self._power_query(pynvml.nvmlDeviceGetPowerUsage):
            how = "measured by polling NVML's power sensor, for the whole board"
        else:
            how = "NVML gives no power for it, so it is estimated from its rating"
        return Device(
            id=uuid,
            kind="gpu",
            source=f"GPU ({name}): {how}.",
            measured=True,
            shared=True,
            idle_watts=rating.idle * share if rating and share else None,
            full_watts=rating.full * share if rating and share else None,
        )

    def _memory_share(self, board: object) -> float | None:
        """Slices are cut in step with memory. A container may be barred from the board's own figure."""
        part = self._query(pynvml.nvmlDeviceGetMemoryInfo)
        whole = None if board is None else _ask(pynvml.nvmlDeviceGetMemoryInfo, board)
        return part.total / whole.total if part and whole else None
