"""Simulated time for code that calls `time.time` and `time.sleep`. Processes are greenlets, so runs repeat."""

import heapq
import itertools
from contextlib import ExitStack
from unittest import mock

from greenlet import GreenletExit, getcurrent, greenlet


class Process(greenlet):
    frozen = False
    killed = False
    """It never runs again, and cleans nothing up."""
    result = None

    @property
    def alive(self):
        return not (self.dead or self.killed)


class Clock(ExitStack):
    def __init__(self, tick=1.0):
        """Polls that would come sooner than `tick` wait for it, which keeps long waits cheap."""
        super().__init__()
        self.now, self.tick = 1_800_000_000.0, tick
        self._sleepers, self._turns, self._processes = [], itertools.count(), []
        self._main, self._over = getcurrent(), False

    def __enter__(self):
        self.enter_context(mock.patch("time.time", self.time))
        self.enter_context(mock.patch("time.sleep", lambda seconds: self.sleep(max(seconds, self.tick))))
        self.callback(self._end_processes)
        return self

    def time(self):
        return self.now

    def start(self, function, *args):
        def body():
            process.result = function(*args)

        self._processes.append(process := Process(body, self._main))
        self._wake(process, 0)
        return process

    def sleep(self, seconds):
        """In a process, wait. Outside one, let the processes run for that long."""
        if self._over:
            raise GreenletExit
        if getcurrent() is not self._main:
            self._wake(getcurrent(), seconds)
            self._main.switch()
            return
        end = self.now + seconds
        while self._sleepers and self._sleepers[0][0] <= end:
            self.now, _, process = heapq.heappop(self._sleepers)
            if process.frozen and process.alive:
                self._wake(process, self.tick)
            elif process.alive:
                process.switch()
        self.now = end

    def run_until(self, condition, seconds=20_000):
        give_up = self.now + seconds
        while not (answer := condition()):
            assert self.now < give_up, "it never happened"
            self.sleep(self.tick)
        return answer

    def _wake(self, process, seconds):
        heapq.heappush(self._sleepers, (self.now + seconds, next(self._turns), process))

    def _end_processes(self):
        self._over = True
        for process in self._processes:
            process.throw()
