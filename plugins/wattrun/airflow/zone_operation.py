"""Wait for any zonal operation, such as a single VM's insert."""

import re
import time
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from wattrun.airflow.operators.base import StepOperator
from wattrun.airflow.triggers import PollingTrigger
from wattrun.errors import FatalError, InputError

# The triggerer imports this module on its event loop, so the rest is imported on first use.
if TYPE_CHECKING:
    from wattrun.compute.gce.operations import ZoneOperation

_LINK = re.compile(r"(?:.*/)?projects/([^/]+)/zones/([^/]+)/operations/([^/]+)")


class ZoneOperationTrigger(PollingTrigger):
    """Fires when the operation is over, cannot be read, or is still running at `give_up_at`."""

    @cached_property
    def operation(self) -> ZoneOperation:
        from wattrun.airflow.hooks import ConnectionCredentials
        from wattrun.compute.gce.api import Api
        from wattrun.compute.gce.operations import ZoneOperation

        credentials = ConnectionCredentials(self.state["gcp_conn_id"], self.state["impersonation_chain"])
        return ZoneOperation(Api(self.state["project"], credentials), self.state["zone"], self.state["name"])

    @property
    def interval(self) -> float:
        return float(self.state["poke_interval"])

    def is_due(self) -> bool:
        from wattrun.compute.gce.operations import is_over

        try:
            return time.time() > self.state["give_up_at"] or is_over(self.operation.read())
        except FatalError:
            return True


class ZoneOperationSensor(StepOperator):
    """Succeeds with the operation once it is done, and fails without retries as soon as it carries an error.

    `operation` is its name, with `project_id` and `zone`, or its `selfLink` alone. For an instance group, use
    InstanceGroupSensor: a group's insert succeeds even in a stockout.
    """

    template_fields = ("operation", "project_id", "zone", "gcp_conn_id", "impersonation_chain")

    def __init__(
        self,
        *,
        operation: Any,
        project_id: str | None = None,
        zone: str | None = None,
        gcp_conn_id: str = "google_cloud_default",
        impersonation_chain: str | Sequence[str] | None = None,
        poke_interval: float | timedelta = 1,
        timeout: float | timedelta = timedelta(hours=1),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.operation = operation
        self.project_id = project_id
        self.zone = zone
        self.gcp_conn_id = gcp_conn_id
        self.impersonation_chain = impersonation_chain
        self.poke_interval = _seconds(poke_interval)
        self.timeout = _seconds(timeout)

    def step(self, context: Context, state: dict[str, Any]) -> dict[str, Any]:
        from wattrun.compute.gce.operations import explain_failure, is_over

        trigger = ZoneOperationTrigger(**(state or self._first_state()))
        while not is_over(operation := trigger.operation.read()):
            if time.time() > trigger.state["give_up_at"]:
                raise FatalError(
                    f"Operation {operation['name']} is still {operation['status']} after {self.timeout:g} s."
                )
            self.wait_for(trigger)
        for warning in operation.get("warnings", []):
            self.log.warning("%s: %s", warning.get("code"), warning.get("message"))
        if failure := explain_failure(operation):
            raise FatalError(failure)
        return operation

    def _first_state(self) -> dict[str, Any]:
        link = _LINK.fullmatch(str(self.operation))
        project, zone, name = link.groups() if link else (self.project_id, self.zone, self.operation)
        if not (project and zone and name):
            raise InputError("ZoneOperationSensor needs an operation's selfLink, or its name, project_id and zone.")
        return {
            "project": project,
            "zone": zone,
            "name": str(name),
            "gcp_conn_id": self.gcp_conn_id,
            "impersonation_chain": self.impersonation_chain,
            "poke_interval": self.poke_interval,
            "give_up_at": time.time() + self.timeout,
        }


def _seconds(duration: float | timedelta) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration
