"""One log, recognised by its content, as plain JSON values."""

import math
import os
import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from wattrun.energy.logs.formats.aipowermeter import is_aipowermeter, read_aipowermeter
from wattrun.energy.logs.formats.codecarbon import is_codecarbon, read_codecarbon
from wattrun.energy.logs.formats.samples import format_of, read_samples
from wattrun.energy.logs.integration import Figure
from wattrun.energy.logs.quantities import GAUGES, GPU_BUSY, GPU_MEMORY, PROCESS_MEMORY, Figures
from wattrun.energy.logs.stated import Stated, check_range
from wattrun.energy.logs.tables.splitting import tables
from wattrun.energy.logs.text import Block, Notes, blocks
from wattrun.errors import InputError
from wattrun.store.records.logs import ChannelSummary, LogSummary

if TYPE_CHECKING:
    from wattrun.store.location import Location

_KINDS = "AIPowerMeter's power_metrics.json, and tables such as nvidia-smi's and CodeCarbon's"


def summarize_power_log(
    path: str | os.PathLike[str] | Location,
    *,
    interval: float | None = None,
    per: float | None = None,
    time: str | None = None,
    power: Mapping[str, str] | None = None,
    device: str | None = None,
    gpus: int | None = None,
) -> LogSummary:
    """Summarise a log, on disk or at `gs://`, as `wattrun energy --json` does.

    The keywords are that command's options, with `power` as columns by channel. Raises InputError, with the cause,
    for a log that cannot be read.
    """
    check_range("--per", per, 1e18)
    return read_log(path, Stated(interval, time, power or {}, device, gpus), per)[0]


def read_log(
    path: str | os.PathLike[str] | Location, stated: Stated, per: float | None = None
) -> tuple[LogSummary, Figures]:
    """The summary, and the figures behind its channels."""
    name, notes = os.fspath(path) if isinstance(path, str | os.PathLike) else path.uri, Notes()
    try:
        with _open(path) as stream:
            kind, figures = _read(stream, stated, notes)
        channels = _channels(figures, notes)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or type(error).__name__}.") from None
    memory = {"process": figures.get(PROCESS_MEMORY), "gpu": figures.get(GPU_MEMORY)}
    busy = figures.get(GPU_BUSY)
    return {
        "path": name,
        "format": kind,
        "warnings": notes.all(),
        "channels": {channel: _channel(figure, per) for channel, figure in channels.items()},
        "memory": {key: {"mean_bytes": use.mean, "peak_bytes": use.peak} for key, use in memory.items() if use},
        # `sm` is what dmon calls the same figure.
        "utilization": {key: {"mean_percent": busy.mean, "peak_percent": busy.peak} for key in ("busy", "sm") if busy},
    }, channels


def _open(path: str | os.PathLike[str] | Location) -> BinaryIO:
    if not isinstance(path, str | os.PathLike):
        return path.open()
    if not os.fspath(path).startswith("gs://"):
        return Path(path).expanduser().open("rb")
    # The store's import would be a tenth of the time that a large local log takes.
    from wattrun.store.location import Location

    return Location(os.fspath(path)).open()


def _read(stream: BinaryIO, stated: Stated, notes: Notes) -> tuple[str, Figures]:
    text = blocks(stream, notes)
    first = next(text, Block(1, 0, b""))
    text = chain([first], text)
    if is_aipowermeter(first.text):
        if re.match(r"\s*(\[\s*\{|\{\n)", first.text):
            raise InputError(
                "AIPowerMeter writes one JSON value a line, and this is reformatted. Undo that with jq -c."
            )
        return "aipowermeter", read_aipowermeter(text, notes)
    if not first.text.strip():
        raise InputError("it is empty.")
    if first.text.lstrip().startswith(("{", "[{", "<")) or first.text.count("\ufffd") > len(first.text) / 20:
        raise InputError(f"it is not a power log of a known kind. Those are {_KINDS}.")
    found = tables(text, stated)
    if (table := next(found, None)) is None:
        raise InputError("it holds no samples.")
    if is_codecarbon(table):
        return "codecarbon", read_codecarbon(chain([table], found), notes)
    return format_of(table, stated), read_samples(chain([table], found), stated, notes)


def _channels(figures: Figures, notes: Notes) -> Figures:
    channels = {name: figure for name, figure in figures.items() if name not in GAUGES}
    if dead := [name for name, figure in channels.items() if figure.peak == 0 and name != "gpu_attributed"]:
        notes.warn(f"Left out, since 0 W throughout means that there was no sensor: {', '.join(sorted(dead))}.")
    channels = {name: figure for name, figure in channels.items() if name not in dead}
    if not channels.keys() - {"gpu_attributed"} and not any(figure.peak for figure in channels.values()):
        raise InputError(" ".join(["it holds no power readings.", *notes.all()]))
    if short := [name for name, figure in channels.items() if figure.area is None]:
        notes.warn(f"Energy is unknown for {', '.join(sorted(short))}: it takes two readings at different times.")
    return dict(sorted(channels.items(), key=lambda pair: _order(pair[0])))


def _order(channel: str) -> tuple[bool, int, str]:
    return not channel.startswith("gpu"), len(channel) if channel.startswith("gpu") else -len(channel), channel


def _channel(figure: Figure, per: float | None) -> ChannelSummary:
    joules, mean = figure.area, figure.mean
    channel: ChannelSummary = {
        "joules": joules,
        "covered_seconds": figure.seconds,
        "mean_watts": mean if mean is None or math.isfinite(mean) else None,
        "peak_watts": figure.peak,
        "estimated": figure.estimated,
    }
    if per:
        channel["joules_per_item"] = None if joules is None else joules / per
    return channel
