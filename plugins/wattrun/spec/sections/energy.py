"""Figures that replace the built-in tables behind energy, cost and carbon."""

from typing import Annotated, Literal

from pydantic import Field

from wattrun.spec.values import AnyCase, Section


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
    log_time: str | None = Field(None, coerce_numbers_to_str=True)
    """The time column of past logs of no known format: its heading or number."""
    log_power: dict[AnyCase[str], Annotated[str, Field(coerce_numbers_to_str=True)]] = {}
    """Their power columns by channel, such as `{gpu: draw}`."""
    log_device: str | None = Field(None, coerce_numbers_to_str=True)
    """The column that says which device a row is about."""
    log_gpus: int | None = Field(None, ge=1, le=256)
    """How many GPUs take turns in rows that do not name them."""
    log_overlap: AnyCase[Literal["refuse", "add"]] = "refuse"
    """`add` says that logs of the same time are of different machines."""
