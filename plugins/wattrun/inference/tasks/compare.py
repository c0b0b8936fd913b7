"""How far apart two tables of answers are, row by row. Answers that cannot be compared are infinitely far apart."""

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import is_list, to_numpy, whole


def differences(expected: pa.Table, found: pa.Table, *, relative: bool = False) -> np.ndarray:
    """The largest absolute difference in each row. A changed label counts 1."""
    errors = np.zeros(len(expected))
    for name in expected.column_names:
        (rows, wanted), (_, got) = (_leaves(whole(table[name]), np.arange(len(table))) for table in (expected, found))
        if wanted.shape != got.shape:
            return errors + np.inf
        if wanted.dtype.kind != "f":
            gaps = (wanted != got).astype(float)
        else:
            with np.errstate(invalid="ignore", divide="ignore"):
                scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if relative else 1
                gaps = np.nan_to_num(np.abs(wanted.astype(float) - got) / scale, nan=np.inf, posinf=np.inf)
            gaps[(wanted == got) | (np.isnan(wanted) & np.isnan(got))] = 0
        np.maximum.at(errors, rows, gaps)
    return errors


def cosine_distances(expected: pa.Table, found: pa.Table) -> np.ndarray:
    """1 - cosine between embeddings."""
    if expected.column_names != ["embedding"] or not pa.types.is_fixed_size_list(expected.field(0).type):
        return differences(expected, found)  # A processor's own columns.
    wanted, got = (to_numpy(whole(table[0]).flatten()).reshape(len(table), -1) for table in (expected, found))
    if wanted.shape != got.shape:
        return np.full(len(expected), np.inf)
    dot, left, right = (np.einsum("rd,rd->r", *pair, dtype=float) for pair in [(wanted, got), [wanted] * 2, [got] * 2])
    with np.errstate(invalid="ignore", divide="ignore"):
        distances: np.ndarray = np.nan_to_num(1 - dot / np.sqrt(left * right), nan=np.inf)
    distances[(wanted == got).all(axis=1)] = 0
    return distances


def probability_changes(expected: pa.Table, found: pa.Table) -> np.ndarray:
    """For a `label` and its `score`: exact with two classes, and with more, the least change that could explain it."""
    if not all({"label", "score"} <= set(table.column_names) for table in (expected, found)):
        return differences(expected, found)
    flipped = differences(expected.select(["label"]), found.select(["label"])) > 0
    before, after = (to_numpy(whole(table["score"])) for table in (expected, found))
    # A class that is not on top has at most the top one's probability, and at most what that leaves.
    rival_before, rival_after = (np.minimum(top, 1 - top) for top in (before, after))
    drops = np.maximum(before - rival_after, after - rival_before)
    return np.where(flipped, drops, differences(expected.select(["score"]), found.select(["score"])))


def differences_less_labels(expected: pa.Table, found: pa.Table) -> np.ndarray:
    """A classifier from scikit-learn or the like gives a label and the probabilities that it follows from."""
    if set(expected.column_names) in ({"label", "probabilities"}, {"output_label", "output_probability"}):
        expected = expected.select([name for name in expected.column_names if "label" not in name])
    return differences(expected, found)


def _leaves(array: pa.Array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row of every single value in the array, and the values."""
    if pa.types.is_struct(array.type):
        owners, values = zip(*(_leaves(child, rows) for child in array.flatten()), strict=True)
        return np.concatenate(owners), np.concatenate(values)
    if is_list(array.type):
        lengths = to_numpy(array.value_lengths()) * to_numpy(array.is_valid())
        return _leaves(array.flatten(), np.repeat(rows, lengths))
    return rows, to_numpy(array)
