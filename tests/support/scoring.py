"""Models whose answer is their input times a factor, so that every figure can be worked out by hand."""

import numpy as np

from tests.support.models import FLOAT, node, save_model, write_parquet


def scaling_model(folder, factor):
    weights = {"factor": np.float32(factor)}
    ports = ({name: (FLOAT, ["batch", 1])} for name in "xy")
    return str(save_model(folder, [node("Mul", ["x", "factor"], ["y"])], *ports, weights))


def write_numbers(path, numbers):
    numbers = np.asarray(numbers)
    return write_parquet(path, {"id": numbers, "x": numbers.astype(np.float32), "gold": 2.0 * numbers})


def doubling(folder, **settings):
    """Settings that double the column `x` of the files in `folder/in`."""
    model = {"uri": scaling_model(folder / "model", 2), "task": "tabular"}
    data = {"uri": str(folder / "in"), "columns": ["x"], "id": "id"}
    return {"name": "numbers", "model": model, **settings, "data": data | settings.get("data", {})}
