"""Readers for the power logs that users already have."""

from typing import TYPE_CHECKING

from wattrun._lazy import lazy_exports

if TYPE_CHECKING:
    from wattrun.energy.logs.finding import find_logs
    from wattrun.energy.logs.stated import Stated
    from wattrun.energy.logs.summary import summarize_power_log
    from wattrun.energy.logs.totals import LogTotals, summarize_logs

__all__ = ["LogTotals", "Stated", "find_logs", "summarize_logs", "summarize_power_log"]
__getattr__ = lazy_exports(
    __name__,
    {
        "LogTotals": "totals",
        "Stated": "stated",
        "find_logs": "finding",
        "summarize_logs": "totals",
        "summarize_power_log": "summary",
    },
)
