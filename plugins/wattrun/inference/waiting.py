"""How much of the time a GPU had work, and what it waited for."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any

from wattrun.store.records.results import ShardResult

_ADVICE = {
    "reading": "for rows to be read. Keep the data in the VMs' region, in Parquet files and not many small ones",
    "encoding": "for the CPU to prepare its inputs. Choose a machine type with more vCPUs, or a smaller GPU",
    "writing": "for its answers to be written. Keep the store in the VMs' region, or choose a smaller GPU",
}


class Stopwatch:
    """Adds up the time during which any thread is inside it."""

    def __init__(self) -> None:
        self._lock, self._inside, self._since, self._total = Lock(), 0, 0.0, 0.0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._since = time.perf_counter()
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._total += time.perf_counter() - self._since

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._total + (time.perf_counter() - self._since if self._inside else 0)


class Laps:
    """Splits the GPUs' busy time, and the waits for other steps, by shard."""

    def __init__(self, gpus: Sequence[Stopwatch], waits: Mapping[str, Stopwatch]) -> None:
        self.waits, self._gpus = waits, gpus
        self._last = self._read()

    def lap(self) -> dict[str, Any]:
        """A shard's `gpu_busy` and `slowest_step`, since the one before."""
        before, self._last = self._last, self._read()
        spent = {name: seconds - before[name] for name, seconds in self._last.items()}
        return {"gpu_busy": min(spent["gpu"] / spent["all"], 1), "slowest_step": max(_ADVICE, key=spent.__getitem__)}

    def _read(self) -> dict[str, float]:
        gpu = sum(each.seconds for each in self._gpus) / len(self._gpus)
        return {"all": time.perf_counter(), "gpu": gpu} | {step: self.waits[step].seconds for step in _ADVICE}


def waiting_note(results: Sequence[ShardResult]) -> str | None:
    """What to tell the user if the GPU stood idle for most of these shards."""
    timed = [(result.gpu_busy, result) for result in results if result.gpu_busy is not None and result.rows]
    if len(timed) < 2:  # A single shard is mostly starting and stopping.
        return None
    busy = sum(share * result.rows for share, result in timed) / sum(result.rows for _, result in timed)
    [(step, _)] = Counter(result.slowest_step for _, result in timed).most_common(1)
    if busy >= 0.5 or step is None:
        return None
    return f"The GPU was busy for {busy:.0%} of the time, and mostly waited {_ADVICE[step]}."
