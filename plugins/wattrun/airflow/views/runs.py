"""The runs that a user may see: those of the DAGs whose XComs they may read."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import Executable, select

from wattrun.airflow.views.responses import RefusalError
from wattrun.airflow.views.stored import other_summaries
from wattrun.report.rows import RunRow, run_row
from wattrun.steps.naming import run_key
from wattrun.store.records.summary import Summary
from wattrun.store.staging import digest


@dataclass(frozen=True)
class Run:
    """One try of one experiment."""

    dag_id: str
    """For a run from the command line, the experiment's name."""
    run_id: str
    summary: Summary
    task_id: str | None = None
    """The task whose XCom it is. None if only the store has it."""
    origin: str = ""

    @property
    def key(self) -> str:
        """Splits in only one way, since neither a DAG id nor a task id can hold a slash."""
        return f"{self.dag_id}/{self.task_id or digest(self.summary.summary_uri)[:12]}/{self.run_id}"

    @cached_property
    def row(self) -> RunRow:
        return run_row(self.summary)


def require_access(user: BaseUser, dag_id: str) -> None:
    if not _may_read(user, dag_id):
        raise RefusalError(403, "No access", "Ask an administrator for permission to read this DAG's XComs.")


def run_state(dag_id: str, run_id: str) -> str | None:
    found = _rows(select(DagRun.state).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id))
    return str(found[0][0]) if found else None


def in_xcom(dag_ids: Collection[str], run_id: str | None = None) -> list[Run]:
    """The newest try of each run. The caller checks access."""
    query = (
        select(XComModel.dag_id, XComModel.run_id, XComModel.task_id, XComModel.value)
        # Airflow keeps the XComs of earlier tries, and hides them in a join with the task instance.
        .join(XComModel.task)
        .where(XComModel.key == "summary", XComModel.dag_id.in_(dag_ids))
    )
    found = _rows(query if run_id is None else query.where(XComModel.run_id == run_id))
    return [Run(dag, run, summary, task) for dag, run, task, value in found if (summary := _as_summary(value))]


def all_runs(user: BaseUser) -> tuple[list[Run], list[str]]:
    """Every try, newest first; and the stores that could not be read."""
    may_read = cache(partial(_may_read, user))
    # A plan task pushes its date before all else.
    tasks = _rows(select(XComModel.dag_id, XComModel.task_id).where(XComModel.key.in_(["date", "summary"])).distinct())
    runs = in_xcom({dag_id for dag_id, _ in tasks if may_read(dag_id)})
    experiments, unreadable = other_summaries([run.summary for run in runs])
    tried_again = {(run.dag_id, run.run_id) for run in runs}
    for summaries in experiments:
        stored = list(_with_origins(summaries, tasks, tried_again))
        # What the command line ran is as private as the DAG of its name, and as any other DAG that ran it.
        is_open = all(may_read(run.dag_id) for run in stored)
        runs += [run for run in stored if (is_open if run.origin == "command line" else may_read(run.dag_id))]
    return sorted(runs, key=lambda run: (run.summary.started, run.summary.finished), reverse=True), unreadable


def may_read_any(user: BaseUser) -> bool:
    dag_ids = _rows(select(DagModel.dag_id))
    return not dag_ids or any(_may_read(user, dag_id) for (dag_id,) in dag_ids)


def _with_origins(summaries: list[Summary], tasks: list[tuple[str, str]], again: set[tuple[str, str]]) -> Iterator[Run]:
    """A run's folder is named after what started it. A run that nothing known has started is left out."""
    for summary in summaries:
        run_id, folders = summary.run_id, (summary.summary_uri or "").split("/")
        if run_key(run_id, "cli") in folders:
            yield Run(summary.experiment, run_id, summary, origin="command line")
        elif dag_id := next((dag for dag, task in tasks if run_key(run_id, f"{dag}/{task}") in folders), None):
            yield Run(dag_id, run_id, summary, origin="earlier try" if (dag_id, run_id) in again else "")


def _may_read(user: BaseUser, dag_id: str) -> bool:
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    manager = get_auth_manager()
    return manager.is_authorized_dag(method="GET", access_entity=DagAccessEntity.XCOM, details=details, user=user)


def _rows(query: Executable) -> list[Any]:
    with create_session(scoped=False) as session:
        return list(session.execute(query))


def _as_summary(value: Any) -> Summary | None:
    """Any task may use the same key for something else."""
    try:
        return Summary.model_validate_json(value) if isinstance(value, str) else Summary.model_validate(value)
    except ValueError:
        return None
