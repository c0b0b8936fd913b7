"""Figures as people read them: three significant digits, a fitting unit, and "unknown" for None."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

UNKNOWN = "unknown"


def number(value: float | None) -> str:
    """Whole digits are never rounded away, so counts stay exact."""
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 100 else f"{Decimal(f'{value:.3g}'):f}"


def score(value: float | None) -> str:
    """A measure of quality. Most lie between 0 and 1, where trials differ in the third decimal."""
    return f"{value:.3f}" if value is not None and 0.1 <= abs(value) < 10 else number(value)


def joules(value: float | None) -> str:
    return _scaled(value, ["mJ", "J", "kJ", "MJ", "GJ"])


def watt_hours(value: float | None) -> str:
    """Takes joules."""
    return _scaled(None if value is None else value / 3600, ["mWh", "Wh", "kWh", "MWh"])


def watts(value: float | None) -> str:
    return _scaled(value, ["mW", "W", "kW", "MW"])


def grams(value: float | None) -> str:
    return _scaled(value, ["mg", "g", "kg", "t"])


def dollars(value: float | None) -> str:
    """Cents, or three significant digits where cents would hide the figure."""
    if value is None:
        return UNKNOWN
    cents = f"{value:,.2f}"
    return f"${max(cents, number(value), key=len) if value < 0.1 else cents}"


def seconds(value: float | None) -> str:
    if value is None or round(value, 1) < 60:
        return _scaled(value, ["ms", "s"])
    if round(value) < 3600:
        return "{} min {} s".format(*divmod(round(value), 60))
    return "{} h {} min".format(*divmod(round(value / 60), 60))


def percent(share: float | None) -> str:
    """Takes a share from 0 to 1. Only none reads as 0%, and only all as 100%."""
    if share is None:
        return UNKNOWN
    share = round(share, 9)
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def moment(when: dt.datetime) -> str:
    return f"{when.astimezone(dt.UTC):%Y-%m-%d %H:%M} UTC"


def unbroken(text: str) -> str:
    """Joins each number to its unit with a space at which no line breaks."""
    return re.sub(r"(?<=\d) (?=(?:[mkMG]?(?:J|Wh?|g|s)|t|min|h)\b)", "\xa0", text)


def flat_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The settings that have a value, as text under their dotted names."""
    flat: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flat_settings(value, f"{prefix}{name}.")
        elif not isinstance(value, list | None):
            flat[prefix + name] = str(value)
        elif value and any(texts := [*map(str, value)]):
            flat[prefix + name] = ", ".join(texts)
    return flat


def _scaled(value: float | None, units: Sequence[str]) -> str:
    """`units` go up in thousands, and the value is in the second of them."""
    if value is None:
        return UNKNOWN
    if value == 0:
        return f"0 {units[1]}"
    step = 0
    while step < len(units) - 1 and abs(value) / 1000 ** (step - 1) >= 999.5:
        step += 1
    return f"{number(value / 1000 ** (step - 1))} {units[step]}"
