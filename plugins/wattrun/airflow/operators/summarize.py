"""The last task: it writes the summary whatever happened, and gives the run its colour."""

import re
from typing import Any

from airflow.sdk import Context

from wattrun.airflow.hooks import ConnectionCredentials, context_for
from wattrun.airflow.links import ReportLink
from wattrun.airflow.operators.base import ERROR_KEY, StepOperator
from wattrun.airflow.operators.groups import DeleteInstanceGroupOperator
from wattrun.airflow.operators.plan import PlanExperimentOperator
from wattrun.errors import WattrunError, describe
from wattrun.report.wording import leading_trial
from wattrun.spec.experiment import Experiment
from wattrun.steps.context import RunContext
from wattrun.steps.folders import planned_requests
from wattrun.steps.workers import teardown
from wattrun.store.records.summary import Summary


class EnergySummaryOperator(StepOperator):
    """Write the summary to the store and to the XCom `summary`, then fail or skip if the run did.

    Make it a teardown with `on_failure_fail_dagrun=True` and no setups. It takes the plan task's id and not its
    output, because a teardown with an edge from `plan` would not run when `plan` fails.
    """

    ui_color = "#fbeec1"
    operator_extra_links = (ReportLink(),)

    def __init__(self, *, plan_task_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan_task_id = plan_task_id

    def step(self, context: Context, state: dict[str, Any]) -> dict[str, Any]:
        from wattrun.report.terminal import summary_text

        summary = self._summarize(context)
        document = summary.model_dump(mode="json")
        context["ti"].xcom_push("summary", document)
        self.log.info("%s", summary_text(summary))
        if summary.status == "skipped":
            raise self.skip(summary.error or "")
        if summary.status == "failed":
            raise self.failure(summary.error or "")
        for asset in self.outlets:
            context["outlet_events"][asset].extra = _headlines(summary)
        return document

    def _summarize(self, context: Context) -> Summary:
        from wattrun.steps.summary.finish import Ending, finish_unplanned

        ti, plan = context["ti"], self.dag.get_task(self.plan_task_id)
        assert isinstance(plan, PlanExperimentOperator)
        between = plan.get_flat_relative_ids(upstream=False) & self.get_flat_relative_ids(upstream=True)
        task_ids = [task_id for task_id in self.dag.task_ids if task_id in {plan.task_id, *between}]
        states = ti.get_task_states(self.dag_id, task_ids=task_ids, run_ids=[context["run_id"]])[context["run_id"]]
        causes = _causes(context, task_ids, states)
        error = _lines(*causes.values())
        if states[plan.task_id] == "success":
            try:
                return self._finish(context_for(ti.xcom_pull(plan.task_id)), causes)
            except Exception as problem:
                if ti.try_number <= ti.max_tries:
                    raise
                error = _lines(error, describe(problem))

        settings, date, reason = (ti.xcom_pull(plan.task_id, key=key) for key in ("settings", "date", ERROR_KEY))
        # Marking a run as failed skips its waiting tasks too, so a skip counts only if something asked for it.
        status: Ending = "skipped" if states[plan.task_id] == "skipped" and (reason or plan.upstream_list) else "failed"
        experiment = Experiment.model_validate(settings) if settings else plan.experiment
        cause = reason or error or f"{plan.task_id} did not run ({states[plan.task_id]})."
        credentials = ConnectionCredentials.of(experiment.compute)
        return finish_unplanned(experiment, context["run_id"], plan.run_key(context), date, status, cause, credentials)

    def _finish(self, first: RunContext, causes: dict[str, str]) -> Summary:
        from wattrun.steps.summary.finish import finish_run

        requests, errors = planned_requests(first.folder), []
        for number, request in enumerate(requests, 1):
            own = {task: cause for task, cause in causes.items() if _machine(task, len(requests)) == number}
            # "Clear only failed tasks" gets new VMs, and does not repeat a delete_group that is green.
            gave_up = any(isinstance(self.dag.get_task(task), DeleteInstanceGroupOperator) for task in own)
            errors.append(_lines(*own.values(), None if gave_up else _tear_down(context_for(request.model_dump()))))
        return finish_run(first, *errors)


def _machine(task_id: str, machines: int) -> int:
    found = re.search(r"machine_(\d+)\.[^.]+$", task_id)
    return min(int(found[1]), machines) if found else 1


def _tear_down(run: RunContext) -> str | None:
    """Say what went wrong, if anything did."""
    try:
        if teardown.has_groups(run):
            teardown.tear_down(run)
    except WattrunError as error:
        return str(error)
    return None


def _lines(*causes: str | None) -> str | None:
    return "\n".join(dict.fromkeys(filter(None, causes))) or None


def _causes(context: Context, task_ids: list[str], states: dict[str, Any]) -> dict[str, str]:
    """Why each failed task failed, in the tasks' order. A mapped task's states go by `TASK_INDEX`."""
    causes: dict[str, str] = {}
    for task_id in task_ids:
        for name, state in states.items():
            base, _, index = name.rpartition("_")
            is_mapped = base == task_id and index.isdigit()
            if state == "failed" and (name == task_id or is_mapped):
                cause = context["ti"].xcom_pull(task_id, key=ERROR_KEY, map_indexes=int(index) if is_mapped else -1)
                causes[task_id] = (
                    _lines(causes.get(task_id), cause or f"{task_id} was killed or marked as failed.") or ""
                )
    return causes


def _headlines(summary: Summary) -> dict[str, Any]:
    energy = summary.energy.model_dump(include={"joules", "measured_joules", "estimated_joules"})
    run = {"status", "date", "cost_usd", "co2e_grams", "summary_uri", "published_uri"}
    figures = summary.model_dump(mode="json", include=run)
    trial = {"rows", "reused_rows", "rows_per_second", "joules_per_1k_rows", "output_uri"}
    chosen = leading_trial(summary) if len(summary.trials) == 1 or (summary.choice and summary.choice.trial) else None
    return figures | energy | (chosen.model_dump(include=trial) | {"trial": chosen.name} if chosen else {})
