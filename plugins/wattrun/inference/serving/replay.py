"""Send a shard's rows through a MicroBatcher as live requests, and time each."""

import asyncio
import selectors
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from wattrun.data.reading import Chunk
from wattrun.inference.pipeline import Finished, Pipeline
from wattrun.inference.predictor import Predictions
from wattrun.inference.serving.batcher import MicroBatcher
from wattrun.inference.serving.latency import record_latency
from wattrun.store.records.results import Latency

LONGEST_SLEEP = 0.25


@dataclass(eq=False)
class _Sent:
    """A chunk whose requests are on their way."""

    chunk: Chunk
    answers: Predictions = field(default_factory=Predictions)
    truncated: set[int] = field(default_factory=set)
    served: int = 0


_Request = tuple[_Sent, int, float]
"""A chunk, a row of it, and when the request was due."""


class Replay:
    """Latency runs from when a request was due, so a sender that falls behind hides nothing."""

    def __init__(self, pipeline: Pipeline, rate: float, batch_size: int, max_wait_ms: float, seed: int) -> None:
        self._pipeline, self._rate, self._random = pipeline, rate, np.random.default_rng(seed)
        self._batcher = MicroBatcher(
            self._serve,
            max_batch_size=batch_size,
            max_wait_ms=max_wait_ms,
            concurrency=pipeline.lanes,
            max_pending=max(4096, 2 * batch_size),
        )
        self._due: float | None = None
        self._seconds: list[float] = []
        self._sizes: list[int] = []
        self._reported = 0
        self._failure: Exception | None = None
        self._progress = asyncio.Event()

    def answers(self, chunks: Iterator[Chunk], on_rows: Callable[[int], None]) -> Generator[Finished]:
        waiting: deque[_Sent] = deque()
        # epoll rounds every sleep up to a millisecond, which would be counted as latency.
        with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
            for chunk in self._pipeline.read(chunks):
                waiting.append(_Sent(chunk))
                runner.run(self._send(waiting[-1], on_rows))
                while waiting and waiting[0].served == len(waiting[0].chunk):
                    sent = waiting.popleft()
                    yield Finished(sent.chunk, sent.answers, frozenset(sent.truncated))
            for sent in waiting:
                while sent.served < len(sent.chunk):
                    runner.run(self._await_batch(on_rows))
                yield Finished(sent.chunk, sent.answers, frozenset(sent.truncated))
        self._report(on_rows)

    def latency(self) -> Latency:
        return record_latency(self._seconds, self._sizes)

    async def _send(self, sent: _Sent, on_rows: Callable[[int], None]) -> None:
        due = self._due or time.monotonic()
        for row, gap in enumerate(self._random.exponential(1 / self._rate, len(sent.chunk)).tolist()):
            due += gap
            while (early := due - time.monotonic()) > 0:
                await asyncio.sleep(min(early, LONGEST_SLEEP))
                self._report(on_rows)
            while not self._offer((sent, row, due)):
                await self._await_batch(on_rows)
            if row % 64 == 0:
                await asyncio.sleep(0)
        self._due = due

    def _offer(self, request: _Request) -> bool:
        try:
            self._batcher.submit_nowait(request)
        except asyncio.QueueFull:
            return False
        return True

    async def _await_batch(self, on_rows: Callable[[int], None]) -> None:
        self._report(on_rows)
        self._progress.clear()
        await self._progress.wait()
        self._report(on_rows)

    def _report(self, on_rows: Callable[[int], None]) -> None:
        if self._failure:
            raise self._failure
        if new := len(self._seconds) - self._reported:
            self._reported += new
            on_rows(new)

    async def _serve(self, requests: list[_Request]) -> list[None]:
        try:
            for sent, group in groupby(requests, lambda request: request[0]):
                rows = [row for _, row, _ in group]
                await self._answer(sent, rows[0], len(rows))
        except Exception as error:
            self._failure = error
        now = time.monotonic()
        self._seconds += [now - due for _, _, due in requests]
        self._sizes.append(len(requests))
        self._progress.set()
        return [None] * len(requests)

    async def _answer(self, sent: _Sent, first: int, count: int) -> None:
        faults = {row - first: why for row, why in sent.chunk.faults.items() if 0 <= row - first < count}
        piece = replace(sent.chunk, values=sent.chunk.values.slice(first, count), faults=faults)
        done = await asyncio.wrap_future(self._pipeline.answer_at_once(piece))
        sent.answers.add(done.answers.shifted(first))
        sent.truncated.update(row + first for row in done.truncated)
        sent.served += count
