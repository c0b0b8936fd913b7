"""ONNX inference experiments on GPU instance groups, with their energy, cost and carbon."""

import os
from typing import TYPE_CHECKING

from wattrun._lazy import lazy_exports

if TYPE_CHECKING:
    from wattrun.api import Result, RunFailedError, run
    from wattrun.energy.logs import summarize_power_log
    from wattrun.inference.serving.batcher import MicroBatcher
    from wattrun.report.history import history

# Both libraries report home unless told otherwise before their import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")

__all__ = ["MicroBatcher", "Result", "RunFailedError", "history", "run", "summarize_power_log"]
__getattr__ = lazy_exports(
    __name__,
    {"MicroBatcher": "inference.serving.batcher", "summarize_power_log": "energy.logs", "history": "report.history"}
    | dict.fromkeys(["Result", "RunFailedError", "run"], "api"),
)
