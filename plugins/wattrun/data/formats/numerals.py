"""Numbers in a CSV file, with decimal commas or thousands separators, rewritten in plain form."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from wattrun.errors import InputError

_SPACES = " \u00a0\u202f'\u2019"


def _written(decimal: str, thousands: str) -> str:
    """Matches a number in this convention."""
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return rf"^\s*[-+]?{whole}([{decimal}]\d+)?([eE][-+]?\d+)?\s*$"


_POINT, _COMMA = _written(".", ","), _written(",", ".")


def with_plain_numbers(
    blocks: Iterator[pa.Table], columns: Sequence[str], separator: str, uri: str
) -> Iterator[pa.Table]:
    mark = None
    for block in blocks:
        mark = mark or _decimal_mark(block, columns)
        for name in columns:
            if mark:
                block = block.set_column(block.column_names.index(name), name, _plain_numbers(block[name], mark))
                continue
            # Files with decimal commas are the ones that are not separated by commas.
            doubtful = rf"^\s*[-+]?[1-9]\d{{0,2}}[{',' if separator == ',' else '.,'}]\d{{3}}\s*$"
            if found := block[name].filter(pc.match_substring_regex(block[name], doubtful))[:1].to_pylist():
                raise InputError(
                    f"{uri}: {found[0]!r} in the column {name} could have a decimal mark or a thousands separator. "
                    "Save the file with commas between fields, decimal points and no thousands separators."
                )
        yield block


def _decimal_mark(block: pa.Table, columns: Sequence[str]) -> str | None:
    """The mark that the numbers prove, such as a comma by `1,5`. `1,500` proves nothing."""
    votes = {".": 0, ",": 0}
    for name in columns:
        point, comma = (pc.match_substring_regex(block[name], pattern) for pattern in (_POINT, _COMMA))
        votes["."] += pc.sum(pc.and_not(point, comma)).as_py()
        votes[","] += pc.sum(pc.and_not(comma, point)).as_py()
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _plain_numbers(column: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Cells that are not numbers in this convention stay as they are."""
    pattern, thousands = (_POINT, ",") if mark == "." else (_COMMA, ".")
    if not pc.any(pc.match_substring_regex(column, f"[,{thousands}{_SPACES}]")).as_py():
        return column
    bare = pc.replace_substring(pc.replace_substring_regex(column, f"[{thousands}{_SPACES}]", ""), ",", ".")
    return pc.if_else(pc.match_substring_regex(column, pattern), bare, column)
