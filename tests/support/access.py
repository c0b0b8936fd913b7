"""Airflow's simple auth manager has no rules for single DAGs, so this one adds some."""

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class GuardedAuthManager(SimpleAuthManager):
    """Only admin may read the DAG `secret`, or the XComs of the DAG `guarded`. The outsider may read none."""

    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        dag_id = details.id if details else None
        denied = dag_id == "secret" or (dag_id == "guarded" and access_entity == DagAccessEntity.XCOM)
        if user.username == "outsider" or (denied and user.username != "admin"):
            return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
