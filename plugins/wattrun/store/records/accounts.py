"""Where a run's joules went, and what they cost."""

from pydantic import AliasChoices, Field

from wattrun.store.records.base import Value


class VmAccount(Value):
    name: str
    seconds: float
    joules: float | None
    phases: dict[str, float]
    cost_usd: float | None = None
    peak_host_memory_bytes: int | None = None
    peak_gpu_memory_bytes: int | None = None
    """The sum of each GPU's peak."""
    gpu_busy_percent: float | None = Field(None, validation_alias=AliasChoices("gpu_busy_percent", "mean_sm_percent"))
    """The share of the time in which a kernel ran, over the VM's GPUs. Format 1 has the second name."""


class EnergyAccount(Value):
    joules: float | None = None
    measured_joules: float | None = None
    estimated_joules: float | None = None
    phases: dict[str, float] = {}
    """Joules of `boot`, `warmup`, `inference`, `idle` and `wasted`, adding up to `joules`."""
    devices: dict[str, float] = {}
    """Joules of `gpu`, `cpu` and, in past logs, `dram`, adding up to `joules`."""
    sources: list[str] = []
    """A sentence for each meter or estimate behind the figures."""
    unknown_because: str | None = None
    vms: list[VmAccount] = []


class Footprint(Value):
    cost_basis: str
    """A sentence: where the price came from, or why cost is unknown."""
    carbon_basis: str
