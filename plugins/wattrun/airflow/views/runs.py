"""The summaries in XCom that a user may read."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.models.dag import DagModel
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from fastapi import HTTPException
from sqlalchemy import select

from wattrun.airflow.views import pages_path
from wattrun.report.rows import RunRow, run_row
from wattrun.store.records.summary import Summary


@dataclass(frozen=True)
class Run:
    """One experiment in one DAG run."""

    dag_id: str
    task_id: str
    run_id: str
    summary: Summary

    @property
    def key(self) -> str:
        """Splits in only one way, since neither a DAG id nor a task id can hold a slash."""
        return f"{self.dag_id}/{self.task_id}/{self.run_id}"

    @property
    def url(self) -> str:
        path = f"dags/{quote(self.dag_id, safe='')}/runs/{quote(self.run_id, safe='')}/report"
        return f"{pages_path()}/{path}?{urlencode({'task': self.task_id})}"

    @cached_property
    def row(self) -> RunRow:
        return run_row(self.summary)


def runs_of(user: BaseUser, dag_id: str, run_id: str | None = None) -> list[Run]:
    if not _may_read(user, dag_id):
        raise HTTPException(403, "You may not read this DAG's results.")
    return _find([dag_id], run_id)


def all_runs(user: BaseUser) -> list[Run]:
    with create_session(scoped=False) as session:
        dag_ids = session.scalars(select(XComModel.dag_id).where(XComModel.key == "summary").distinct()).all()
    return _find([dag_id for dag_id in dag_ids if _may_read(user, dag_id)])


def _may_read(user: BaseUser, dag_id: str) -> bool:
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    manager = get_auth_manager()
    return manager.is_authorized_dag(method="GET", access_entity=DagAccessEntity.XCOM, details=details, user=user)


def _find(dag_ids: Collection[str], run_id: str | None = None) -> list[Run]:
    """Newest first."""
    query = (
        select(XComModel.dag_id, XComModel.task_id, XComModel.run_id, XComModel.value)
        # Airflow 3.4 keeps the XComs of earlier tries, and hides them in a join with the task instance.
        .join(XComModel.task)
        .where(XComModel.key == "summary", XComModel.dag_id.in_(dag_ids))
    )
    if run_id is not None:
        query = query.where(XComModel.run_id == run_id)
    with create_session(scoped=False) as session:
        found = session.execute(query).all()
    runs = [Run(dag, task, run, summary) for dag, task, run, value in found if (summary := _as_summary(value))]
    return sorted(runs, key=lambda run: run.summary.started.timestamp(), reverse=True)


def _as_summary(value: Any) -> Summary | None:
    """Any task may use the same key for something else."""
    try:
        return Summary.model_validate_json(value) if isinstance(value, str) else Summary.model_validate(value)
    except ValueError:
        return None
