"""Value types that accept settings the way people type them."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypedDict, TypeVar

from dateutil import parser as dates
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer, WithJsonSchema

T = TypeVar("T")

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*")


class Use(TypedDict, total=False):
    """What a setting does. Give it in the setting's `Annotated`, or as `use` for its whole section."""

    swept: bool
    """Trials may differ in it."""
    machine: bool
    """Trials of `compare` may differ in it, and then run on VMs of their own."""
    shapes_results: bool
    """A failed run starts afresh when it changes."""
    path: bool | Callable[[object], bool]
    """A relative value starts at the experiment file's folder. A function says which values are paths."""
    form: str
    """The part of the trigger form that shows it."""
    title: str


class Section(BaseModel):
    """A block of settings. Field docstrings become the trigger form's help and the reference page."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
    use: ClassVar[Use] = Use()


def parse_duration(value: object, longest_days: int = 120) -> dt.timedelta:
    if isinstance(value, dt.timedelta):
        return value
    text = str(value).strip().lower().removeprefix("pt")  # ISO 8601, as in PT2H
    if text != "0" and (not text or _AMOUNT.sub("", text)):
        raise ValueError("write a duration with its unit, such as 90s, 45m or 1h30m")
    seconds = sum(float(amount) * _SECONDS[unit[0]] for amount, unit in _AMOUNT.findall(text))
    if seconds > longest_days * _SECONDS["d"]:
        raise ValueError(f"the longest duration is {longest_days}d")
    return dt.timedelta(seconds=round(seconds))


def format_duration(duration: dt.timedelta) -> str:
    left, text = round(duration.total_seconds()), ""
    for unit, seconds in _SECONDS.items():
        amount, left = divmod(left, seconds)
        text += f"{amount}{unit}" if amount else ""
    return text or "0s"


def parse_date(value: object) -> dt.date:
    """Read any spelling of a date that can mean only one day."""
    if isinstance(value, dt.date):
        return dt.date(value.year, value.month, value.day)
    text = str(value).strip()
    # Two readings that differ in day order and in defaults agree only on a complete, unambiguous date.
    try:
        first = dates.parse(text, default=dt.datetime.min, ignoretz=True)  # noqa: DTZ901
        second = dates.parse(text, default=dt.datetime(4, 3, 2), dayfirst=not text[:4].isdigit(), ignoretz=True)  # noqa: DTZ001
    except ValueError, OverflowError:
        raise ValueError("write a date such as 2026-12-01") from None
    if first.date() != second.date():
        raise ValueError("that could mean more than one day; write it as YYYY-MM-DD")
    return first.date()


def for_date(uri: str, date: dt.date) -> str:
    return uri.replace("{date}", str(date))


def yesterday() -> dt.date:
    return dt.datetime.now(dt.UTC).date() - dt.timedelta(days=1)


def shaped(pattern: str, wanted: str) -> AfterValidator:
    """Check a text against a pattern, and say in words what is `wanted` if it fails."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"write {wanted}")
        return text

    return AfterValidator(check)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


AnyCase = Annotated[T, BeforeValidator(_lower)]
Several = Annotated[list[T], BeforeValidator(_split)]
Date = Annotated[dt.date, BeforeValidator(parse_date)]
Duration = Annotated[
    dt.timedelta,
    BeforeValidator(lambda value: parse_duration(value)),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string"}),
]
