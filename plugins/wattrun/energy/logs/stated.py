"""What the user says about logs that do not say it themselves."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from wattrun.energy.logs.quantities import CHANNELS, MAX_GPUS
from wattrun.errors import InputError

if TYPE_CHECKING:
    from wattrun.spec.sections.energy import EnergySpec


@dataclass(frozen=True)
class Stated:
    """A column is given by its heading or its number, and a unit may follow, as in `elapsed:ms`."""

    interval: float | None = None
    time: str | None = None
    power: Mapping[str, str] = field(default_factory=dict)
    """Columns by channel."""
    device: str | None = None
    gpus: int | None = None

    @classmethod
    def in_settings(cls, energy: EnergySpec) -> Self:
        return cls(energy.log_interval, energy.log_time, energy.log_power, energy.log_device, energy.log_gpus)

    def __post_init__(self) -> None:
        check_range("--interval", self.interval, 1e6)
        check_range("--gpus", self.gpus, MAX_GPUS)
        if self.device and self.gpus:
            raise InputError("Give the column that names the device or the number of GPUs, not both.")
        for channel in self.power:
            if not re.fullmatch(rf"({'|'.join(CHANNELS)})(0|[1-9][0-9]{{0,2}})?", channel):
                raise InputError(
                    f"{channel!r} is no channel. Those are {', '.join(CHANNELS)}; "
                    "number them for several devices, as in gpu0 and gpu1."
                )


def check_range(option: str, value: float | None, most: float) -> None:
    if value is not None and not 1e-6 <= value <= most:
        raise InputError(f"{option} must be a number above 0, and at most {most:g}; {value:g} was given.")


NOTHING_STATED = Stated()


def option(name: str) -> str:
    """How an error names a setting, since the same error serves the command and an experiment."""
    value = {"interval": "SECONDS", "power": "CHANNEL=COLUMN", "gpus": "N"}.get(name, "COLUMN")
    return f"--{name} {value} (energy.log_{name})"
