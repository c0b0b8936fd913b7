"""JSON Lines: one pass to learn each column's type, and one to read it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import pyarrow as pa

from wattrun.data.columns import FAULT, Content, choose_columns, find_column, plain
from wattrun.data.formats.lines import BLOCK_CHARACTERS, BLOCK_ROWS, Records, read_lines
from wattrun.errors import InputError
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location

MAX_KEYS = 100_000

_plain = lru_cache(maxsize=4096)(plain)
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def read_json_lines(place: Location, data: DataSpec, content: Content) -> Records | None:
    seen: dict[str, Counter[tuple[int, type]]] = defaultdict(Counter)
    spellings: dict[str, str] = {}
    first_fault = ""
    for record, fault, _ in _records(place):
        first_fault = first_fault or fault
        for key, value in record.items():
            kinds = seen[spellings.setdefault(_plain(key), key)]
            if value is not None:
                kinds[_kind(value)] += 1
        if len(seen) > MAX_KEYS:
            raise InputError(f"{place.uri} has more than {MAX_KEYS:,} different keys, which is the limit.")
    if not seen and first_fault:
        raise InputError(f"{place.uri} is not JSON Lines: {first_fault}. Write one JSON object on each line.")
    if not seen:
        return None
    whole = pa.schema([(name, _column_type(kinds)) for name, kinds in seen.items()])
    wanted = [*choose_columns(whole, data, content, place.uri), *([data.id] if data.id else [])]
    kept = dict.fromkeys(find_column(name, whole.names, place.uri) for name in wanted)
    schema = pa.schema([*map(whole.field, kept), (FAULT, pa.string())])
    return Records(schema, _blocks(place, schema))


def _records(place: Location) -> Iterator[tuple[dict[str, Any], str, int]]:
    """Each line's object or its fault, and its length."""
    for number, line in enumerate(read_lines(place), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line.lstrip("\ufeff"))
            fault = "" if isinstance(record, dict) else "is not a JSON object"
        except (ValueError, RecursionError) as error:
            fault = f"is not valid JSON ({getattr(error, 'msg', 'too deep or too long')})"
        yield {} if fault else record, fault and f"line {number} {fault}", len(line)


def _kind(value: Any) -> tuple[int, type]:
    """How deep in lists a value's first entry lies, and its type."""
    depth = 0
    while isinstance(value, list) and depth < 8:
        depth, value = depth + 1, value[0] if value else 0.0
    return depth, str if isinstance(value, int) and abs(value) >= 2**63 else type(value)


def _column_type(kinds: Counter[tuple[int, type]]) -> pa.DataType:
    depth, usual = kinds.most_common(1)[0][0] if kinds else (0, str)
    if depth and usual in (int, float, bool):
        kind = pa.bool_() if usual is bool else pa.float64()
        for _ in range(depth):
            kind = pa.list_(kind)
        return kind
    types = {kind for depth, kind in kinds if not depth and kind in _SCALARS}
    return pa.float64() if types == {int, float} else _SCALARS[types.pop() if len(types) == 1 else str]


def _blocks(place: Location, schema: pa.Schema) -> Iterator[pa.Table]:
    fields = [(field.name, field.type) for field in schema if field.name != FAULT]
    block, characters = [], 0
    for record, fault, length in _records(place):
        row = []
        for name, kind in fields:
            try:
                row.append(_cell(record, name, kind))
            except TypeError, ValueError, OverflowError:
                row.append(None)
                fault = fault or f"{name} is not {'an array like the others' if kind.num_fields else 'a single value'}"
        block.append([*row, fault])
        if (characters := characters + length) > BLOCK_CHARACTERS or len(block) == BLOCK_ROWS:
            yield _table(block, schema)
            block, characters = [], 0
    if block:
        yield _table(block, schema)


def _cell(record: Mapping[str, Any], name: str, kind: pa.DataType) -> Any:
    value = record.get(name)
    if name not in record:
        value = next((value for key, value in record.items() if _plain(key) == _plain(name)), None)
    if value is None:
        return None
    if kind.num_fields:
        return pa.scalar(value, kind)
    if isinstance(value, list | dict):
        raise TypeError
    if pa.types.is_string(kind):
        # JSON can hold half of a surrogate pair, and UTF-8 cannot.
        return (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace")
    return float(value) if pa.types.is_floating(kind) else value


def _table(block: list[list[Any]], schema: pa.Schema) -> pa.Table:
    columns = zip(zip(*block, strict=True), schema.types, strict=True)
    return pa.table([pa.array(values, kind) for values, kind in columns], schema=schema)
