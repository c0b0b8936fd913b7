"""Find the logs that a file, folder or glob names."""

import re
from pathlib import Path

from wattrun.energy.logs.aipowermeter import is_aipowermeter
from wattrun.energy.logs.codecarbon import is_codecarbon
from wattrun.energy.logs.layout import lay_out
from wattrun.energy.logs.tables import separator_of, tables
from wattrun.energy.logs.text import Notes, blocks
from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.matching import Source, match

MAX_LOGS = 10_000
_LOG_NAME = re.compile(
    r"(power|emissions|smi|dmon)[^/]*\.(jsonl?|[ct]sv|log|txt)(\.gz)?$|\.dmon(\.gz)?$", re.IGNORECASE
)


def find_logs(pattern: Location) -> list[Source]:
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
    return [source for source in sources if _LOG_NAME.search(source.name) or _starts_like_a_log(pattern.at(source.uri))]


def _starts_like_a_log(place: Location) -> bool:
    try:
        with place.open() as stream:
            first = next(blocks(stream, Notes()))
        if is_aipowermeter(first.text):
            return True
        table = next(tables([first], separator_of(first.text)))
        return is_codecarbon(table) or bool(lay_out(table, Notes()))
    except InputError, StopIteration:
        return False
    except OSError:
        return True
