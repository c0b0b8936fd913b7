"""Cells as the numbers or text that a model takes, in the same way whichever format held them."""

from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattrun.data.arrays import texts_to_arrow, to_arrow, to_numpy, whole, with_nulls
from wattrun.data.columns import is_text
from wattrun.data.numbers import Mark, decimal_mark, is_number, plain_number

BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "nan"}
_WORDS = {"true": "1", "false": "0", "inf": "inf", "-inf": "-inf", "infinity": "inf", "-infinity": "-inf"}


def is_numeric(cell: str) -> bool:
    """Whether a column of numbers could hold it."""
    word = cell.strip().lower()
    return word in BLANKS or word in _WORDS or is_number(word)


def parse_cells(texts: pa.Array, mark: Mark | None, integers: bool) -> tuple[pa.Array, dict[int, str]]:
    """Numbers, null where there is none, and what is wrong with which rows. With no mark, a comma is wrong."""
    kind = "int64" if integers else "float64"
    if mark != ",":
        with suppress(pa.ArrowInvalid):
            return texts.cast(kind), {}
    encoded = texts.cast(pa.large_string()).dictionary_encode(null_encoding="encode")
    parsed = [_parse(cell or "", mark, integers) for cell in encoded.dictionary.to_pylist()]
    lacking = np.array([value is None or isinstance(value, str) for value in parsed], bool)
    values = np.array([0 if lacks else value for value, lacks in zip(parsed, lacking, strict=True)], kind)
    rows, wrong = to_numpy(encoded.indices), np.array([isinstance(value, str) for value in parsed], bool)
    faults = {row: str(parsed[rows[row]]) for row in np.flatnonzero(wrong[rows]).tolist()}
    return with_nulls(to_arrow(values[rows]), lacking[rows]), faults


def _parse(cell: str, mark: Mark | None, integers: bool) -> float | int | str | None:
    """A number, None for a gap, or what is wrong."""
    word = cell.strip().lower()
    if word in BLANKS:
        return None
    plain = _WORDS.get(word) or ((mark or "," not in word) and plain_number(word, mark or "."))
    if not plain:
        return f"is {cell[:40]!r}, which is not a plain number"
    if not integers:
        return float(plain)
    fits = abs(float(plain)) < 1e19 and len(plain.partition("e")[2]) < 9
    if fits and (exact := Decimal(plain)) == int(exact) and -(2**63) <= exact < 2**63:
        return int(exact)
    return f"is {cell[:40]!r}, and the model takes a whole number of up to 64 bits"


def marked_cells(texts: pa.Array) -> list[str]:
    """The distinct cells that have a point or a comma."""
    return list(texts.filter(pc.match_substring_regex(texts, "[.,]")).unique().to_pylist())


def to_numbers(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """A whole column as float64, null where a cell is not a number."""
    array = whole(column)
    if not is_text(array.type):
        return array.cast(pa.float64(), safe=False)
    with suppress(pa.ArrowInvalid):
        return array.cast(pa.float64())
    array = array.cast(pa.large_string())
    return parse_cells(array, decimal_mark(marked_cells(array)), integers=False)[0]


def to_texts(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Values as Python and pandas write them, which is how a model learnt them: `True` and `1.0`. Nulls stay."""
    array = whole(column)
    kind = array.type
    if not (pa.types.is_boolean(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind)):
        return array.cast(pa.large_string())
    encoded = array.dictionary_encode()
    values = to_numpy(encoded.dictionary)
    texts = with_nulls(texts_to_arrow([str(value) for value in values]), values != values)
    return texts.take(encoded.indices).cast(pa.large_string())
