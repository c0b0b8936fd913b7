"""Match the columns that the settings name to those that a file has."""

from collections.abc import Sequence
from typing import Literal

import pyarrow as pa

from wattrun.errors import InputError, near_miss
from wattrun.spec.sections.data import DataSpec

Content = Literal["text", "images", "numbers"]
"""What a task expects to find in its columns."""

FAULT = "__wattrun_fault"
"""In the Parquet copy of a text file: why a row could not be read."""


def plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def find_column(name: str, names: Sequence[str], where: str) -> str:
    """The file's own spelling of a column. Letter case and spacing matter only to tell two apart."""
    found = [own for own in names if own == name] or [own for own in names if plain(own) == plain(name)]
    if len(found) > 1:
        raise InputError(f"{where} has {len(found)} columns named {name}. Rename all but one.")
    if not found:
        listed = ", ".join(own[:40] for own in names[:20] if own != FAULT) + (", ..." if len(names) > 20 else "")
        raise InputError(f"{where} has no column {name}.{near_miss(name, names)} Its columns are: {listed}.")
    return found[0]


def choose_columns(schema: pa.Schema, data: DataSpec, content: Content, where: str) -> list[str]:
    """The columns that the model reads: those in the settings, else the only ones that make sense."""
    if data.columns:
        if twice := [name for name in data.columns if data.columns.count(name) > 1]:
            raise InputError(f"data.columns has {twice[0]} twice.")
        return data.columns
    id_column = data.id and find_column(data.id, schema.names, where)
    fields = [field for field in schema if field.name not in (id_column, FAULT) and "__index_level_" not in field.name]
    if content == "text":
        fields = [field for field in fields if plain(field.name) == "text"] or [f for f in fields if is_text(f.type)]
    elif content == "images":
        fields = [field for field in fields if plain(field.name) == "image"] or fields
    if len(fields) == 1 or (fields and content == "numbers"):
        return [field.name for field in fields]
    listed = ", ".join(name for name in schema.names[:20] if name != FAULT)
    raise InputError(f"Set data.columns to say which column of {where} the model reads. It has: {listed}.")


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())
