"""The user's own pre- and post-processing."""

import os
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import texts_to_arrow, to_arrow
from wattrun.errors import InputError
from wattrun.inference.session import Feeds, Port
from wattrun.inference.tasks.base import BadRowError, Decoder, Encoded, Encoder, Sample, Setup, Stage, Task
from wattrun.store.records.models import Resolved


class _PrintsToStderr:
    """While any thread is inside, standard output goes to standard error, since `--json` needs it for itself."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._stream, self._descriptor = sys.stdout, os.dup(1)
                sys.stdout = sys.stderr
                os.dup2(2, 1)  # For compiled libraries and child processes.
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                sys.stdout = self._stream
                os.dup2(self._descriptor, 1)
                os.close(self._descriptor)


_prints_to_stderr = _PrintsToStderr()


class Processor:
    """A file that defines `preprocess(columns)`, `postprocess(outputs)` or both."""

    def __init__(self, path: Path, name: str) -> None:
        self._name = name
        module = ModuleType(f"wattrun_processor_{uuid.uuid4().hex}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        try:
            with _prints_to_stderr:
                exec(compile(path.read_bytes(), name, "exec"), module.__dict__)
        except (Exception, SystemExit) as error:
            raise InputError(f"model.processor cannot be loaded: {self._describe(error)}") from None
        self._preprocess: Any = getattr(module, "preprocess", None)
        self._postprocess: Any = getattr(module, "postprocess", None)
        if not (self._preprocess or self._postprocess):
            raise InputError(f"{name} defines neither preprocess(columns) nor postprocess(outputs).")

    def within(self, task: Task) -> Task:
        """The task, with this file's functions in place of its own stages."""

        def resolve(setup: Setup, sample: Sample) -> Resolved:
            if task.reads == "text" and (texts := self._texts_made(setup.inputs, sample)):
                return task.encoder.resolve(replace(setup, resolved=setup.resolved.but(processed=texts)), sample)
            return setup.resolved.but(inputs={port.name: setup.reading.columns for port in setup.inputs})

        def build(setup: Setup) -> Encoder:
            if texts := setup.resolved.processed:
                return partial(self._encode_texts, names=texts, encoder=task.encoder(setup))
            truncated = None if task.reads == "text" else frozenset[int]()
            return lambda values: Encoded(lambda rows: self._feeds(setup.inputs, values, rows), truncated=truncated)

        decoder = Stage(lambda setup, sample: setup.resolved, self._decoder)
        return replace(
            task,
            encoder=Stage(resolve, build) if self.has_preprocess else task.encoder,
            decoder=decoder if self._postprocess else task.decoder,
        )

    @property
    def has_preprocess(self) -> bool:
        return bool(self._preprocess)

    def _feeds(self, inputs: Sequence[Port], values: pa.Table, rows: np.ndarray) -> Feeds:
        made = self._call(self._preprocess, values.take(to_arrow(rows)).to_pydict(), len(rows))
        if missing := [port.name for port in inputs if port.name not in made]:
            raise InputError(f"preprocess in {self._name} does not return the model's input {missing[0]}.")
        return {port.name: np.asarray(made[port.name], port.dtype) for port in inputs}

    def _texts_made(self, inputs: Sequence[Port], sample: Sample) -> list[str]:
        """The names of the texts that `preprocess` returns, if it leaves the model's inputs to the tokenizer."""
        for row in (values.slice(at, 1) for values in sample.values() for at in range(len(values))):
            with suppress(BadRowError):
                made = self._call(self._preprocess, row.to_pydict(), 1)
                if any(port.name in made for port in inputs):
                    break
                if all(isinstance(column[0], str) for column in made.values()):
                    return list(made)
        return []

    def _encode_texts(self, values: pa.Table, names: Sequence[str], encoder: Encoder) -> Encoded:
        faults: dict[int, str] = {}

        def texts(start: int, rows: int) -> list[tuple[str, ...]]:
            """Halves a batch that fails, until the rows at fault stand alone."""
            try:
                made = self._call(self._preprocess, values.slice(start, rows).to_pydict(), rows)
                if not all(name in made and all(isinstance(text, str) for text in made[name]) for name in names):
                    raise BadRowError(f"preprocess did not return text for {' and '.join(names)}")
                return list(zip(*(made[name] for name in names), strict=True))
            except BadRowError as error:
                if rows > 1:
                    return texts(start, rows // 2) + texts(start + rows // 2, rows - rows // 2)
                faults[start] = str(error)
                return [("",) * len(names)]

        columns = zip(*texts(0, len(values)), strict=True)
        encoded = encoder(pa.Table.from_arrays([*map(texts_to_arrow, columns)], names))
        return replace(encoded, faults=encoded.faults | faults)

    def _decoder(self, setup: Setup) -> Decoder:
        def decode(results: Mapping[str, Any], feeds: Feeds) -> dict[str, pa.Array]:
            made = self._call(self._postprocess, dict(results), len(next(iter(feeds.values()))))
            return {
                name: to_arrow(column) if isinstance(column, np.ndarray) else pa.array(column)
                for name, column in made.items()
            }

        return Decoder([port.name for port in setup.outputs], decode)

    def _call(self, function: Callable[[Any], Any], batch: dict[str, Any], rows: int) -> Mapping[str, Any]:
        try:
            with _prints_to_stderr:
                made = function(batch)
        except (Exception, SystemExit) as error:
            raise BadRowError(self._describe(error)) from None
        if not (isinstance(made, Mapping) and made and all(hasattr(column, "__len__") for column in made.values())):
            raise InputError(f"{function.__name__} in {self._name} must return a dict of arrays or lists.")
        if any(len(column) != rows for column in made.values()):
            raise BadRowError(f"{function.__name__} did not return one entry for each row")
        return made

    def _describe(self, error: BaseException) -> str:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._name]
        return f"{self._name}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
