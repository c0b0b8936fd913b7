"""Triggers only observe. Each wakes its task when there is something to act on, and the task then looks for itself.

The triggerer imports this module on its event loop, so the rest of wattrun is imported only inside the polling threads.
"""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from wattrun.errors import describe

if TYPE_CHECKING:
    from wattrun.steps.context import RunContext
    from wattrun.steps.workers.search import GroupSearch
    from wattrun.steps.workers.slot import Progress, Slot
    from wattrun.store.records.workers import Order

# Few threads, because each one that is busy in Python delays the triggerer's event loop by a turn of the GIL.
_POOL = ThreadPoolExecutor(8, "wattrun-poll")

# After failing for this long, a trigger hands over to its task, which can fail properly or carry on.
_TROUBLE_SECONDS = 30


class PollingTrigger(BaseTrigger):
    """Calls the blocking `is_due` in a thread until it says yes. `state` must be JSON, and hold no secret."""

    def __init__(self, **state: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.state = state

    @property
    def interval(self) -> float:
        return 2

    def is_due(self) -> bool:
        raise NotImplementedError

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", self.state

    async def run(self) -> AsyncIterator[TriggerEvent]:
        loop, last_answer, pause = asyncio.get_running_loop(), time.monotonic(), 2.0
        while time.monotonic() < last_answer + pause + _TROUBLE_SECONDS:
            try:
                due, pause = await loop.run_in_executor(_POOL, contextvars.copy_context().run, self._poll)
                if due:
                    break
                last_answer = time.monotonic()
            except Exception as error:
                self.log.warning("The poll failed: %s", describe(error))
            await asyncio.sleep(pause)
        yield TriggerEvent(self.state)

    def _poll(self) -> tuple[bool, float]:
        return self.is_due(), self.interval


class _RunTrigger(PollingTrigger):
    @cached_property
    def run_context(self) -> RunContext:
        from wattrun.airflow.hooks import context_for

        return context_for(self.state["request"], self.state.get("ledger"))


class RoomTrigger(_RunTrigger):
    """Fires when the experiment holds fewer groups than it may."""

    @property
    def interval(self) -> float:
        return 2 if self.run_context.compute.backend == "local" else 15

    def is_due(self) -> bool:
        from wattrun.steps.workers.starting import has_room

        return has_room(self.run_context)


class GroupTrigger(_RunTrigger):
    """Fires when the search for VMs has a step to take."""

    @cached_property
    def search(self) -> GroupSearch:
        from wattrun.steps.workers.search import GroupSearch

        return GroupSearch(self.run_context, self.run_context.ledger())

    @property
    def interval(self) -> float:
        return self.search.poll_seconds

    def is_due(self) -> bool:
        from wattrun.compute.failover.decision import KeepWaiting

        return not isinstance(self.search.look(), KeepWaiting)


class OthersSearchTrigger(_RunTrigger):
    """Fires when the search that another task is making has ended, or at `until`."""

    def is_due(self) -> bool:
        from wattrun.steps.workers.revival import has_vms_or_never_will

        return time.time() > self.state["until"] or has_vms_or_never_will(self.run_context)


class OrderTrigger(_RunTrigger):
    """Fires when `order` is finished or its VM is lost. Meanwhile it copies the worker's log into the task's."""

    @cached_property
    def order(self) -> Order:
        from wattrun.store.records.workers import Order

        return Order.model_validate(self.state["order"])

    @cached_property
    def slot(self) -> Slot:
        from wattrun.steps.workers.slot import Slot

        return Slot(self.run_context, self.order.slot)

    @property
    def interval(self) -> float:
        from wattrun.store.records.workers import heartbeat_seconds

        return heartbeat_seconds(self.run_context.folder.root)

    def is_due(self) -> bool:
        progress = self.slot.look(self.order)
        self.relay(progress)
        return progress.is_over

    def relay(self, progress: Progress) -> None:
        if progress.status and (unseen := progress.status.logged - self.state.get("relayed", 0)) > 0:
            self.state["relayed"] = progress.status.logged
            for line in progress.status.log[-unseen:]:
                self.log.info("%s: %s", self.order.vm, line)


class DeletionTrigger(_RunTrigger):
    """Fires when `groups` are gone, or at `ask_again_at`, in case a deletion has failed."""

    def is_due(self) -> bool:
        from wattrun.store.records.groups import Group

        groups = map(Group.model_validate, self.state["groups"])
        return time.time() > self.state["ask_again_at"] or not any(
            self.run_context.backend.observe(g).exists for g in groups
        )
