"""Run batches through the model so that one bad row harms no other."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from typing import Any

import numpy as np
import pyarrow as pa

from wattrun.data.arrays import to_arrow
from wattrun.errors import WattrunError
from wattrun.inference.batching.budget import Budget, make_batches
from wattrun.inference.providers import Provider
from wattrun.inference.session import Feeds, Session, explain, is_out_of_memory
from wattrun.inference.tasks.base import BadRowError, Decoder, Encoded
from wattrun.inference.waiting import Stopwatch


@dataclass
class Predictions:
    """What came of some of a chunk's rows, in the order that they ran."""

    rows: list[np.ndarray] = field(default_factory=list)
    batches: list[pa.RecordBatch] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.rows)) + len(self.faults)

    def add(self, other: Predictions) -> None:
        self.rows += other.rows
        self.batches += other.batches
        self.faults |= other.faults

    def shifted(self, by: int) -> Predictions:
        faults = {row + by: reason for row, reason in self.faults.items()}
        return Predictions([rows + by for rows in self.rows], self.batches, faults)

    def errors(self, found: Predictions, measure: Callable[[pa.Table, pa.Table], np.ndarray]) -> np.ndarray:
        """How far each row's answer is from the one found, by rising position."""
        if self.rows and found.rows:
            (rows, wanted), (others, got) = self.in_order(), found.in_order()
            if np.array_equal(rows, others) and wanted.column_names == got.column_names:
                return measure(wanted, got)
        return np.full(max(sum(map(len, self.rows)), 1), np.inf)

    def worst_error(self, found: Predictions, measure: Callable[[pa.Table, pa.Table], np.ndarray]) -> float:
        return float(self.errors(found, measure).max())

    def in_order(self) -> tuple[np.ndarray, pa.Table]:
        """The positions that have an answer, rising, and their answers."""
        rows = np.concatenate(self.rows)
        if all(batch.schema == self.batches[0].schema for batch in self.batches):
            table = pa.Table.from_batches(self.batches)
        else:
            table = pa.concat_tables(map(pa.table, self.batches), promote_options="permissive")
        if (rows[1:] > rows[:-1]).all():
            return rows, table
        order = np.argsort(rows)
        return rows[order], table.take(to_arrow(order))


@dataclass(frozen=True)
class BatchConstraints:
    """What a model demands of a batch."""

    fixed_rows: int | None = None
    alone: str | None = None
    """Why rows have to run one at a time, if they do."""
    unbatched: frozenset[str] = frozenset()
    """Outputs with no batch axis."""
    pads: bool = True
    """Whether rows of different lengths may share a batch."""

    @property
    def most_rows(self) -> int | None:
        return 1 if self.alone else self.fixed_rows


class Predictor:
    """Safe to call from many threads. With several GPUs, each batch goes to one that is free."""

    def __init__(
        self, provider: Provider, sessions: Sequence[Session], decoder: Decoder, constraints: BatchConstraints
    ) -> None:
        self.provider, self.sessions, self.decoder, self.constraints = provider, sessions, decoder, constraints
        self.ran_out_at: float = np.inf
        """The size of the smallest batch for which there was no memory."""
        self.busy = {session: Stopwatch() for session in sessions}
        self._free: SimpleQueue[Session] = SimpleQueue()
        for session in [*sessions] * provider.calls_per_device:
            self._free.put(session)

    def batches(self, encoded: Encoded, rows: np.ndarray, budget: Budget) -> list[np.ndarray]:
        return make_batches(encoded if self.constraints.pads else replace(encoded, pads=False), rows, budget)

    def feeds(self, encoded: Encoded, rows: np.ndarray) -> Feeds:
        fixed = self.constraints.fixed_rows
        return encoded.feeds(np.resize(rows, fixed) if fixed else rows)

    def close(self) -> None:
        self.sessions, self.busy, self._free = [], {}, SimpleQueue()

    def answer(self, encoded: Encoded, batches: Iterable[np.ndarray]) -> Predictions:
        answers = Predictions()
        for rows in batches:
            self._isolate(encoded, rows, answers)
        return answers

    def outputs(self, feeds: Feeds) -> dict[str, Any]:
        """The model's own outputs for one batch."""
        names = self.decoder.outputs
        session = self._free.get()
        try:
            with self.busy[session]:
                return dict(zip(names, session.run(feeds, names), strict=True))
        finally:
            self._free.put(session)

    def _predict(self, encoded: Encoded, rows: np.ndarray) -> pa.RecordBatch:
        fixed = self.constraints.fixed_rows
        feeds = self.feeds(encoded, rows)
        outputs = self.outputs(feeds)
        for name in self.constraints.unbatched:
            outputs[name] = np.asarray(outputs[name])[None]
        batch = pa.record_batch(self.decoder.decode(outputs, feeds))
        if len(batch) != (fixed or len(rows)):
            raise BadRowError(f"the model gave {len(batch)} answers for {fixed or len(rows)} row(s)")
        return batch.slice(0, len(rows)) if fixed else batch

    def _isolate(self, encoded: Encoded, rows: np.ndarray, answers: Predictions) -> None:
        """Halve a batch that fails, until the rows at fault stand alone."""
        size = len(rows) * (1 if encoded.lengths is None else int(encoded.lengths[rows].max()))
        if len(rows) == 1 or size < self.ran_out_at:
            try:
                answers.batches.append(self._predict(encoded, rows))
                answers.rows.append(rows)
                return
            except WattrunError:
                raise
            except Exception as error:
                if (failure := self.provider.failure(str(error), explain(error))) and not is_out_of_memory(error):
                    raise failure from None
                if len(rows) == 1:
                    blame = "" if isinstance(error, BadRowError) else "the model failed: "
                    answers.faults[int(rows[0])] = blame + explain(error)
                    return
                if is_out_of_memory(error):
                    self.ran_out_at = min(self.ran_out_at, size)
        for half in np.array_split(rows, 2):
            self._isolate(encoded, half, answers)
