"""Overlap reading, encoding, the model and writing, on a fixed number of threads."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, takewhile
from threading import Event

import numpy as np

from wattrun.data.reading import Chunk
from wattrun.inference.batching.budget import Budget
from wattrun.inference.predictor import Predictions, Predictor
from wattrun.inference.tasks.base import Encoded, Encoder

JOB_SECONDS = 0.03
"""Batches go to a thread in groups of about this long, so that handing them over costs little."""


@dataclass(frozen=True)
class EncodedChunk:
    """A chunk that is ready for the model."""

    chunk: Chunk
    encoded: Encoded
    faults: dict[int, str]
    rows: np.ndarray
    """The positions of the rows that are not at fault."""

    @property
    def row_bytes(self) -> float:
        return float(max(self.chunk.values.nbytes / len(self.chunk), 1))


@dataclass(frozen=True)
class Finished:
    chunk: Chunk
    answers: Predictions
    truncated: frozenset[int]


def encode(encoder: Encoder, chunk: Chunk) -> EncodedChunk:
    encoded = encoder(chunk.values)
    faults = encoded.faults | chunk.faults
    rows = np.arange(len(chunk))
    return EncodedChunk(chunk, encoded, faults, np.delete(rows, list(faults)) if faults else rows)


class Pipeline:
    """All work happens in the pools, while the calling thread only hands it on. Use one for each shard."""

    def __init__(self, encoder: Encoder, predictor: Predictor, budget: Budget) -> None:
        provider = predictor.provider
        self._encoder, self._predictor, self._budget, self._threads = encoder, predictor, budget, provider.threads
        self.lanes = provider.devices * provider.calls_per_device
        self.cpu = ThreadPoolExecutor(provider.threads, "wattrun")
        self.model = ThreadPoolExecutor(self.lanes, "wattrun-model") if provider.offloads else self.cpu
        self._stopped = Event()
        self._batch_seconds = JOB_SECONDS

    def answers(self, chunks: Iterator[Chunk], on_rows: Callable[[int], None]) -> Generator[Finished]:
        """Each chunk with all its answers, in order."""
        encoding = (self.cpu.submit(encode, self._encoder, chunk) for chunk in self.read(chunks))
        jobs = (job for future in _ahead(encoding, max(self._threads - 1, 1)) for job in self._start(future.result()))
        answers = Predictions()
        for work, future, is_last in _ahead(jobs, self.lanes * 3 // 2):
            done = future.result()
            answers.add(done)
            on_rows(len(done) + is_last * len(work.faults))
            if is_last:
                answers.faults |= work.faults
                yield Finished(work.chunk, answers, work.encoded.truncated)
                answers = Predictions()

    def answer_at_once(self, chunk: Chunk) -> Future[Finished]:
        """Take a few rows from raw values to answers, as a server would."""

        def serve() -> Finished:
            work = encode(self._encoder, chunk)
            answers = self._answer(work.encoded, self._predictor.batches(work.encoded, work.rows, self._budget))
            answers.faults |= work.faults
            return Finished(chunk, answers, work.encoded.truncated)

        return self.model.submit(serve)

    def close(self) -> None:
        self._stopped.set()
        for pool in (self.model, self.cpu):
            pool.shutdown(cancel_futures=True)

    def read(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The same chunks, each read while the one before is in use."""
        reading = self.cpu.submit(next, chunks, None)
        while (chunk := reading.result()) is not None:
            reading = self.cpu.submit(next, chunks, None)
            yield chunk

    def _start(self, work: EncodedChunk) -> Iterator[tuple[EncodedChunk, Future[Predictions], bool]]:
        left = deque(self._predictor.batches(work.encoded, work.rows, self._budget))
        while True:
            count = min(math.ceil(JOB_SECONDS / self._batch_seconds), len(left))
            group = [left.popleft() for _ in range(count)]
            yield work, self.model.submit(self._answer, work.encoded, group), not left
            if not left:
                return

    def _answer(self, encoded: Encoded, batches: list[np.ndarray]) -> Predictions:
        started = time.perf_counter()
        answers = self._predictor.answer(encoded, takewhile(lambda _: not self._stopped.is_set(), batches))
        if batches:
            self._batch_seconds = (time.perf_counter() - started) / len(batches)
        return answers


def _ahead[T](items: Iterable[T], count: int) -> Iterator[T]:
    """The same items, drawn `count` earlier than they are given."""
    items = iter(items)
    held = deque(islice(items, count))
    for item in items:
        held.append(item)
        yield held.popleft()
    while held:
        yield held.popleft()
