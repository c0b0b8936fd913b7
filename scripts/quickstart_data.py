"""Write the examples' data: docstrings from this Python's own standard library."""

import ast
import sysconfig
import warnings
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent.parent / "include" / "data"


def docstrings() -> Iterator[dict[str, str]]:
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(file.read_bytes())
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                yield {"name": f"{file.stem}.{node.name}:{node.lineno}", "text": text}


def pairs(rows: list[dict[str, str]]) -> Iterator[dict[str, str | int]]:
    """Each docstring's first paragraph beside the rest of it, and beside the rest of the next one in its module."""
    for module, own in groupby(rows, lambda row: row["name"].partition(".")[0]):
        parts = [row["text"].split("\n\n", 1) for row in own if "\n\n" in row["text"]]
        for (summary, details), (_, other) in pairwise(parts):
            if details != other:
                yield {"module": module, "summary": summary, "details": details, "belongs": 1}
                yield {"module": module, "summary": summary, "details": other, "belongs": 0}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    rows = list(docstrings())
    pq.write_table(pa.Table.from_pylist(rows[:3000]), FOLDER / "docstrings.parquet")
    pq.write_table(pa.Table.from_pylist(list(pairs(rows))), FOLDER / "pairs.parquet")
