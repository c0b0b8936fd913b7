"""What wattrun's operators share: how they wait, and how they fail."""

import time
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from wattrun.airflow.triggers import PollingTrigger
from wattrun.errors import FatalError, describe
from wattrun.steps import RETRIES

RETRY_DELAY = timedelta(seconds=3)

ERROR_KEY = "error"
"""The XCom in which a failed or skipped task leaves its cause for the summary."""


class StepOperator(BaseOperator):
    """`step` runs when the task starts, and again each time a trigger wakes it."""

    ui_color = "#d7f0e3"

    def __init__(
        self, *, deferrable: bool = True, retries: int = RETRIES, retry_delay: timedelta = RETRY_DELAY, **kwargs: Any
    ) -> None:
        # Every step is safe to repeat, and Airflow's default of no retries would let one hiccup skip a deletion.
        super().__init__(retries=retries, retry_delay=retry_delay, **kwargs)
        self.deferrable = deferrable

    def step(self, context: Context, state: dict[str, Any]) -> Any:
        """`state` is that of the trigger which woke the task, and empty at the start."""
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        return self.resume(context, {})

    def resume(self, context: Context, event: dict[str, Any]) -> Any:
        try:
            return self.step(context, event)
        except FatalError as error:
            self._leave_cause(context, error)
            raise self.failure(str(error)) from None
        except Exception as error:
            self._leave_cause(context, error)
            raise

    def failure(self, cause: str) -> AirflowFailException:
        """Raise this to fail without a retry. The log shows the cause, and folds away the traceback that follows."""
        self.log.error("%s", cause)
        self.log.info("::group::Traceback")
        return AirflowFailException(cause)

    def skip(self, reason: str) -> AirflowSkipException:
        """Raise this to skip. Airflow itself logs the reason only inside a folded group."""
        self.log.info("Skipped. %s", reason)
        return AirflowSkipException(reason)

    def wait_for(self, trigger: PollingTrigger) -> None:
        """Check once, then defer. Without `deferrable`, poll here and hold the worker slot."""
        while not trigger.is_due():
            if self.deferrable:
                self.defer(trigger=trigger, method_name="resume")
            time.sleep(trigger.interval)

    def _leave_cause(self, context: Context, error: Exception) -> None:
        context["ti"].xcom_push(ERROR_KEY, str(error) if isinstance(error, AirflowSkipException) else describe(error))
