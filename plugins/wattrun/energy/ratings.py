"""Published watts, for estimating what no sensor saw. NOTICE credits the sources."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wattrun.spec.machines import vcpus_of as vcpus_of


@dataclass(frozen=True)
class Rating:
    name: str
    idle: float
    full: float


TYPICAL_VCPU = Rating("a typical server", 0.68, 4.11)

# By the family and model numbers in /proc/cpuinfo, since a VM's model name says only "Xeon" or "EPYC".
_VCPUS = {
    "6 79": Rating("Broadwell", 0.71, 3.39),
    "6 85 [0-4]": Rating("Skylake", 0.61, 3.87),
    "6 85": Rating("Cascade Lake", 0.69, 3.75),
    "6 106": Rating("Ice Lake", 0.77, 3.65),
    "6 143": Rating("Sapphire Rapids", 1.04, 4.06),
    "6 207": Rating("Emerald Rapids", 0.81, 4.38),
    "23 49": Rating("2nd generation EPYC", 0.47, 1.58),
    "25 1": Rating("3rd generation EPYC", 0.46, 1.83),
    "25 17": Rating("4th generation EPYC", 0.74, 2.20),
}

# Cloud Carbon Footprint puts idle at this share of full power for each GPU that it lists.
_GPU_IDLE_SHARE = 0.113
_GPU_FULL_WATTS = {
    "t4": 71,
    "v100": 306,
    "a100": 407,
    # Not in that list, so the board's power limit stands in.
    "p4": 75,
    "p100": 250,
    "l4": 72,
    "h100": 700,
    "h200": 700,
    "b200": 1000,
    "rtx.pro.6000": 600,
}


def vcpu_rating(cpuinfo: Path = Path("/proc/cpuinfo")) -> Rating:
    """Watts for one vCPU of this machine."""
    with suppress(OSError), cpuinfo.open() as text:
        numbers = " ".join(re.findall(r"^(?:cpu family|model|stepping)\s*: (\d+)", text.read(1000), re.MULTILINE))
        return next((rating for key, rating in _VCPUS.items() if re.match(rf"{key}\b", numbers)), TYPICAL_VCPU)
    return TYPICAL_VCPU


def gpu_rating(name: str, power_limit: float | None = None) -> Rating | None:
    """Watts for one board, by NVML's or Compute Engine's name for it, else by its power limit."""
    listed = (watts for model, watts in _GPU_FULL_WATTS.items() if re.search(rf"\b{model}\b", name.lower()))
    full = next(listed, power_limit)
    return Rating(name, full * _GPU_IDLE_SHARE, full) if full else None
