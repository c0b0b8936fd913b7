"""Compute Engine's errors in one shape, whether they came from a refused call, an operation or a group."""

from dataclasses import dataclass, field
from typing import Any

from wattrun.errors import WattrunError

Json = dict[str, Any]
"""A resource as the REST reference spells it."""


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    details: Json = field(default_factory=dict)
    """The error's `errorDetails`, merged: `errorInfo`, `quotaInfo` and so on."""
    vm: str | None = None
    """The VM that could not be created. None when it is the request or the group that failed."""

    @classmethod
    def from_error(cls, error: Json, vm: str | None = None) -> Problem:
        details = {kind: detail for entry in error.get("errorDetails", []) for kind, detail in entry.items()}
        # Where there is a localized message, the plain one is generic.
        message = details.get("localizedMessage", {}).get("message") or error.get("message", "")
        return cls(error.get("code", "UNKNOWN"), message, details, vm)

    def is_a(self, *codes: str) -> bool:
        """Calls say `quotaExceeded` where operations say `QUOTA_EXCEEDED`; either spelling matches."""
        return any(self.code.replace("_", "").lower() == code.replace("_", "").lower() for code in codes)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class RefusedError(WattrunError):
    """Compute Engine answered, and the answer was no."""

    def __init__(self, action: str, problem: Problem) -> None:
        super().__init__(f"Compute Engine refused {action}. {problem}")
        self.problem = problem


def problems_of(operation: Json, vm: str | None = None) -> list[Problem]:
    return [Problem.from_error(error, vm) for error in operation.get("error", {}).get("errors", [])]


def last_part(link: str) -> str:
    return link.rpartition("/")[2]
