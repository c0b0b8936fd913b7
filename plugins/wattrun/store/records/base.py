"""Bases for everything that is stored or passed between tasks. Times are seconds since the epoch."""

from typing import Self

from pydantic import BaseModel, ConfigDict, field_validator

FORMAT_VERSION = 2


class Value(BaseModel):
    """Immutable, strict JSON. Field schemas are built on first use, which keeps imports quick."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Record(Value):
    """A value that is stored as an object of its own."""

    format_version: int = FORMAT_VERSION

    @field_validator("format_version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"format {version} was written by a newer wattrun; upgrade to read it")
        return version
