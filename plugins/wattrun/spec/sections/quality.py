"""How good the answers are, and which trial to choose."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from wattrun.spec.values import AnyCase, Section, Use, shaped

METRICS = ("accuracy", "f1", "roc_auc", "mae", "rmse", "spearman", "ndcg@10")
FIGURES = ("seconds", "rows_per_second", "joules", "joules_per_1k_rows", "cost_usd", "truncated_rows", "rejected_rows")
LATENCIES = ("p50_ms", "p95_ms", "p99_ms", "max_ms")
AGREEMENTS = ("equal_labels", "mean_error", "worst_error")
CONDITION = r"([<>]=?) *([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"


def is_python_file(value: object) -> bool:
    return str(value).endswith(".py")


def _metric(value: object) -> object:
    name = str(value).strip().lower()
    if is_python_file(value):
        return value
    if name not in METRICS and not re.fullmatch(r"ndcg@[1-9]\d{0,5}", name):
        raise ValueError(f"write one of {', '.join(METRICS)}, or the path of a Python file")
    return name


class EvaluateSpec(Section):
    label: Annotated[str, Use(shapes_results=True)]
    """The column that holds the right answers. It is copied to the output as `expected`."""
    metric: Annotated[Annotated[str, BeforeValidator(_metric)] | None, Use(path=is_python_file)] = None
    """`accuracy`, `f1`, `roc_auc`, `mae`, `rmse`, `spearman`, `ndcg@K` or a Python file. Absent: the task's usual."""
    group: Annotated[str | None, Use(shapes_results=True)] = None
    """The column that says which query a row belongs to, for `ndcg`. It is copied to the output as `group`."""
    answer: str | None = None
    """The output column to judge, when several would fit."""


class ChooseSpec(Section):
    least: AnyCase[Literal["energy", "cost", "time"]] = "energy"
    """What the chosen trial uses least of, among those that are good enough."""
    require: dict[AnyCase[str], Annotated[str, shaped(CONDITION, 'a limit in quotes, such as ">= 0.9"')]] = Field({})
    """What makes a trial good enough, such as `{accuracy: ">= 0.9", p99_ms: "<= 50"}`."""
