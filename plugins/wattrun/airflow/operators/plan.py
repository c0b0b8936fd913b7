"""The first task: settle the run's settings and date, and check its input before any VM is paid for."""

import datetime as dt
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow.sdk import Context

from wattrun.airflow.files import ExperimentFile, Given
from wattrun.airflow.hooks import ConnectionCredentials
from wattrun.airflow.operators.base import StepOperator
from wattrun.airflow.params import apply_form
from wattrun.errors import InputError
from wattrun.spec.load import with_overrides
from wattrun.spec.values import parse_date, yesterday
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
        credentials = ConnectionCredentials.of(experiment.compute)
        try:
            request = plan_run(experiment, context["run_id"], self.run_key(context), date, credentials)
        except NoDataError as reason:
            raise self.skip(str(reason)) from None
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
