"""Gather single requests into batches."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(slots=True)
class _Batch[Item, Result]:
    due: float
    items: list[Item]
    futures: list[asyncio.Future[Result]]

    def drop_withdrawn(self) -> None:
        if any(map(asyncio.Future.done, self.futures)):
            self.items = [item for item, future in zip(self.items, self.futures, strict=True) if not future.done()]
            self.futures = [future for future in self.futures if not future.done()]


class MicroBatcher[Item, Result]:
    """Callers submit one item each and await their own result, while `run_batch` sees lists.

    A batch starts when it is full or its oldest item has waited `max_wait_ms`, but never while `concurrency` batches
    are running: until then it keeps filling. `run_batch` returns one result for each item, in order. A plain function
    runs in a thread. If it raises, the batch is halved and tried again, so that only the items at fault fail.
    """

    def __init__(
        self,
        run_batch: Callable[[list[Item]], Sequence[Result] | Awaitable[Sequence[Result]]],
        *,
        max_batch_size: int = 32,
        max_wait_ms: float = 0,
        concurrency: int = 1,
        max_pending: int = 4096,
    ) -> None:
        if min(max_batch_size, concurrency, max_pending) < 1 or not max_wait_ms >= 0:
            raise ValueError("max_batch_size, concurrency and max_pending must be 1 or more, and max_wait_ms 0 or more")
        self._run_batch = run_batch
        self._is_async = any(map(inspect.iscoroutinefunction, (run_batch, type(run_batch).__call__)))
        self._size, self._wait = min(max_batch_size, max_pending), max_wait_ms / 1000
        self._concurrency, self._max_pending = concurrency, max_pending
        self._queue: deque[_Batch[Item, Result]] = deque()
        self._queued = 0
        self._sweep_at = max_pending
        self._lanes: set[asyncio.Task[None]] = set()
        self._busy = 0
        self._timer: asyncio.TimerHandle | None = None
        self._stopping = False

    async def submit(self, item: Item) -> Result:
        """Wait for this item's turn and its result. Cancelling withdraws it, unless its batch has started."""
        return await self._enqueue(item)

    def submit_nowait(self, item: Item) -> asyncio.Future[Result]:
        """Queue an item without waiting, or raise `asyncio.QueueFull` if `max_pending` are queued already."""
        if self._queued >= self._max_pending:
            self._sweep()
            if self._queued >= self._max_pending:
                raise asyncio.QueueFull
        return self._enqueue(item)

    async def stop(self) -> None:
        """Take no more items, and finish those that were submitted."""
        self._stopping = True
        self._dispatch()
        while self._lanes:
            await asyncio.wait(self._lanes)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    def _enqueue(self, item: Item) -> asyncio.Future[Result]:
        if self._stopping:
            raise RuntimeError("this MicroBatcher has been stopped")
        if self._queued >= self._sweep_at:
            self._sweep()
        self._queued += 1
        if self._queue and len((batch := self._queue[-1]).items) < self._size:
            # Looking up the running loop makes a system call.
            future: asyncio.Future[Result] = asyncio.Future(loop=batch.futures[0].get_loop())
            batch.items.append(item)
            batch.futures.append(future)
            if len(batch.items) == self._size:
                self._dispatch()
            return future
        future = asyncio.Future()
        self._queue.append(_Batch(future.get_loop().time() + self._wait, [item], [future]))
        self._dispatch()
        return future

    def _sweep(self) -> None:
        """Forget callers who gave up, so that a stalled model holds only the items of those still waiting."""
        for batch in self._queue:
            batch.drop_withdrawn()
        self._queue = deque(batch for batch in self._queue if batch.items)
        self._queued = sum(len(batch.items) for batch in self._queue)
        self._sweep_at = max(self._max_pending, 2 * self._queued)

    def _is_due(self) -> bool:
        if not self._queue:
            return False
        first = self._queue[0]
        full = len(self._queue) > 1 or len(first.items) == self._size
        return full or self._stopping or first.due <= first.futures[0].get_loop().time()

    def _dispatch(self) -> None:
        if not self._queue or self._busy >= self._concurrency:
            return
        if self._is_due():
            self._busy += 1
            lane = asyncio.create_task(self._serve())
            self._lanes.add(lane)
            lane.add_done_callback(self._lanes.discard)
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_at(self._queue[0].due, self._ring)

    def _ring(self) -> None:
        self._timer = None
        self._dispatch()

    async def _serve(self) -> None:
        try:
            while self._is_due():
                batch = self._queue.popleft()
                self._queued -= len(batch.items)
                batch.drop_withdrawn()
                self._dispatch()
                if batch.items:
                    await self._answer(batch.items, batch.futures)
        finally:
            self._busy -= 1
        self._dispatch()

    async def _answer(self, items: list[Item], futures: list[asyncio.Future[Result]]) -> None:
        try:
            made = self._run_batch(items[:]) if self._is_async else await asyncio.to_thread(self._call, items[:])
            results = await made if inspect.isawaitable(made) else made
            if len(results) != len(items):
                raise ValueError(f"run_batch gave {len(results)} results for {len(items)} items")
        except (Exception, asyncio.CancelledError) as error:
            # A cancellation that run_batch let out is that batch's failure, unless it is aimed at this task.
            if (lane := asyncio.current_task()) and lane.cancelling():
                raise
            if len(items) > 1:
                half = len(items) // 2
                await self._answer(items[:half], futures[:half])
                await self._answer(items[half:], futures[half:])
            elif not futures[0].done():
                futures[0].set_exception(error)
            return
        for future, result in zip(futures, results, strict=True):
            if not future.done():
                future.set_result(result)

    def _call(self, items: list[Item]) -> Sequence[Result] | Awaitable[Sequence[Result]]:
        try:
            return self._run_batch(items)
        except StopIteration as error:
            # A future cannot hold this one, and its caller would wait for ever.
            raise RuntimeError("run_batch raised StopIteration") from error
