"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence


def to_csv(rows: Sequence[Mapping[str, object]], columns: Iterable[str] = ()) -> str:
    """After `columns`, others come in order of first appearance. None and missing cells are left empty."""
    columns = list(dict.fromkeys([*columns, *(column for row in rows for column in row)]))
    text = io.StringIO()
    writer = csv.writer(text)
    if columns:
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if cell is None or isinstance(cell, int | float):
        return cell
    text = str(cell)
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text
