"""Delete the Compute Engine groups of an Airflow's unfinished runs, once that Airflow has stopped."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from airflow.models import DagRun
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from pydantic import ValidationError
from sqlalchemy import select

from wattrun.airflow.hooks import context_for
from wattrun.compute.deletion import Left, until_gone
from wattrun.errors import describe
from wattrun.steps.context import GroupRequest
from wattrun.steps.workers.teardown import delete_groups


def requests() -> Iterator[GroupRequest]:
    """`plan` leaves one in XCom for each machine, and a create task leaves its own."""
    unfinished = select(XComModel).join(DagRun, DagRun.id == XComModel.dag_run_id).where(DagRun.end_date.is_(None))
    with create_session() as session:
        values: list[Any] = [XComModel.deserialize_value(entry) for entry in session.scalars(unfinished)]
    for value in (value for value in values if isinstance(value, dict)):
        with suppress(ValidationError):
            yield GroupRequest.model_validate(value.get("request", value))


def main() -> str | None:
    found = {request.prefix: request for request in requests() if request.compute.backend == "gce"}
    runs, problems = [context_for(request.model_dump(mode="json")) for request in found.values()], {}
    if runs:
        print("Deleting the groups of the unfinished runs, which can take a minute or two.", file=sys.stderr)

    def ask() -> Left:
        left = {}
        for run in (run for run in runs if run not in problems):
            try:
                left |= delete_groups(run)
            except Exception as error:  # The other runs' groups must still go.
                problems[run] = f"The VMs of {run.request.experiment} may still be billing. {describe(error)}"
        return left

    until_gone(ask)
    return "\n".join(problems.values()) or None


if __name__ == "__main__":
    sys.exit(main())
