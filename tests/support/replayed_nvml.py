"""Stands in for NVIDIA's driver behind pynvml, replaying a power curve as a real board reports it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import pynvml

SENSOR_PERIOD = 0.1


@dataclass
class Board:
    uuid: str
    watts: Callable[[float], float] | None = lambda _: 50.0
    name: str = "NVIDIA L4"
    has_counter: bool = True
    counter_gain: float = 1.0
    memory: int = 24 << 30
    slices: list[Board] = field(default_factory=list)
    parent: Board | None = None
    lost: bool = False


def replay(monkeypatch, boards, clock):
    """`clock` gives the seconds since the curves began."""

    def supported(answer):
        if answer is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return answer

    def ticks(board):
        if board.lost:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        supported(board.watts)
        return int(clock() / SENSOR_PERIOD + 1e-6)

    def millijoules(board):
        supported(board.has_counter or None)
        joules = sum(board.watts((tick + 0.5) * SENSOR_PERIOD) * SENSOR_PERIOD for tick in range(ticks(board)))
        return 7_000_000 + round(1000 * joules * board.counter_gain)

    def milliwatts(board):
        moment = ticks(board) * SENSOR_PERIOD
        return round(1000 * board.watts(moment))

    for board in boards:
        for part in board.slices:
            part.parent = board
    by_uuid = {device.uuid: device for board in boards for device in (board, *board.slices)}
    driver = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: len(boards),
        "nvmlDeviceGetHandleByIndex": boards.__getitem__,
        "nvmlDeviceGetHandleByUUID": lambda uuid: supported(by_uuid.get(uuid)),
        "nvmlDeviceGetUUID": lambda board: board.uuid,
        "nvmlDeviceGetName": lambda board: board.name,
        "nvmlDeviceGetMigMode": lambda board: supported([1, 1] if board.slices else None),
        "nvmlDeviceGetMaxMigDeviceCount": lambda board: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": lambda board, at: supported(dict(enumerate(board.slices)).get(at)),
        "nvmlDeviceGetDeviceHandleFromMigDeviceHandle": lambda part: part.parent,
        "nvmlDeviceGetEnforcedPowerLimit": lambda board: supported(None),
        "nvmlDeviceGetTotalEnergyConsumption": millijoules,
        "nvmlDeviceGetPowerUsage": milliwatts,
        "nvmlDeviceGetMemoryInfo": lambda board: SimpleNamespace(used=board.memory // 4, total=board.memory),
        "nvmlDeviceGetUtilizationRates": lambda board: supported(None if board.parent else SimpleNamespace(gpu=80)),
    }
    for name, answer in driver.items():
        monkeypatch.setattr(pynvml, name, answer)
