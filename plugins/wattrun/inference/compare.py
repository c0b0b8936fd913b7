"""How far apart two sets of answers are."""

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import is_list, to_numpy, whole
from wattrun.inference.predictor import Predictions


def worst_error(expected: Predictions, found: Predictions, *, relative: bool = False) -> float:
    """The worst row's error: 1 - cosine for an embedding, else the absolute difference. A changed label counts 1."""
    if not expected.rows or not found.rows or expected.faults.keys() != found.faults.keys():
        return np.inf
    wanted, got = expected.in_order()[1], found.in_order()[1]
    if wanted.column_names != got.column_names:
        return np.inf
    return max(_column_error(name, whole(wanted[name]), whole(got[name]), relative) for name in wanted.column_names)


def _column_error(name: str, expected: pa.Array, found: pa.Array, relative: bool) -> float:
    wanted, got = _leaves(expected), _leaves(found)
    if wanted.shape != got.shape:
        return np.inf
    if wanted.dtype.kind != "f" or not wanted.size:
        return float((wanted != got).any())
    wanted, got = wanted.astype(np.float64), got.astype(np.float64)
    same = (wanted == got) | (np.isnan(wanted) & np.isnan(got))
    with np.errstate(invalid="ignore", divide="ignore"):
        if relative:
            errors = np.abs(wanted - got) / np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        elif name == "embedding" and pa.types.is_fixed_size_list(expected.type):
            wanted, got, same = (values.reshape(len(expected), -1) for values in (wanted, got, same))
            errors = 1 - (wanted * got).sum(axis=1) / np.sqrt((wanted**2).sum(axis=1) * (got**2).sum(axis=1))
            same = same.all(axis=1)
        else:
            errors = np.abs(wanted - got)
    return float(np.where(same, 0, np.where(np.isnan(errors), np.inf, errors)).max(initial=0))


def _leaves(array: pa.Array) -> np.ndarray:
    if pa.types.is_struct(array.type):
        return np.concatenate([_leaves(child) for child in array.flatten()])
    return _leaves(array.flatten()) if is_list(array.type) else to_numpy(array)
