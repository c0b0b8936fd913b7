"""The first task: settle the run's settings and date, and check its input before any VM is paid for."""

import datetime as dt
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow.sdk import Context, XComArg

from wattrun.airflow.files import ExperimentFile, Given
from wattrun.airflow.hooks import ConnectionCredentials
from wattrun.airflow.operators.base import StepOperator
from wattrun.airflow.params import apply_form
from wattrun.errors import InputError
from wattrun.spec.load import with_overrides
from wattrun.spec.sweep import by_machine
from wattrun.spec.values import parse_date, yesterday
from wattrun.steps.context import RunContext
from wattrun.steps.folders import planned_requests
from wattrun.steps.naming import run_key
from wattrun.store.matching import base_folder


class PlanExperimentOperator(StepOperator):
    """Freeze an experiment's settings, model and shards. Skips when the run's date has no data.

    `overrides` changes settings by name, and is templated. With `form`, the DAG's params are wattrun's trigger form.
    """

    template_fields = ("overrides",)

    def __init__(
        self,
        *,
        experiment: Given,
        overrides: Mapping[str, Any] | None = None,
        form: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.file = ExperimentFile.of(experiment)
        self.experiment = self.file.experiment
        self.overrides = overrides
        self.form = form

    def run_key(self, context: Context) -> str:
        return run_key(context["run_id"], f"{self.dag_id}/{self.task_id}")

    def request_of(self, machine: int) -> XComArg:
        """What the tasks of one of the compared machines take as `plan`. The first's is this task's output."""
        return self.output if machine == 1 else XComArg(self, f"machine_{machine}")

    def step(self, context: Context, state: dict[str, Any]) -> dict[str, Any]:
        from wattrun.steps.planning.inputs import NoDataError
        from wattrun.steps.planning.plan import plan_run

        overrides = dict(self.overrides or {})
        date = _date(overrides.pop("date", None) or (context["params"].get("date") if self.form else None), context)
        context["ti"].xcom_push("date", date.isoformat())
        if self.form and not context["dag_run"].note:
            # Airflow shows a run's note beside its name and logical date, which can both be a day later.
            context["ti"].update_dagrun_note(f"Data of {date}")
        if self.file.problem:
            raise InputError(self.file.problem)
        self.file.remember()
        experiment = with_overrides(self.experiment, overrides, Path(base_folder(self.experiment.input_uri)).absolute())
        if self.form:
            experiment = apply_form(experiment, context["params"], list(self.dag.params))
        context["ti"].xcom_push("settings", experiment.model_dump(mode="json"))
        chains = len(by_machine(self.experiment))
        if (machines := len(by_machine(experiment))) > chains:
            raise InputError(f"The overrides make {machines} machines, and the DAG has tasks for {chains}.")
        credentials = ConnectionCredentials.of(experiment.compute)
        try:
            request = plan_run(experiment, context["run_id"], self.run_key(context), date, credentials)
        except NoDataError as reason:
            raise self.skip(str(reason)) from None
        others = planned_requests(RunContext(request, credentials).folder)[1:] if machines > 1 else []
        # An override can make machines alike, which leaves the last ones' tasks with nothing to do.
        for number, other in enumerate(others + [request.but(size=0)] * (chains - machines), 2):
            context["ti"].xcom_push(f"machine_{number}", other.model_dump(mode="json"))
        return request.model_dump(mode="json")


def _date(given: str | None, context: Context) -> dt.date:
    # A run with no logical date has no such key in its context.
    start = context.get("data_interval_start")
    if not given:
        return start.date() if start else yesterday()
    if context["dag_run"].run_type == "backfill" and "date" in (context["dag_run"].conf or {}):
        raise InputError("A backfill with the date param would run that one date again and again. Leave it empty.")
    try:
        return parse_date(given)
    except ValueError as error:
        raise InputError(f"date cannot be {given!r}: {error}.") from None
