"""Create an instance group, wait for it, and delete it: for an experiment, or alone in a DAG of your own."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperatorLink, Context

from wattrun.airflow.hooks import context_for
from wattrun.airflow.links import GroupLink, VmLogsLink
from wattrun.airflow.operators.base import StepOperator
from wattrun.airflow.triggers import DeletionTrigger, GroupTrigger, RoomTrigger
from wattrun.compute import deletion
from wattrun.compute.backend import CustomBoot
from wattrun.compute.gce.console import logs_query
from wattrun.errors import FatalError
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.spec.validation import validate
from wattrun.steps.context import GroupRequest, RunContext
from wattrun.steps.naming import owner_name
from wattrun.steps.workers import revival, teardown
from wattrun.steps.workers.search import GroupSearch
from wattrun.store.records.groups import Group

ASK_AGAIN_SECONDS = 30


class GroupOperator(StepOperator):
    """A task that may have to get VMs, with links to the group that it works on."""

    operator_extra_links: Sequence[BaseOperatorLink] = (GroupLink(), VmLogsLink())
    linked_group: tuple[str, Group] | None = None

    def link_to(self, run: RunContext, group: Group) -> None:
        if run.compute.backend == "gce" and run.compute.project:
            self.linked_group = (run.compute.project, group)
            self.log.info("The VMs' logs in Cloud Logging: %s", logs_query(*self.linked_group))

    def start_search(self, request: dict[str, Any]) -> GroupSearch:
        self.wait_for(room := RoomTrigger(request=request))
        return GroupSearch.start(room.run_context)

    def finish_search(self, search: GroupSearch) -> list[str]:
        try:
            while (vms := search.advance()) is None:
                self.wait_for(GroupTrigger(**search_state(search)))
            return vms
        finally:
            self.link_to_largest(search)

    def link_to_largest(self, search: GroupSearch) -> None:
        if search.attempts:
            self.link_to(search.run, max(reversed(search.attempts), key=lambda attempt: attempt.claimed).group)


class _RequestOperator(StepOperator):
    """Takes either `plan`, the output of PlanExperimentOperator, or `compute`, the settings of that name."""

    template_fields: Sequence[str] = ("plan", "compute", "name", "gcp_conn_id", "impersonation_chain")

    def __init__(
        self,
        *,
        plan: Any = None,
        compute: Mapping[str, Any] | None = None,
        name: str | None = None,
        gcp_conn_id: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (plan is None) == (compute is None):
            raise TypeError(f"{type(self).__name__} takes either plan or compute.")
        self.plan = plan
        self.compute = compute
        self.name = name
        self.gcp_conn_id = gcp_conn_id
        self.impersonation_chain = impersonation_chain

    def request(self, context: Context, boot: CustomBoot) -> dict[str, Any]:
        if self.compute is None:
            return dict(self.plan)
        access = {"gcp_conn_id": self.gcp_conn_id, "impersonation_chain": self.impersonation_chain}
        settings = {**self.compute, "backend": "gce"} | {key: value for key, value in access.items() if value}
        if boot.template:  # It decides the hardware, so messages name it in place of the default machine type.
            settings.setdefault("machine_types", [boot.template])
        compute, name = validate(ComputeSpec, settings, section=("compute",)), self.name or self.dag_id
        owner = owner_name(name, self.dag_id, context["run_id"])
        request = GroupRequest(
            owner=owner, prefix=owner, experiment=name, compute=compute, size=compute.size, boot=boot
        )
        return request.model_dump(mode="json")


class CreateInstanceGroupOperator(_RequestOperator, GroupOperator):
    """Ask for a group in the first zone. It is InstanceGroupSensor that finds out whether the VMs come.

    Alone, it takes `compute` and either the name of an instance `template` or a `startup_script`. `name` tells apart
    several groups in one DAG.
    """

    template_fields = (*_RequestOperator.template_fields, "template", "startup_script")

    def __init__(self, *, template: str | None = None, startup_script: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.template = template
        self.startup_script = startup_script

    def step(self, context: Context, state: dict[str, Any]) -> dict[str, Any]:
        request = self.request(context, CustomBoot(template=self.template, startup_script=self.startup_script))
        if not request["size"]:
            raise self.skip("There is nothing to compute, so no VM is needed.")
        search = self.start_search(request)
        self.link_to_largest(search)
        return search_state(search)


class InstanceGroupSensor(GroupOperator):
    """Wait until the VMs are ready, keeping what each zone supplies and asking the next for the rest.

    `group` is the output of CreateInstanceGroupOperator. Returns a `slot`, `vm` and `zone` for each worker.
    """

    template_fields = ("group",)

    def __init__(self, *, group: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.group = group

    def step(self, context: Context, state: dict[str, Any]) -> list[dict[str, Any]]:
        run = context_for(self.group["request"], state.get("ledger") or self.group["ledger"])
        if revival.was_cleared(run, run.ledger()):
            self._check_work_will_follow(context)
            search = self.start_search(self.group["request"])
        else:
            search = GroupSearch.resume(run)
        vms = self.finish_search(search)
        zones = {vm: attempt.group.zone for attempt in search.attempts for vm in attempt.vms}
        first_vm = {slot: vm for vm, slot in search.ledger.search.orders.items()}
        slots = range(run.request.size if run.runs_workers else len(vms))
        return [{"slot": slot, "vm": first_vm.get(slot), "zone": zones.get(first_vm.get(slot, ""))} for slot in slots]

    def _check_work_will_follow(self, context: Context) -> None:
        users = [task.task_id for task in self.downstream_list if not task.is_teardown]
        states = context["ti"].get_task_states(self.dag_id, task_ids=users, run_ids=[context["run_id"]])
        if "skipped" in states.get(context["run_id"], {}).values():
            raise FatalError(
                "The tasks that would use the VMs were skipped, and have not been cleared. Clear the whole run."
            )


class DeleteInstanceGroupOperator(_RequestOperator):
    """Delete every group and template that this run created, in whichever zone, and wait until they are gone.

    Alone, it takes the same `compute` and `name` as the create task. It needs nothing from that task, so it also
    cleans up after a create that failed half-way.
    """

    def step(self, context: Context, state: dict[str, Any]) -> None:
        request = self.request(context, CustomBoot())
        run, give_up_at = context_for(request), state.get("give_up_at") or time.time() + deletion.PATIENCE_SECONDS
        if not run.request.size:
            return

        def wait(left: deletion.Left) -> None:
            groups, ask_again_at = [group.model_dump(mode="json") for group in left], time.time() + ASK_AGAIN_SECONDS
            if not all(left.values()):
                self.wait_for(
                    DeletionTrigger(request=request, groups=groups, ask_again_at=ask_again_at, give_up_at=give_up_at)
                )
            time.sleep(0.5)  # Only a template may be left, and that goes in a moment.

        deletion.until_gone(lambda: teardown.delete_groups(run), wait, give_up_at)
        self.log.info("Nothing is left.")


def search_state(search: GroupSearch) -> dict[str, Any]:
    """A run of workers has its ledger in the store."""
    ledger = None if search.run.runs_workers else search.ledger.model_dump(mode="json")
    return {"request": search.run.request.model_dump(mode="json"), "ledger": ledger}
