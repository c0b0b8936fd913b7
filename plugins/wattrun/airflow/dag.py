"""An experiment as a DAG of its own, or as a task group in yours."""

import datetime as dt
from collections.abc import Generator, Mapping
from typing import Any

from airflow.sdk import DAG, Asset, TaskGroup

from wattrun.airflow.files import ExperimentFile, Given, timetable
from wattrun.airflow.operators.base import RETRY_DELAY
from wattrun.airflow.operators.groups import (
    CreateInstanceGroupOperator,
    DeleteInstanceGroupOperator,
    InstanceGroupSensor,
)
from wattrun.airflow.operators.infer import OnnxInferenceOperator
from wattrun.airflow.operators.plan import PlanExperimentOperator
from wattrun.airflow.operators.summarize import EnergySummaryOperator
from wattrun.airflow.params import form_params
from wattrun.spec.settings import short_name
from wattrun.spec.sweep import by_machine
from wattrun.steps import RETRIES

# A retry is how a lost VM is replaced, so these win over a DAG's default_args.
_RETRY: dict[str, Any] = {"retries": RETRIES, "retry_delay": RETRY_DELAY}


class ExperimentDag(DAG):
    """Takes an experiment file. Further arguments go to `DAG`, and win over the file."""

    def __init__(self, experiment: Given, *, deferrable: bool = True, **dag_args: Any) -> None:
        file = ExperimentFile.of(experiment)
        experiment = file.experiment
        start = experiment.start_date
        from_file: dict[str, Any] = {
            "dag_id": experiment.name,
            "description": experiment.description,
            "schedule": timetable(experiment),
            "start_date": dt.datetime.combine(start, dt.time(), dt.UTC) if start else None,
            "catchup": False,
            "tags": {"wattrun"},
        }
        super().__init__(**from_file | dag_args | {"params": form_params(experiment) | dag_args.get("params", {})})
        with self:
            _add_tasks(PlanExperimentOperator(task_id="plan", experiment=file, form=True, **_RETRY), deferrable)


class ExperimentTaskGroup(TaskGroup):
    """Takes an experiment file, and templated `overrides` for its settings and `date`.

    `group >> task` runs the task once the summary is written. `group.summarize.output` is that summary.
    """

    def __init__(
        self,
        experiment: Given,
        *,
        overrides: Mapping[str, Any] | None = None,
        deferrable: bool = True,
        **group_args: Any,
    ) -> None:
        file = ExperimentFile.of(experiment)
        group_args.setdefault("group_id", file.experiment.name.replace(".", "_"))
        super().__init__(**group_args)
        with self:
            plan = PlanExperimentOperator(task_id="plan", experiment=file, overrides=overrides, **_RETRY)
            self.summarize = _add_tasks(plan, deferrable)

    def get_leaves(self) -> Generator[Any]:
        # Airflow passes over teardowns here, which would attach the next task to `infer`.
        yield self.summarize


def _add_tasks(plan: PlanExperimentOperator, deferrable: bool) -> EnergySummaryOperator:
    if plan.dag.dagrun_timeout:
        raise ValueError("dagrun_timeout skips teardowns, which would leave VMs running. Use compute.max_run_time.")
    summarize = EnergySummaryOperator(task_id="summarize", plan_task_id=plan.task_id, outlets=_assets(plan), **_RETRY)
    summarize.as_teardown(on_failure_fail_dagrun=True)
    machines = by_machine(plan.experiment)
    if plan.experiment.logs:
        plan >> summarize
    elif len(machines) == 1:
        _add_chain(plan, 1, summarize, deferrable)
    else:
        for number, machine in enumerate(machines, 1):
            with TaskGroup(f"machine_{number}", group_display_name=", ".join(machine.compare)):
                _add_chain(plan, number, summarize, deferrable)
    return summarize


def _add_chain(plan: PlanExperimentOperator, machine: int, summarize: EnergySummaryOperator, deferrable: bool) -> None:
    """plan > create_group > wait_for_group > infer > delete_group > summarize.

    A teardown runs if any one of its setups succeeded, so with `plan` among them the group is deleted even after a
    create that failed half-way. Clearing a task clears its setups too, so a resumed run waits for its new VMs.
    """
    request = plan.request_of(machine)
    shared: dict[str, Any] = _RETRY | {"deferrable": deferrable}
    # With one create at a time, the runs of a backfill see each other's groups when they count them.
    create = CreateInstanceGroupOperator(task_id="create_group", plan=request, max_active_tis_per_dag=1, **shared)
    wait = InstanceGroupSensor(task_id="wait_for_group", group=create.output, **shared)
    infer = OnnxInferenceOperator.partial(task_id="infer", plan=request, **shared).expand(worker=wait.output)
    delete = DeleteInstanceGroupOperator(task_id="delete_group", plan=request, **shared)
    infer >> delete.as_teardown(setups=[plan, create, wait]) >> summarize
    # "Clear only failed tasks" leaves delete_group green, and summarize must still wait for the new try.
    infer >> summarize
    if plan.experiment.compute.backend == "local":
        create.operator_extra_links = wait.operator_extra_links = infer.operator_extra_links = ()


def _assets(plan: PlanExperimentOperator) -> list[Asset]:
    """An asset has one address for all runs: `output.uri` up to the folder that holds `{date}`."""
    address = plan.experiment.output.uri or ""
    if "{date}" in address:
        address = address.partition("{date}")[0].rpartition("/")[0]
    is_overridden = {"output.uri", short_name("output.uri")}.intersection(plan.overrides or ())
    published = [] if is_overridden or address.rstrip("/") in ("", "gs:") else [address.rstrip("/")]
    return [Asset(name) for name in (f"wattrun.{plan.experiment.name}", *published)]
