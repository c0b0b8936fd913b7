"""The user's own pre- and post-processing."""

import sys
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import to_arrow
from wattrun.errors import InputError
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.base import BadRowError, Decoder, Encoded, Encoder


class Processor:
    """A file that defines `preprocess(columns)`, `postprocess(outputs)` or both."""

    def __init__(self, path: Path, name: str) -> None:
        self._name = name
        module = ModuleType(f"wattrun_processor_{uuid.uuid4().hex}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        try:
            exec(compile(path.read_bytes(), name, "exec"), module.__dict__)
        except (Exception, SystemExit) as error:
            raise InputError(f"model.processor cannot be loaded: {self._describe(error)}") from None
        self._preprocess = getattr(module, "preprocess", None)
        self._postprocess = getattr(module, "postprocess", None)
        if not (self._preprocess or self._postprocess):
            raise InputError(f"{name} defines neither preprocess(columns) nor postprocess(outputs).")

    def encoder(self, inputs: Sequence[Port]) -> Encoder | None:
        if not (preprocess := self._preprocess):
            return None

        def feeds(values: pa.Table, rows: np.ndarray) -> Feeds:
            made = self._call(preprocess, values.take(to_arrow(rows)).to_pydict(), len(rows))
            if missing := [port.name for port in inputs if port.name not in made]:
                raise InputError(f"preprocess in {self._name} does not return the model's input {missing[0]}.")
            return {port.name: np.asarray(made[port.name], port.dtype) for port in inputs}

        return lambda values: Encoded(lambda rows: feeds(values, rows))

    def decoder(self, outputs: Sequence[Port]) -> Decoder | None:
        if not (postprocess := self._postprocess):
            return None

        def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
            made = self._call(postprocess, dict(results), len(next(iter(feeds.values()))))
            return {
                name: to_arrow(column) if isinstance(column, np.ndarray) else pa.array(column)
                for name, column in made.items()
            }

        return Decoder([port.name for port in outputs], decode)

    def _call(self, function: Callable[[Any], Any], batch: dict[str, Any], rows: int) -> Mapping[str, Any]:
        try:
            made = function(batch)
        except Exception as error:
            raise BadRowError(self._describe(error)) from None
        if not (isinstance(made, Mapping) and made and all(hasattr(column, "__len__") for column in made.values())):
            raise InputError(f"{function.__name__} in {self._name} must return a dict of arrays or lists.")
        if any(len(column) != rows for column in made.values()):
            raise BadRowError(f"{function.__name__} did not return one entry for each row")
        return made

    def _describe(self, error: BaseException) -> str:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._name]
        return f"{self._name}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
