"""The task that stands for one worker's share of the data."""

import time
from typing import Any

from airflow.sdk import Context

from wattrun.airflow.hooks import context_for
from wattrun.airflow.operators.groups import GroupOperator
from wattrun.airflow.triggers import OrderTrigger, OthersSearchTrigger
from wattrun.errors import FatalError
from wattrun.steps.context import RunContext
from wattrun.steps.workers import revival
from wattrun.steps.workers.search import GroupSearch
from wattrun.steps.workers.slot import Slot


class OnnxInferenceOperator(GroupOperator):
    """Watch one slot's shards until they are done. A retry orders them from another VM if theirs was lost.

    `plan` is the output of PlanExperimentOperator. Map `worker` over the output of InstanceGroupSensor.
    """

    template_fields = ("plan", "worker")

    def __init__(self, *, plan: Any, worker: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan = plan
        self.worker = worker

    def step(self, context: Context, state: dict[str, Any]) -> None:
        if "order" not in state:
            run, slot = context_for(self.plan), self.worker["slot"]
            self._make_sure_of_vms(run, slot, state)
            if (order := Slot(run, slot).assign()) is None:
                self.log.info("This share is already done.")
                return
            state = {"request": self.plan, "order": order.model_dump(mode="json")}
        watch = OrderTrigger(**state)
        self.link_to(watch.run_context, watch.slot.group_of(watch.order))
        while not (progress := watch.slot.look(watch.order)).is_over:
            self.wait_for(watch)
        watch.relay(progress)
        watch.slot.conclude(watch.order, progress)

    def _make_sure_of_vms(self, run: RunContext, slot: int, state: dict[str, Any]) -> None:
        ledger = run.ledger()
        is_new_try = revival.was_cleared(run, ledger)
        if ledger.search.settled and not is_new_try:
            return
        if revival.is_searcher(run, ledger, slot, is_new_try):
            self.finish_search(self.start_search(self.plan) if is_new_try else GroupSearch.resume(run))
        else:
            longest = run.compute.capacity_wait + run.compute.max_run_time.total_seconds()
            self.wait_for(OthersSearchTrigger(request=self.plan, until=state.get("until") or time.time() + longest))
            if not revival.has_vms_or_never_will(run):
                raise FatalError("The task that was getting this run's VMs has stopped. Clear the whole run.")
