"""The processor: RAPL's counters where they can be read, else an estimate from CPU time."""

import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from wattrun.energy.meters.base import Meter, Reading
from wattrun.energy.ratings import Rating
from wattrun.store.records.samples import Device

POWERCAP = Path("/sys/class/powercap")


class CpuEstimate(Meter):
    """Idle watts for the vCPUs held, plus the rest of full power for each second that one was busy."""

    def __init__(self, rating: Rating, vcpus: int, whole_machine: bool) -> None:
        self._whole_machine = whole_machine
        self._idle_watts, self._busy_watts = rating.idle * vcpus, rating.full - rating.idle
        self._at, self._busy = time.time(), self._busy_seconds()
        self.device = Device(
            id="cpu",
            kind="cpu",
            source=f"CPU: estimated from CPU time, at {rating.idle} W idle to {rating.full} W busy per vCPU "
            f"(Cloud Carbon Footprint's figures for {rating.name}).",
            measured=False,
            idle_watts=self._idle_watts,
            full_watts=rating.full * vcpus,
            earlier_joules=self._busy * self._busy_watts,
        )

    def read(self, now: float) -> Reading:
        busy = self._busy_seconds()
        joules = self._idle_watts * max(now - self._at, 0) + self._busy_watts * max(busy - self._busy, 0)
        self._at, self._busy = now, busy
        return Reading(joules, memory_bytes=_memory_bytes(self._whole_machine))

    def _busy_seconds(self) -> float:
        if not self._whole_machine:
            return time.process_time()
        times = psutil.cpu_times()
        return float(sum(getattr(times, state, 0) for state in ("user", "nice", "system", "irq", "softirq")))


@dataclass
class RaplDomain:
    counter: Path
    wraps_at: int
    microjoules: int

    def joules_since_last(self) -> float:
        previous, self.microjoules = self.microjoules, int(self.counter.read_text())
        return (self.microjoules - previous) % self.wraps_at / 1e6


def rapl_domains(powercap: Path = POWERCAP) -> list[RaplDomain]:
    """Packages and their DRAM, or nothing unless all can be read. Core, uncore, psys and MMIO domains overlap them."""
    domains: dict[tuple[str, str], RaplDomain] = {}
    try:
        for zone in sorted(powercap.glob("intel-rapl:*")):
            name = (zone / "name").read_text().strip()
            package = (powercap / ":".join(zone.name.split(":")[:2]) / "name").read_text().strip()
            if package.startswith("package") and name in (package, "dram"):
                counter = zone / "energy_uj"
                domain = RaplDomain(counter, int((zone / "max_energy_range_uj").read_text()), int(counter.read_text()))
                key = (package.partition("-die")[0], "dram" if name == "dram" else "package")
                # Some AMD parts list each die of a package with the package's own counter, so within a joule or two.
                if key in domains and abs(domains[key].microjoules - domain.microjoules) > 2e6:
                    key = (package, key[1])
                domains.setdefault(key, domain)
    except OSError, ValueError:
        return []
    # Some hypervisors show counters that never move from 0.
    return [domain for domain in domains.values() if domain.microjoules and domain.wraps_at]


class Rapl(Meter):
    def __init__(self, domains: list[RaplDomain], rating: Rating, whole_machine: bool) -> None:
        self._domains, self._whole_machine = domains, whole_machine
        vcpus = psutil.cpu_count() or 1
        self.device = Device(
            id="rapl",
            kind="cpu",
            source="CPU: measured by RAPL, for the packages and DRAM of the whole machine, other programs included.",
            measured=True,
            shared=True,
            idle_watts=rating.idle * vcpus,
            full_watts=rating.full * vcpus,
        )

    def read(self, now: float) -> Reading:
        joules = sum(domain.joules_since_last() for domain in self._domains)
        return Reading(joules, memory_bytes=_memory_bytes(self._whole_machine))


def _memory_bytes(whole_machine: bool) -> int:
    return int(psutil.virtual_memory().used if whole_machine else psutil.Process().memory_info().rss)
