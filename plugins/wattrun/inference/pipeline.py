"""Overlap reading, encoding and the model, within a shard and from one shard to the next."""

import math
import time
from collections import defaultdict, deque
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
from wattrun.inference.waiting import Stopwatch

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
    """All work happens in the pools, while the calling thread only hands it on."""

    def __init__(self, encoder: Encoder, predictor: Predictor, budget: Budget) -> None:
        provider = predictor.provider
        self._encoder, self._predictor, self._budget, self._threads = encoder, predictor, budget, provider.threads
        self.lanes = provider.devices * provider.calls_per_device
        self.waits: dict[str, Stopwatch] = defaultdict(Stopwatch)
        """How long the calling thread has stood still, by the step that it waited for."""
        self._reading = ThreadPoolExecutor(1, "wattrun-read")
        self._cpu = ThreadPoolExecutor(provider.threads, "wattrun")
        self._model = ThreadPoolExecutor(self.lanes, "wattrun-model") if provider.offloads else self._cpu
        self._sources: deque[Iterator[Chunk]] = deque()
        self._fetched: deque[Future[Future[EncodedChunk] | None]] = deque()
        self._stopped = Event()
        self._batch_seconds = JOB_SECONDS

    def expect(self, chunks: Iterator[Chunk]) -> None:
        """Queue a shard's chunks, to be read and encoded as soon as those before them have been."""
        self._sources.append(chunks)

    def answers(self, rows: int, on_rows: Callable[[int], None]) -> Generator[Finished]:
        """The chunks that hold the next `rows` expected rows, in order, each with all its answers."""
        jobs = (job for work in self._encoded(rows) for job in self._start(work))
        answers = Predictions()
        for work, future, is_last in _ahead(jobs, self.lanes * 3 // 2):
            done = future.result()
            answers.add(done)
            on_rows(len(done) + is_last * len(work.faults))
            if is_last:
                answers.faults |= work.faults
                yield Finished(work.chunk, answers, work.encoded.truncated or frozenset())
                answers = Predictions()

    def answer_at_once(self, chunk: Chunk) -> Future[Finished]:
        """Take a few rows from raw values to answers, as a server would."""

        def serve() -> Finished:
            work = encode(self._encoder, chunk)
            answers = self._answer(work.encoded, self._predictor.batches(work.encoded, work.rows, self._budget))
            answers.faults |= work.faults
            return Finished(chunk, answers, work.encoded.truncated or frozenset())

        return self._model.submit(serve)

    def close(self) -> None:
        self._stopped.set()
        for pool in (self._reading, self._model, self._cpu):
            pool.shutdown(cancel_futures=True)

    def read(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The same chunks, each read while the one before is in use."""
        reading = self._reading.submit(next, chunks, None)
        while (chunk := reading.result()) is not None:
            reading = self._reading.submit(next, chunks, None)
            yield chunk

    def _encoded(self, rows: int) -> Iterator[EncodedChunk]:
        while rows:
            while len(self._fetched) <= self._threads:
                self._fetched.append(self._reading.submit(self._fetch))
            with self.waits["reading"]:
                encoding = self._fetched.popleft().result()
            if encoding:
                with self.waits["encoding"]:
                    work = encoding.result()
                rows -= len(work.chunk)
                yield work

    def _fetch(self) -> Future[EncodedChunk] | None:
        while self._sources:
            if (chunk := next(self._sources[0], None)) is not None:
                return self._cpu.submit(encode, self._encoder, chunk)
            self._sources.popleft()
        return None

    def _start(self, work: EncodedChunk) -> Iterator[tuple[EncodedChunk, Future[Predictions], bool]]:
        left = deque(self._predictor.batches(work.encoded, work.rows, self._budget))
        while True:
            count = min(math.ceil(JOB_SECONDS / self._batch_seconds), len(left))
            group = [left.popleft() for _ in range(count)]
            yield work, self._model.submit(self._answer, work.encoded, group), not left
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
