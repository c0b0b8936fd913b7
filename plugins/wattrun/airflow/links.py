"""Buttons on a task's page."""

from typing import TYPE_CHECKING
from urllib.parse import quote

from airflow.sdk import BaseOperator, BaseOperatorLink, conf

from wattrun.compute.gce import console

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey


class GroupLink(BaseOperatorLink):
    name = "Instance group"

    def get_link(self, operator: BaseOperator, *, ti_key: TaskInstanceKey) -> str:
        linked = getattr(operator, "linked_group", None)
        return console.group_url(*linked) if linked else ""


class VmLogsLink(BaseOperatorLink):
    name = "VM logs"

    def get_link(self, operator: BaseOperator, *, ti_key: TaskInstanceKey) -> str:
        linked = getattr(operator, "linked_group", None)
        return console.logs_url(*linked) if linked else ""


class ReportLink(BaseOperatorLink):
    name = "Energy report"

    def get_link(self, operator: BaseOperator, *, ti_key: TaskInstanceKey) -> str:
        base_url = conf.get("api", "base_url", fallback="").rstrip("/")
        return f"{base_url}/wattrun/dags/{quote(ti_key.dag_id, '')}/runs/{quote(ti_key.run_id, '')}/report"
