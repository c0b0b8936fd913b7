"""A model's outputs as they are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import to_arrow
from wattrun.errors import InputError
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.base import Decoder, Sample, Setup, Stage
from wattrun.inference.tasks.decoders import choose_output, finite
from wattrun.models.graph import class_names
from wattrun.store.records.models import Resolved


def plain_columns(outputs: Sequence[Port], *, tabular: bool = False) -> Decoder:
    single = {port.name for port in outputs if tabular and port.shape[1:] == (1,)}

    def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
        columns: dict[str, pa.Array] = {}
        for name, value in results.items():
            if isinstance(value, list):
                columns |= _from_zip_map(name, value)
                continue
            if tabular and value.dtype.kind == "f":
                finite(value)
            columns[name] = to_arrow(value[..., 0] if name in single else value)
        return columns

    for port in outputs:
        if not port.type.startswith(("tensor", "seq(map")):
            raise InputError(f"The model's output {port.name} is a {port.type}. Convert it in a model.processor.")
    return Decoder([port.name for port in outputs], decode)


def used_outputs(setup: Setup) -> list[Port]:
    return [port for port in setup.outputs if setup.resolved.output in (None, port.name)]


def _from_zip_map(name: str, rows: Sequence[Mapping[object, float]]) -> dict[str, pa.Array]:
    """One struct column with a field for each class."""
    fields = [to_arrow(np.array([row[key] for row in rows], np.float32)) for key in rows[0]]
    return {name: pa.StructArray.from_arrays(fields, [str(key) for key in rows[0]])}


def _resolve(setup: Setup, sample: Sample) -> Resolved:
    return setup.resolved.but(output=setup.model.output and choose_output(setup), labels=class_names(setup.folder))


TABLE_COLUMNS = Stage(_resolve, lambda setup: plain_columns(used_outputs(setup), tabular=True))
ARRAYS = Stage(_resolve, lambda setup: plain_columns(used_outputs(setup)))
