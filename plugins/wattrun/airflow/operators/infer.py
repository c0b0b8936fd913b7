"""The task that stands for one worker's share of the data."""

from typing import Any

from airflow.sdk import Context

from wattrun.airflow.hooks import context_for
from wattrun.airflow.operators.groups import GroupOperator
from wattrun.airflow.triggers import OrderTrigger
from wattrun.steps.workers.orders import Slot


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
        if not state:
            slot = Slot(context_for(self.plan), self.worker["slot"])
            state = {"request": self.plan, "order": slot.assign().model_dump(mode="json")}
        watch = OrderTrigger(**state)
        self.link_to(watch.run_context, watch.slot.attempt.group)
        while not (progress := watch.slot.look(watch.order)).is_over:
            self.wait_for(watch)
        watch.relay(progress)
        watch.slot.conclude(watch.order, progress)
