"""Settle which of a file's columns the run reads."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from wattrun.errors import InputError, near_miss
from wattrun.spec.sections.data import DataSpec
from wattrun.store.matching import Source

Content = Literal["text", "images", "numbers"]
"""What a task expects to find in its columns."""
Need = Literal["text", "float32", "float64", "int64", "anything"]
"""What a model takes a column as."""

OWN = "__wattrun_"
"""Starts the names of the columns that wattrun adds to its copies of files."""
FAULT = f"{OWN}fault"
"""Why a row could not be read."""
ROW = f"{OWN}row"
"""A row's number in the original, where the copy holds only some."""
WRITTEN = f"{OWN}written_"
"""Before a column's name: its text, where the output needs that and the model needs its numbers."""


def plain(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()


def listed(names: Iterable[str]) -> str:
    shown = [name[:40] for name in names if not name.startswith(OWN)]
    return ", ".join(shown[:20]) + (", ..." if len(shown) > 20 else "")


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


class Names:
    """A file's columns, and those of its partition. Letter case and spacing matter only to tell two apart."""

    def __init__(self, own: Sequence[str], source: Source) -> None:
        self._where, self._alike = source.uri, defaultdict[str, list[str]](list)
        self.partition = {name: value for name, value in source.partition if name not in own}
        self._all = [*own, *self.partition]
        for name in self._all:
            self._alike[plain(name)].append(name)

    def find(self, name: str) -> str:
        """The file's own spelling."""
        alike = self._alike.get(plain(name), [])
        found = [own for own in alike if own == name] or alike
        if len(found) > 1:
            raise InputError(f"{self._where} has {len(found)} columns named {name}. Rename all but one.")
        if not found:
            advice = f"{near_miss(name, self._all)} Its columns are: {listed(self._all)}"
            raise InputError(f"{self._where} has no column {name}.{advice}.")
        return found[0]

    def find_written(self, name: str) -> str:
        """The column that holds it as it was written."""
        own = self.find(name)
        return WRITTEN + own if WRITTEN + own in self._alike.get(plain(WRITTEN + own), []) else own

    def find_each(self, names: Iterable[str]) -> list[str]:
        found: dict[str, str] = {}
        for name in names:
            if (own := self.find(name)) in found:
                raise InputError(f"{found[own]} and {name} in data.columns are one column of {self._where}.")
            found[own] = name
        return list(found)


@dataclass(frozen=True)
class Needs:
    """What the run's models take."""

    inputs: Sequence[str]
    fit: Callable[[pa.Schema], dict[str, Need]]
    """Which of these columns they read, and as what."""
    identity: str
    """Differs whenever `fit` may."""


@dataclass(frozen=True)
class Request:
    """What a run asks of each of its files."""

    data: DataSpec
    content: Content
    needs: Needs | None = None
    also: Mapping[str, str] = field(default_factory=dict)

    @property
    def copied(self) -> dict[str, str]:
        """The columns that go to the output, by their names there."""
        return {name: name for name in [*self.data.id, *self.data.keep]} | dict(self.also)

    @property
    def expected(self) -> Sequence[str]:
        """The names that say by themselves that a column is the model's."""
        if self.needs:
            return self.needs.inputs
        return {"text": ["text"], "images": ["image"]}.get(self.content, [])

    def stated(self, source: Source) -> list[str]:
        """The columns that the settings say this file has."""
        given = {plain(name) for name, _ in source.partition}
        return [name for name in dict.fromkeys([*self.data.columns, *self.copied.values()]) if plain(name) not in given]

    def features(self, schema: pa.Schema, source: Source) -> dict[str, Need]:
        """The columns that the model reads: those in the settings, else the only ones that fit."""
        names = Names(schema.names, source)
        copied = {names.find(name) for name in self.copied.values()}
        types = dict(zip(schema.names, schema.types, strict=True)) | dict.fromkeys(names.partition, pa.string())
        if stated := self.data.columns:
            free = dict(zip(stated, map(types.get, names.find_each(stated)), strict=True))
        else:
            expected = set(map(plain, self.expected))
            taken = copied | {name for name in names.partition if plain(name) not in expected}
            free = {n: kind for n, kind in types.items() if n not in taken and "__index_level_" not in n}
            if self.content != "numbers":
                # A copied column with the expected name leaves no choice, so that another is not taken in its place.
                fitting = [name for name in types if plain(name) in expected]
                fitting = fitting or [name for name in free if self.content != "text" or is_text(free[name])]
                free = {name: free[name] for name in fitting if name in free}
            if not free or (len(free) > 1 and self.content != "numbers"):
                raise InputError(
                    f"Set data.columns to say which column of {source.uri} the model reads. It has: {listed(types)}."
                )
        chosen = self.needs.fit(pa.schema(free)) if self.needs else None
        chosen = chosen or dict.fromkeys(free, "text" if self.content == "text" else "anything")
        names.find_each(chosen)
        return chosen
