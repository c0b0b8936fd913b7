"""Keep a worker's status in the store fresh: its state, its progress and the tail of its log."""

import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from wattrun.errors import describe
from wattrun.store.location import Location
from wattrun.store.records.workers import WorkerStatus, heartbeat_seconds

LOG_LINES = 100


class Heartbeat(logging.Handler):
    def __init__(
        self, place: Location, vm: str, booted: float, lifeline: Path | None, on_progress: Callable[[float], None]
    ) -> None:
        """`on_progress` takes the seconds within which the next progress is due."""
        super().__init__()
        self.status = WorkerStatus(vm=vm, at=time.time(), booted=booted, started=time.time(), state="loading")
        self._place = place
        self._lifeline = lifeline
        self._on_progress = on_progress
        self._changing = threading.RLock()
        self._news = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        logging.getLogger("wattrun").addHandler(self)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._news.set()
        self._thread.join()
        self.publish()

    def update(self, **changes: Any) -> None:
        """Change the status, and publish it without waiting for the next beat."""
        self.change(**changes)
        self._news.set()

    def expect(self, doing: str | None, seconds: float = math.inf) -> None:
        """Say what the worker is on, and how long it may now go without saying so again."""
        self.change(doing=doing, due=time.time() + seconds if doing else None)
        self._on_progress(seconds)

    def emit(self, record: logging.LogRecord) -> None:
        with self._changing:
            self.change(log=[*self.status.log, self.format(record)][-LOG_LINES:], logged=self.status.logged + 1)

    def change(self, **changes: Any) -> None:
        with self._changing:
            self.status = self.status.model_copy(update=changes)

    def _beat(self) -> None:
        while not self._closing:
            self._news.clear()
            self.publish()
            if self._lifeline and not self._lifeline.exists():
                os.kill(os.getpid(), signal.SIGTERM)
            if not self._closing:
                self._news.wait(heartbeat_seconds(self._place))

    def publish(self) -> None:
        try:
            self._place.write(self.status.model_copy(update={"at": time.time()}))
        except Exception as error:  # The next beat tries again, and a long silence is noticed from outside.
            print(f"The heartbeat could not be written: {describe(error)}", file=sys.stderr)
