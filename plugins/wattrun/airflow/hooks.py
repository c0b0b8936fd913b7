"""Google credentials from an Airflow connection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from wattrun.spec.sections.compute import ComputeSpec
from wattrun.steps.context import GroupRequest, RunContext
from wattrun.store.records.groups import Ledger


@dataclass(frozen=True)
class ConnectionCredentials:
    """Holds names only. The connection is looked up when a Google client is first made."""

    gcp_conn_id: str
    impersonation_chain: Sequence[str] | str | None = None

    def __post_init__(self) -> None:
        chain = self.impersonation_chain or ()
        object.__setattr__(self, "impersonation_chain", (chain,) if isinstance(chain, str) else tuple(chain))

    @classmethod
    def of(cls, compute: ComputeSpec) -> Self:
        return cls(compute.gcp_conn_id, compute.impersonation_chain)

    def __call__(self) -> Any:
        from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

        return GoogleBaseHook(self.gcp_conn_id, impersonation_chain=self.impersonation_chain or None).get_credentials()


def context_for(request: dict[str, Any], ledger: dict[str, Any] | None = None) -> RunContext:
    """Takes a request as it travels in XCom."""
    parsed = GroupRequest.model_validate(request)
    return RunContext(parsed, ConnectionCredentials.of(parsed.compute), Ledger.model_validate(ledger or {}))
