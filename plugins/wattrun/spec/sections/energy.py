"""Figures that replace the built-in tables behind energy, cost and carbon."""

from pydantic import Field

from wattrun.spec.values import Section


class EnergySpec(Section):
    usd_per_hour: float | None = Field(None, ge=0)
    """The price of one VM, or of this machine. Absent: the dated price table, and unknown for local runs."""
    grid_gco2e_per_kwh: float | None = Field(None, ge=0)
    """The grid's carbon intensity. Absent: the region's figure for the year."""
    region: str | None = None
    """The Google Cloud region whose grid stands for a local run or for past logs."""
    pue: float | None = Field(None, ge=1)
    """The data centre's power usage effectiveness. Absent: the region's figure."""
    log_interval: float | None = Field(None, gt=0)
    """Seconds between samples in past logs that hold no times. Absent: 1 for dmon; other such logs are refused."""
