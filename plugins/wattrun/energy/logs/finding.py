"""Find the logs that a file, folder or glob names."""

import re
from pathlib import Path

from wattrun.energy.logs.formats.aipowermeter import is_aipowermeter
from wattrun.energy.logs.formats.codecarbon import is_codecarbon
from wattrun.energy.logs.stated import NOTHING_STATED, Stated
from wattrun.energy.logs.tables.grid import grid_of
from wattrun.energy.logs.tables.headings import bare, may_be_power
from wattrun.energy.logs.tables.splitting import tables
from wattrun.energy.logs.text import Notes, blocks
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import Source, match

MAX_LOGS = 10_000
_LOG_NAME = re.compile(
    r"(power|emissions|smi|dmon)[^/]*\.(jsonl?|[ct]sv|log|txt)(\.gz)?$|\.dmon(\.gz)?$", re.IGNORECASE
)


def find_logs(pattern: Location, stated: Stated = NOTHING_STATED) -> list[Source]:
    """A file or glob is taken at its word. Of a folder, only the files that look like power logs are taken."""
    if pattern.is_local:
        pattern = pattern.at(str(Path(pattern.uri).expanduser().absolute()))
    sources = match(pattern)
    if len(sources) > MAX_LOGS:
        raise InputError(
            f"{pattern.uri} matches {len(sources):,} files, and the limit is {MAX_LOGS:,}. "
            "Narrow the pattern, as with **/power_metrics.json or {date}."
        )
    if not pattern.fs.isdir(pattern.uri):
        return sources
    # A damaged log is known by its name, so that it is reported and not passed over.
    return [
        source
        for source in sources
        if _LOG_NAME.search(source.name) or _starts_like_a_log(pattern.at(source.uri), stated)
    ]


def _starts_like_a_log(place: Location, stated: Stated) -> bool:
    try:
        with place.open() as stream:
            first = next(blocks(stream, Notes()))
        if is_aipowermeter(first.text):
            return True
        table = next(tables(iter([first]), stated))
        grid, wanted = grid_of(table), {bare(column.partition(":")[0]) for column in stated.power.values()}
        power = [at for at, name in enumerate(grid.header) if may_be_power(name) or wanted & {bare(name), str(at + 1)}]
        return is_codecarbon(table) or any(map(grid.values, power + grid.having("gpu")))
    except InputError, StopIteration:
        return False
    except OSError:
        return True
