"""Every value reaches the model as it was written, whichever format held it."""

import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import TensorProto

from tests.support.models import FLOAT, INT64, node, save_model, write_parquet
from wattrun.errors import InputError

STRING = TensorProto.STRING


def echo(folder, **inputs):
    """Gives back each input NAME=(type, *shape) as NAME_out."""
    ports = {name: (kind, ["n", *shape]) for name, (kind, *shape) in inputs.items()}
    nodes = [node("Identity", [name], [f"{name}_out"]) for name in inputs]
    return save_model(folder, nodes, ports, {f"{name}_out": port for name, port in ports.items()})


def save(path, columns):
    if path.suffix == ".parquet":
        write_parquet(path, columns)
    elif path.suffix == ".csv":
        pd.DataFrame(columns, dtype=object).to_csv(path, index=False)
    else:
        path.write_text("".join(f"{json.dumps(row)}\n" for row in pa.table(columns).to_pylist()))
    return path


WORDS = st.sampled_from(["1,000", "007", "1.50", "NA", "true", " x ", "", 'a "b"', "é;\n,"])
FRACTIONS = st.floats(-1e6, 1e6) | st.just(1e99)
CELLS = {
    "rate": [FRACTIONS, st.integers(-9, 9), st.booleans()],
    "count": [st.integers(-(2**63) + 1, 2**63 - 1), st.sampled_from([2.0, 2.5, -1.0])],
    "kind": [WORDS, st.booleans(), st.integers(-(2**62), 2**62), FRACTIONS],
}


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 6))
    kinds = {name: draw(st.sampled_from(choices)) for name, choices in CELLS.items()}
    cells = {name: kind | st.none() for name, kind in kinds.items()}
    columns = {name: draw(st.lists(cell, min_size=rows, max_size=rows)) for name, cell in cells.items()}
    return {name: [*column, draw(kinds[name])] for name, column in columns.items()} | {"note": ["unused"] * (rows + 1)}


def expected(columns, gaps):
    for row, (rate, count, kind, _) in enumerate(zip(*columns.values(), strict=True)):
        rate, kind = math.nan if rate is None else rate, "" if kind is None else str(kind)
        if count is not None and count == int(count) and rate != 1e99 and (gaps or (kind and rate == rate)):
            yield row, repr(float(np.float32(rate))), count, kind


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tables(), st.booleans())
def test_parquet_csv_and_json_lines_give_the_same_right_answers(job, tmp_path, columns, gaps):
    model, right = echo(tmp_path / "m", rate=(FLOAT,), count=(INT64,), kind=(STRING,)), list(expected(columns, gaps))
    options = {"task": "tensors", "max_rejected_rows": 9, "missing": "nan" if gaps else "reject", "totals": False}
    for name in ("t.parquet", "t.csv", "t.jsonl"):
        run = job(model, save(tmp_path / name, columns), **options)
        if right:
            rows = run.run().output.to_pylist()
            assert [(row["row"], repr(row["rate_out"]), row["count_out"], row["kind_out"]) for row in rows] == right
        else:
            with pytest.raises(InputError, match="no answer"):
                run.run()


def test_a_category_that_looks_like_a_number_neither_changes_nor_sets_the_decimal_mark(job, tmp_path):
    (tmp_path / "t.csv").write_text("rate;size\n0.5;1,5\n1.250;2,5\n3;1,000\n")
    outcome = job(echo(tmp_path, rate=(FLOAT,), size=(STRING,)), tmp_path / "t.csv", task="tabular").run()
    assert (outcome.column("rate_out"), outcome.column("size_out")) == ([0.5, 1.25, 3], ["1,5", "2,5", "1,000"])


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_large_integers_in_arrays_are_exact(job, tmp_path, name):
    data = save(tmp_path / name, {"x": [[2**53 + 1, 1], [None, 2]]})
    outcome = job(echo(tmp_path, x=(INT64, 2)), data, task="tensors", max_rejected_rows=1).run()
    assert outcome.column("x_out") == [[2**53 + 1, 1]]


@pytest.mark.parametrize("axes", [None, [2, 1, 0]])
def test_arrow_tensors_keep_their_shape_and_order(job, tmp_path, axes):
    stored = pa.FixedSizeListArray.from_arrays(np.arange(96, dtype="f"), 24)
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.float32(), (2, 3, 4), permutation=axes), stored)
    data = write_parquet(tmp_path / "t.parquet", {"x": tensors})
    values = np.arange(96).reshape(4, 2, 3, 4).transpose((0, 3, 2, 1) if axes else (0, 1, 2, 3))
    outcome = job(echo(tmp_path, x=(FLOAT, *values.shape[1:])), data, task="tensors").run()
    assert outcome.column("x_out") == values.tolist()


def test_tensors_whose_axes_could_be_rotated_either_way_are_refused(job, tmp_path):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((1, 2, 2, 2), "f").transpose(0, 3, 1, 2))
    data = write_parquet(tmp_path / "t.parquet", {"x": tensors})
    with pytest.raises(InputError, match="ascontiguousarray"):
        job(echo(tmp_path, x=(FLOAT, 2, 2, 2)), data, task="tensors").preflight()


@pytest.mark.parametrize("width", [2, "any"])
def test_the_order_of_features_is_never_guessed(job, tmp_path, width):
    model, data = echo(tmp_path, x=(FLOAT, width)), save(tmp_path / "t.csv", {"x": [1], "y": [2]})
    with pytest.raises(InputError, match=r"Set data\.columns to the order that it was trained on.*: x, y"):
        job(model, data, task="tensors").preflight()
    assert job(model, data, task="tensors", columns="y,x").run().column("x_out") == [[2, 1]]


@pytest.mark.parametrize("names", [["home.dist", "age", "a", "b"], ["a", "Home Dist", "b", "AGE"]])
def test_a_column_named_after_an_input_goes_to_it_wherever_it_is_listed(job, tmp_path, names):
    model = echo(tmp_path, age=(FLOAT,), pair=(FLOAT, 2), home_dist=(FLOAT,))
    values = {"h": 5, "a": 1, "b": 2}
    data = save(
        tmp_path / "t.csv", {name: [40 if name.lower() == "age" else values[name[0].lower()]] for name in names}
    )
    (row,) = job(model, data, task="tensors", columns=names).run().output.to_pylist()
    assert (row["age_out"], row["home_dist_out"], row["pair_out"]) == (40, 5, [1, 2])


def test_a_first_category_is_not_lost_as_a_header(job, tmp_path):
    (tmp_path / "t.csv").write_text("north\nsouth\n")
    with pytest.raises(InputError, match="may have no header"):
        job(echo(tmp_path, region=(STRING,)), tmp_path / "t.csv", task="tabular")
