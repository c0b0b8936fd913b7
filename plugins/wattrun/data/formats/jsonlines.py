"""JSON Lines. The first lines give each column's type; if a later value does not fit it, the whole file does."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Self

import pyarrow as pa
import pyarrow.json

from wattrun.data.columns import FAULT, WRITTEN, Names, Need, Request
from wattrun.data.finding import LEAVE_OUT
from wattrun.data.formats.lines import BLOCK_BYTES, HEAD_BYTES, Block, Records, in_parallel, read_blocks
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import Source

MAX_KEYS, MAX_DEPTH = 100_000, 8

Kinds = Counter[tuple[int, frozenset[str]]]
"""How often a key's values lie how deep in lists, and are of which types."""


class LookAgainError(Exception):
    """The first lines were not like the rest."""


class _Fraction(float):
    """Remembers how it was written."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


_decode = json.JSONDecoder(parse_float=_Fraction).decode


def read_json_lines(source: Source, place: Location, request: Request, thorough: bool) -> Records | None:
    seen, fault = _learn(islice(read_blocks(place, HEAD_BYTES), None if thorough else 1), place)
    by_name = request.expected if len(request.expected) > 1 and not request.data.columns else []
    if not thorough and not (seen and all(name in seen for name in [*request.stated(source), *by_name])):
        raise LookAgainError
    if not seen and fault:
        raise InputError(f"{place.uri} is not JSON Lines: {fault}. Write one JSON object on each line, or {LEAVE_OUT}.")
    if not seen:
        return None
    names = Names(list(seen), source)
    features = request.features(pa.schema({name: _type(kinds, "anything") for name, kinds in seen.items()}), source)
    needs = dict(zip(names.find_each(features), features.values(), strict=True))
    types = {name: _type(seen[name], need) for name, need in needs.items() if name in seen}
    for name in (name for name in map(names.find, request.copied.values()) if name in seen):
        if types.setdefault(name, kind := _type(seen[name], "anything")) != kind:
            types[WRITTEN + name] = kind
    schema = pa.schema(types | {FAULT: pa.string()})
    convert = partial(_convert, schema, {name for name in types if name in needs}, thorough)
    return Records(list(features), schema, in_parallel(convert, read_blocks(place, BLOCK_BYTES)))


def _records(block: Block) -> Iterator[tuple[dict[str, Any], str]]:
    """Each line's object, or its fault."""
    for number, line in enumerate(block.texts(), block.first_line):
        if not line.strip():
            continue
        try:
            record = _decode(line.lstrip("\ufeff"))
            fault = "" if isinstance(record, dict) else "is not a JSON object"
        except (ValueError, RecursionError) as error:
            fault = f"is not valid JSON ({getattr(error, 'msg', 'too deep or too long')})"
        yield {} if fault else record, fault and f"line {number} {fault}"


def _learn(blocks: Iterable[Block], place: Location) -> tuple[dict[str, Kinds], str]:
    seen, first_fault = defaultdict[str, Kinds](Counter), ""
    for record, fault in (pair for block in blocks for pair in _records(block)):
        first_fault = first_fault or fault
        for key, value in record.items():
            kinds = seen[key]
            if value is not None:
                kinds[_kind(value)] += 1
        if len(seen) > MAX_KEYS:
            raise InputError(f"{place.uri} has more than {MAX_KEYS:,} different keys, which is the limit.")
    return dict(seen), first_fault


def _kind(value: Any) -> tuple[int, frozenset[str]]:
    depth, values = 0, [value]
    while depth < MAX_DEPTH and (lists := [value for value in values if isinstance(value, list)]):
        depth, values = depth + 1, [value for inner in lists for value in inner]
    return depth, frozenset(_leaf(value) for value in values if value is not None)


def _leaf(value: Any) -> str:
    if type(value) is int:
        return "int" if abs(value) <= 2**53 else "large" if abs(value) < 2**63 else "text"
    return "float" if isinstance(value, float) else "bool" if isinstance(value, bool) else "text"


def _type(kinds: Kinds, need: Need) -> pa.DataType:
    """The narrowest that loses nothing. Text holds anything as it was written."""
    depth = kinds.most_common(1)[0][0][0] if kinds else 0
    leaves = set[str]().union(*(leaves for own, leaves in kinds if own == depth))
    kind = pa.string()
    if need.startswith("float") and leaves <= {"int", "large", "float"}:
        kind = pa.float64()
    elif need != "text" and leaves:
        fitting = {pa.bool_(): {"bool"}, pa.int64(): {"int", "large"}, pa.float64(): {"int", "float"}}
        kind = next((kind for kind, fits in fitting.items() if leaves <= fits), kind)
        kind = pa.string() if need == "int64" and kind == pa.float64() else kind
    for _ in range(depth):
        kind = pa.list_(kind)
    return kind


def _convert(schema: pa.Schema, features: set[str], thorough: bool, block: Block) -> pa.Table:
    fields = list(schema)[:-1]
    if not any(field.name.startswith(WRITTEN) for field in fields):
        with suppress(pa.ArrowInvalid):
            table = pa.json.read_json(
                pa.py_buffer(block.content),
                pa.json.ReadOptions(use_threads=False, block_size=len(block.content) + 1),
                pa.json.ParseOptions(explicit_schema=pa.schema(fields), unexpected_field_behavior="ignore"),
            )
            if len(table) == block.lines:
                return table.append_column(FAULT, pa.nulls(len(table), pa.string()))
    rows = []
    for record, fault in _records(block):
        row = []
        for name, kind in ((field.name, field.type) for field in fields):
            try:
                row.append(_cell(record.get(name.removeprefix(WRITTEN)), kind, name in features))
            except TypeError, OverflowError:
                if not thorough:
                    raise LookAgainError from None
                row.append(None)
                fault = fault or f"{name} is not {'an array like the others' if kind.num_fields else 'a single value'}"
        rows.append([*row, fault or None])
    columns = [pa.array([row[place] for row in rows], kind) for place, kind in enumerate(schema.types)]
    return pa.Table.from_arrays(columns, schema=schema)


def _cell(value: Any, kind: pa.DataType, is_feature: bool) -> Any:
    if value is None:
        return None
    if kind.num_fields:
        if not isinstance(value, list):
            raise TypeError
        return [_cell(inner, kind.value_type, is_feature) for inner in value]
    if pa.types.is_string(kind):
        if isinstance(value, list | dict):
            if is_feature:
                raise TypeError
            value = json.dumps(value, ensure_ascii=False)
        # JSON can hold half of a surrogate pair, and UTF-8 cannot.
        return getattr(value, "text", str(value)).encode(errors="replace")
    leaf = _leaf(value)
    if pa.types.is_floating(kind) and (leaf in ("int", "float") or (leaf == "large" and is_feature)):
        return float(value)
    if leaf == "bool" if pa.types.is_boolean(kind) else pa.types.is_integer(kind) and leaf in ("int", "large"):
        return value
    raise TypeError
