"""The metrics, each a function of the labels and the answers."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc

from wattrun.errors import InputError, describe
from wattrun.spec.sections.quality import is_python_file
from wattrun.store.location import Location
from wattrun.store.staging import local_folder

Score = Callable[[np.ndarray, np.ndarray], float]


@dataclass(frozen=True)
class Metric:
    name: str
    score: Score
    judges: Literal["labels", "numbers", "odds", "either"]
    """`odds` are numbers that should be higher for the second of two classes."""
    higher_is_better: bool = True
    is_share: bool = False
    """It lies between 0 and 1, and moves in steps of about one row."""
    by_group: bool = False
    """Each group of rows is scored alone, and the scores are averaged."""


def metric_name(setting: str) -> str:
    return Path(setting).stem.lower() if is_python_file(setting) else setting


def load_metric(setting: str, at: Callable[[str], Location]) -> Metric:
    if is_python_file(setting):
        return _own(at(setting))
    from sklearn import metrics

    if setting.startswith("ndcg@"):
        return Metric(setting, partial(_ndcg, top=int(setting[5:])), "numbers", by_group=True)
    return {
        "accuracy": Metric(setting, metrics.accuracy_score, "labels", is_share=True),
        "f1": Metric(setting, partial(metrics.f1_score, average="macro"), "labels", is_share=True),
        "roc_auc": Metric(setting, _roc_auc, "odds", is_share=True),
        "mae": Metric(setting, metrics.mean_absolute_error, "numbers", higher_is_better=False),
        "rmse": Metric(setting, metrics.root_mean_squared_error, "numbers", higher_is_better=False),
        "spearman": Metric(setting, _spearman, "numbers"),
    }[setting]


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, with ties sharing their places. SciPy and scikit-learn need 1 GB to rank ten million rows."""
    return np.asarray(np.where(np.isnan(values), np.nan, pc.rank_quantile(values)))


def _spearman(expected: np.ndarray, found: np.ndarray) -> float:
    return float(np.corrcoef(_ranks(expected), _ranks(found))[0, 1])


def _roc_auc(expected: np.ndarray, found: np.ndarray) -> float:
    ranks = _ranks(found)
    return float(ranks[expected == 1].mean() - ranks[expected == 0].mean() + 0.5)


def _ndcg(relevance: np.ndarray, found: np.ndarray, top: int) -> float:
    """scikit-learn's `ndcg_score` for one query. That refuses a query with one row, and takes 20 times as long."""
    discounts = np.zeros(len(found))
    discounts[:top] = 1 / np.log2(np.arange(min(top, len(found))) + 2)
    _, rank, tied = np.unique(-found, return_inverse=True, return_counts=True)
    # Tied rows share their places equally.
    gain = np.bincount(rank, relevance) / tied @ np.add.reduceat(discounts, np.cumsum(tied) - tied)
    ideal = np.sort(relevance)[::-1] @ discounts
    return float(gain / ideal) if ideal else 0.0


def _own(file: Location) -> Metric:
    try:
        with local_folder({file.name: file}) as folder:
            names: dict[str, Any] = runpy.run_path(str(folder / file.name))
    except (Exception, SystemExit) as error:
        raise InputError(f"evaluate.metric: {file.uri} cannot be loaded. {describe(error)}") from None
    if not callable(names.get("metric")) or not isinstance(names.get("higher_is_better"), bool):
        raise InputError(
            f"{file.uri} must define metric(expected, answers), and set higher_is_better to True or False."
        )
    return Metric(metric_name(file.uri), names["metric"], "either", names["higher_is_better"])
