"""Which columns fill which of a model's inputs."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from wattrun.data.arrays import is_list
from wattrun.data.columns import Need, Needs, listed, plain
from wattrun.errors import InputError
from wattrun.inference.providers import Provider
from wattrun.inference.session import Port, Session
from wattrun.inference.tasks.base import Setup
from wattrun.inference.tasks.processor import Processor
from wattrun.models.files import PROCESSOR
from wattrun.models.graph import GRAPH
from wattrun.spec.sections.data import DataSpec
from wattrun.spec.sections.model import ModelSpec

_SPELLINGS: list[Callable[[str], str]] = [
    str,
    partial(re.sub, r"^(?=\d)|[^\w+]", "_"),  # As skl2onnx writes a column's name.
    lambda name: plain(re.sub(r"^(?=\d)|[^\w+]", "_", name.strip())),
]


def model_needs(models: Sequence[tuple[Path, ModelSpec]], data: DataSpec) -> Needs | None:
    """What these models, each in its folder, take from a table. None if a processor decides that."""
    taken = []
    for folder, spec in models:
        inputs = Session(folder / GRAPH, spec.uri, Provider(1)).inputs
        if spec.processor and Processor(folder / PROCESSOR, spec.processor).has_preprocess:
            return None
        taken.append(inputs)
    names = list(dict.fromkeys(port.name for inputs in taken for port in inputs))
    return Needs(names, partial(_fit, taken, bool(data.columns)), repr(taken))


def assign_columns(setup: Setup) -> dict[str, list[str]]:
    assigned = _assign(setup.inputs, setup.reading.columns, stated=bool(setup.data.columns))
    return {port.name: list(names) for port, names in assigned.items()}


def _assign(inputs: Sequence[Port], columns: Sequence[str], stated: bool) -> dict[Port, Sequence[str]]:
    """Each input's columns: the one of its name, else the next ones in the order that the settings state."""
    if len(inputs) == 1 and (stated or len(columns) == 1):
        return {inputs[0]: columns}
    named = _by_name(inputs, columns)
    used = set(named.values())
    ports, rest = [port for port in inputs if port not in named], [name for name in columns if name not in used]
    if ports and len(inputs) == 1:
        raise _order_unknown(inputs[0], columns)
    widths = [1 if len(rest) == len(ports) else _width(port) for port in ports]
    if len(ports) == 1 and rest and not widths[0]:
        widths = [len(rest)]
    if ports and (not stated or sum(widths) != len(rest) or not all(widths)):
        raise InputError(
            f"The model takes {listed(map(str, ports))}, which no column is named after. The data has "
            f"{listed(columns)}. Name a column after each input, or list them in the inputs' order in data.columns."
        )
    in_order = {port: rest[end - n : end] for port, n, end in zip(ports, widths, accumulate(widths), strict=True)}
    return {port: [named[port]] if port in named else in_order[port] for port in inputs}


def _by_name(inputs: Sequence[Port], columns: Sequence[str]) -> dict[Port, str]:
    """An exact name wins over a loose one."""
    named: dict[Port, str] = {}
    for spell in _SPELLINGS:
        free, used = defaultdict[str, list[str]](list), set(named.values())
        for name in (name for name in columns if name not in used):
            free[spell(name)].append(name)
        for port in (port for port in inputs if port not in named):
            if len(found := free.pop(spell(port.name), [])) > 1:
                raise InputError(
                    f"The columns {listed(found)} could each be the model's input {port.name}. Rename one."
                )
            if found:
                named[port] = found[0]
    return named


def _fit(models: Sequence[Sequence[Port]], stated: bool, schema: pa.Schema) -> dict[str, Need]:
    needs: dict[str, set[Need]] = defaultdict(set)
    columns = schema.names
    for inputs in models:
        for port, names in _assign(inputs, columns, stated).items():
            if not stated and len(inputs) == 1 and len(columns) > 1 and port.shape and _width(port) != 1:
                kind = schema.field(names[0]).type
                if not (is_list(kind) or isinstance(kind, pa.BaseExtensionType)):
                    raise _order_unknown(port, columns)
            for name in names:
                needs[name].add(_need(port))
    for name in (name for name, kinds in needs.items() if len(kinds) > 1 and "text" in kinds):
        raise InputError(f"One model takes the column {name} as text, and another as numbers. Run them apart.")
    # In the order given, since an input takes its columns by place.
    kept = columns if stated else [name for name in columns if name in needs]
    return {name: "float64" if len(kinds := needs[name]) > 1 else next(iter(kinds), "anything") for name in kept}


def _need(port: Port) -> Need:
    if port.dtype == object:
        return "text"
    return "int64" if port.dtype.kind != "f" else "float32" if port.dtype == "float32" else "float64"


def _width(port: Port) -> int:
    """How many values it takes for each row, or 0 if any number will do."""
    return math.prod(size or 0 for size in port.shape[1:])


def _order_unknown(port: Port, columns: Sequence[str]) -> InputError:
    takes = {0: "several numbers", 1: "one value"}.get(_width(port), f"{_width(port)} numbers")
    return InputError(
        f"The model takes {takes} for each row, and ONNX does not say which. "
        f"Set data.columns to the order that it was trained on. The data has: {listed(columns)}."
    )
