"""`wattrun energy`: summarise power logs that already exist."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wattrun.cli.console import messages, results
from wattrun.errors import InputError, WattrunError, describe

if TYPE_CHECKING:
    from rich.table import Table

    from wattrun.energy.logs.stated import Stated

Log = Mapping[str, Any]


def energy(
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help="Files, folders or globs, local or gs://.")],
    per: Annotated[float | None, typer.Option(metavar="N", help="Also divide the energy by this many items.")] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time between samples, in logs that hold no times.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The time column of a table of no known format.")
    ] = None,
    power: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHANNEL=COLUMN", help="Its power column, as in gpu=draw or gpu1=draw:mW. Repeat for more."
        ),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that says which device a row is about.")
    ] = None,
    gpus: Annotated[
        int | None, typer.Option(metavar="N", help="How many GPUs take turns in rows that do not name them.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row for each log and channel.")] = False,
) -> None:
    """Summarise power logs from AIPowerMeter, nvidia-smi, dcgmi, Weights & Biases and CodeCarbon, or any table."""
    # Nothing here multiplies matrices, and starting a thread for each core slows numpy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from wattrun.energy.logs.stated import Stated, check_range
    from wattrun.energy.logs.summary import read_log
    from wattrun.report.csv_export import to_csv

    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")
    check_range("--per", per, 1e18)
    stated = Stated(interval, time, _columns_by_channel(power or []), device, gpus)
    paths = {
        path if "://" in path else Path(path).resolve(): path for pattern in logs for path in _expand(pattern, stated)
    }
    summaries, unreadable = [], []
    for path in paths.values():
        try:
            summaries.append(read_log(path, stated, per)[0])
        except InputError as error:
            unreadable.append(str(error))
    if as_json:
        print(json.dumps({"logs": summaries, "unreadable": unreadable}, indent=2, allow_nan=False))
    elif as_csv:
        sys.stdout.write(to_csv([row for log in summaries for row in _rows(log)]))
    for log in summaries:
        if not (as_json or as_csv):
            _show(log, per)
        for warning in log["warnings"]:
            messages.print(_printable(f"{log['path']}: {warning}"), style="yellow")
    if unreadable:
        raise InputError("\n".join(map(_printable, unreadable)))


def _columns_by_channel(pairs: list[str]) -> dict[str, str]:
    columns = {channel.strip().lower(): column.strip() for channel, _, column in (p.partition("=") for p in pairs)}
    if len(columns) < len(pairs) or not all(columns.values()):
        raise InputError("Give --power once for each channel, as in --power gpu0=COLUMN --power gpu1=COLUMN.")
    return columns


def _expand(pattern: str, stated: Stated) -> list[str]:
    if Path(pattern).is_file():
        return [pattern]
    from wattrun.energy.logs import find_logs
    from wattrun.store.location import Location

    try:
        found = find_logs(Location(pattern), stated)
    except WattrunError:
        raise
    except Exception as error:
        # Cloud Storage's clients share no base class for a refusal or for missing credentials.
        raise WattrunError(f"{pattern} cannot be listed. {describe(error)}") from None
    if not found:
        raise InputError(f"No power log was found at {pattern}. Give a file, a folder or a quoted glob.")
    here = f"{Path.cwd()}/"
    return [source.uri if Path(pattern).is_absolute() else source.uri.removeprefix(here) for source in found]


def _gauges(log: Log) -> Iterator[tuple[str, float | None]]:
    for name, figures in log["memory"].items():
        yield from ((f"{name}_memory_{key}", value) for key, value in figures.items())
    for name, figures in log["utilization"].items():
        yield from ((f"{name}_{key}", value) for key, value in figures.items())


def _rows(log: Log) -> Iterator[dict[str, object]]:
    for name, channel in log["channels"].items():
        about = {"path": log["path"], "format": log["format"], "channel": name}
        yield about | channel | dict(_gauges(log)) | {"warnings": " ".join(log["warnings"])}


def _show(log: Log, per: float | None) -> None:
    results.print(_printable(f"{log['path']} ({log['format']})"), style="bold", soft_wrap=True)
    results.print(_table(log["channels"], per))
    for name, use in log["memory"].items():
        mean, peak = (_figure(size and size / 2**20) for size in use.values())
        results.print(f" {'GPU' if name == 'gpu' else 'Process'} memory, MiB: mean {mean}, peak {peak}")
    if use := log["utilization"].get("busy"):
        mean, peak = map(_figure, use.values())
        results.print(f" GPU busy, % of the time: mean {mean}, peak {peak}")
    if any(channel["estimated"] for channel in log["channels"].values()):
        results.print(" * The log's tool may have estimated this.")
    results.print()


def _table(channels: dict[str, Any], per: float | None) -> Table:
    from rich.table import Table

    columns = {"joules": "Joules", "mean_watts": "Mean W", "peak_watts": "Peak W", "covered_seconds": "Covered s"}
    columns |= {"joules_per_item": "J per item"} if per else {}
    table = Table("Channel", box=None)
    for heading in columns.values():
        table.add_column(heading, justify="right", overflow="fold")
    for name, channel in channels.items():
        # Indented channels lie within the one above.
        is_part = (name.startswith("gpu") and name != "gpu") or (name == "cpu_cores" and "cpu_package" in channels)
        if not (name[3:].isdigit() and channel == channels.get("gpu")):
            label = "  " * is_part + name + "*" * channel["estimated"]
            table.add_row(label, *(_figure(channel[key]) for key in columns))
    return table


def _figure(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.1f}" if value >= 10 else f"{value:.3g}"


def _printable(text: str) -> str:
    """A log's cells and file name must not reach the terminal as control codes."""
    return "".join(char if char.isprintable() else "?" for char in text)
