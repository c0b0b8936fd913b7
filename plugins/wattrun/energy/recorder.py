"""Samples a worker's meters in the background, and keeps the store a few seconds behind at most."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, Self

from wattrun.energy.meters.base import Meter, Reading
from wattrun.store.location import Location
from wattrun.store.records.samples import Segment, Series, Window, segment_name

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
SAMPLE_SECONDS = 1.0
WRITE_SECONDS = 5.0
# The last write of a chapter repeats all of it, so that a long run is read back from few objects.
CHAPTER_WRITES = 60
EXIT_RETRY_SECONDS = (0, 0.5, 2)


@dataclass
class _Track:
    """One meter's readings in the current chapter."""

    meter: Meter
    times: list[float]
    readings: list[Reading] = field(default_factory=list)

    def since(self, moment: float) -> Series:
        first = sum(at <= moment for at in self.times[1:])
        columns = {name: [getattr(reading, name) for reading in self.readings[first:]] for name in Reading._fields}
        return Series(device=self.meter.device, times=self.times[first:], **columns)

    def forget(self, moment: float) -> None:
        first = sum(at <= moment for at in self.times[1:])
        del self.times[:first], self.readings[:first]


class Recorder:
    """A context manager. Time outside its windows is idle."""

    def __init__(self, vm: str, meters: Sequence[Meter], folder: Location) -> None:
        self._vm, self._meters, self._folder = vm, meters, folder
        self._sampling, self._writing = threading.Lock(), threading.Lock()
        self._stopped, self._write_now = threading.Event(), threading.Event()
        # Two threads, so that a store which hangs costs no samples.
        self._threads = [
            threading.Thread(target=loop, daemon=True) for loop in (self._keep_sampling, self._keep_writing)
        ]
        self._windows: dict[float, Window] = {}
        self._latest = 0.0
        self._writes = self._chapter_first_write = 0
        self._has_inferred = False

    def __enter__(self) -> Self:
        self._began = self._chapter_start = self._written_until = self._now()
        self._tracks = [_Track(meter, [self._began]) for meter in self._meters]
        for meter in self._meters:
            _read(meter, self._began)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._write_now.set()
        for pause in EXIT_RETRY_SECONDS:
            time.sleep(pause)
            if self._write(up_to_now=True, whole_chapter=True):
                break
        for thread in self._threads:
            thread.join()

    @contextmanager
    def window(self, phase: Literal["warmup", "inference"], trial: str, shard: int | None = None) -> Iterator[None]:
        with self._sampling:
            start = self._sample()
            self._windows[start] = Window(phase=phase, trial=trial, shard=shard, start=start)
        if phase == "inference" and not self._has_inferred:
            # A worker that is killed before its first regular write must still be known to have been at work.
            self._has_inferred = True
            self._write_now.set()
        try:
            yield
        finally:
            with self._sampling:
                self._windows[start] = self._windows[start].model_copy(update={"end": self._sample()})

    def flush(self) -> None:
        """Write all that has happened so far. If the store fails, the next write carries it."""
        self._write(up_to_now=True)

    def _now(self) -> float:
        """Wall time, which receipts use too, held from stepping back."""
        self._latest = max(time.time(), self._latest + 1e-6)
        return self._latest

    def _sample(self, older_than: float | None = None) -> float:
        now = self._now()
        for track in self._tracks:
            if now - track.times[-1] >= (track.meter.rest_seconds if older_than is None else older_than):
                track.readings.append(_read(track.meter, now))
                track.times.append(now)
        return now

    def _keep_sampling(self) -> None:
        while not self._stopped.wait(POLL_SECONDS):
            with self._sampling:
                now = self._sample(older_than=SAMPLE_SECONDS)
                for meter in self._meters:
                    meter.poll(now)

    def _keep_writing(self) -> None:
        while True:
            self._write_now.wait(WRITE_SECONDS)
            self._write_now.clear()
            if self._stopped.is_set():
                return
            self._write()

    def _write(self, *, up_to_now: bool = False, whole_chapter: bool = False) -> bool:
        with self._writing:
            number, self._writes = self._writes, self._writes + 1
            whole_chapter |= number - self._chapter_first_write >= CHAPTER_WRITES - 1
            whole_chapter |= self._written_until == self._chapter_start
            first, start = (
                (self._chapter_first_write, self._chapter_start) if whole_chapter else (number, self._written_until)
            )
            with self._sampling:
                end = self._sample(older_than=0 if up_to_now else None)
                windows = [window for window in self._windows.values() if (window.end or end) > start]
                series = [track.since(start) for track in self._tracks]
            segment = Segment(vm=self._vm, start=start, end=end, series=series, windows=windows)
            try:
                (self._folder / segment_name(self._began, first, number)).write(segment)
            except Exception as error:
                # The write may have landed all the same, so the next one repeats the chapter and supersedes it.
                self._written_until = self._chapter_start
                log.warning("Power samples could not be written, and are kept for the next try: %s", error)
                return False
            self._written_until = end
            if number - first >= CHAPTER_WRITES - 1:
                self._begin_chapter(end)
            return True

    def _begin_chapter(self, start: float) -> None:
        self._chapter_first_write, self._chapter_start = self._writes, start
        with self._sampling:
            self._windows = {at: window for at, window in self._windows.items() if not window.end or window.end > start}
            for track in self._tracks:
                track.forget(start)


def _read(meter: Meter, now: float) -> Reading:
    try:
        return meter.read(now)
    except OSError, ValueError:
        return Reading(None)
