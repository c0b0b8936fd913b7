"""The headings that nvidia-smi, dmon, dcgmi, Weights & Biases and the usual wrapper scripts write.

Letter case, spaces and punctuation do not matter. Beyond that, a heading is one of these or it is unknown.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from wattrun.energy.logs.quantities import CHANNELS, GPU_BUSY, GPU_MEMORY
from wattrun.energy.logs.tables.cells import BYTES, SECONDS, WATTS

_GPU = r"(system)?gpu(?P<device>\d{1,3})?"
_POWER = rf"(power|pwr)(draw|usage)?(?P<variant>instant|average)?(?P<unit>{'|'.join(WATTS)})?"
_ROLES = {
    "gpu": rf"({_GPU}|dcgmfidev)?{_POWER}|powinst",
    "cpu_package": rf"(system)?cpu(package)?{_POWER}",
    "dram": rf"dram{_POWER}",
    GPU_MEMORY: rf"({_GPU})?(mem(ory)?used|fb(usd)?|memoryallocated(?=bytes))(?P<unit>{'|'.join(BYTES)})?",
    GPU_BUSY: rf"(utili[sz]ationgpu|gpuutil(i[sz]ation)?|sm|gputl)(percent|pct)?|{_GPU}(?<=\d)(gpu|util)",
    "date": r"date",
    "time": rf"(timestamp|ts|(date|unix|wall|elapsed)?time|epoch|elapsed)(utc|iso|unix|epoch)?({'|'.join(SECONDS)})?",
    "host": r"host(name)?|node",
    "index": r"(gpu)?(index|idx)|gpu(id)?|device|card|entity",
    "uuid": r"(gpu)?uuid",
    "serial": r"(gpu)?serial",
    "bus": r"(pci|gpu)busid",
}
_WANDB_SECONDS = ("_runtime", "relative time (process)", "relative time (wall)")
# A chart's export puts the run's name first. A group's, as in `Group: a - `, is a mean over runs.
_WANDB_RUN = re.compile(r"^[^:]* - (?=system/)")
_NO_DRAW = re.compile(r"limit|ca(p|pping)\b|max|min\b|percent|total|state|manage|reason|viol|module|process|mem")


@dataclass(frozen=True)
class Heading:
    role: str
    """A power channel, a gauge, `date`, `time`, or one of the ways to name a device."""
    unit: float | None = None
    device: str | None = None
    """The device's number, in a table that has columns for each."""
    rank: int = 0
    """Of several columns for one quantity, the lowest that has readings is read."""


def bare(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.lower())


@lru_cache(maxsize=4096)
def known(heading: str) -> Heading | None:
    if heading.lower() in _WANDB_SECONDS:
        return Heading("time", 1)
    name = bare(_WANDB_RUN.sub("", heading.lower()))
    for role, pattern in _ROLES.items():
        if match := re.fullmatch(pattern, name, re.ASCII):
            parts = match.groupdict()
            unit = unit_in(heading, SECONDS) if role == "time" else (WATTS | BYTES).get(parts.get("unit") or "")
            variant = "instant" if name == "powinst" else parts.get("variant")
            return Heading(role, unit, parts.get("device"), [None, "instant", "average"].index(variant))
    return None


def unit_in(heading: str, units: dict[str, float]) -> float | None:
    """As in `elapsed_ms` and `Draw (mW)`."""
    return next((units[word] for word in _words(heading)[-1:] if word in units), None)


def is_power(heading: str) -> bool:
    return (found := known(heading)) is not None and found.role in CHANNELS


def may_be_power(heading: str) -> bool:
    """Decides nothing but that the user has to be asked."""
    words = _words(heading)
    return bool({"power", "pwr", *WATTS}.intersection(words)) and not _NO_DRAW.search(" ".join(words))


def says_gpu(heading: str) -> bool:
    """`power` alone could be that of a whole machine."""
    return bool(known(heading) and re.search(r"gpu|draw|dcgm|entity|uuid|bus|^power_w$", heading.lower()))


def _words(heading: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).lower())
