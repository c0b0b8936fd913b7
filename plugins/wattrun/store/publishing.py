"""Put a run's rows at `output.uri`, as plain Parquet with a marker.

While the marker is there, the folder's rows are those of one run, whole. It is away only for the swap, which starts
once every new file has arrived, and a retry finishes a swap that was cut short.
"""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from wattrun.errors import FatalError, InputError
from wattrun.store.location import Location
from wattrun.store.records.base import Record
from wattrun.store.staging import digest
from wattrun.store.turns import taking_turn

MARKER = "_SUCCESS"
_OURS = re.compile(r"_?wattrun-[0-9a-f]{12}-\d{6,}\.(parquet|next)")


class Marker(Record):
    written_by: Literal["wattrun"]
    summary_uri: str
    rows: int
    files: list[str]


def check_destination(folder: Location) -> None:
    """A reader would take another program's Parquet files for ours, and its marker is not ours to replace."""
    folder.check_reachable("output.uri")
    foreign = [name for name in folder.names() if name.lower().endswith(".parquet") and not _OURS.fullmatch(name)]
    try:
        (folder / MARKER).find(Marker)
    except FatalError:
        foreign.append(MARKER)
    if foreign:
        raise InputError(f"output.uri holds {foreign[0]}, which wattrun did not write. Choose a folder of its own.")


def publish(parts: Sequence[Location], rows: int, summary_uri: str, folder: Location) -> None:
    token = digest(summary_uri, *(part.uri for part in parts))[:12]
    names = [f"wattrun-{token}-{number:06d}" for number in range(len(parts))]
    marker = Marker(written_by="wattrun", summary_uri=summary_uri, rows=rows, files=[f"{n}.parquet" for n in names])
    waiting = [f"_{name}.next" for name in names]
    with taking_turn(folder, token) as check_turn, ThreadPoolExecutor(16) as pool:

        def each[T](change: Callable[[T], None], items: Sequence[T]) -> None:
            def checked(item: T) -> None:
                check_turn()
                change(item)

            list(pool.map(checked, items))

        check_destination(folder)
        folder.remove_drafts()
        there = {name for name in folder.names() if _OURS.fullmatch(name)}
        if there == set(marker.files) and (folder / MARKER).find(Marker) == marker:
            return
        lacking = [index for index, name in enumerate(marker.files) if name not in there]
        each(lambda index: (folder / waiting[index]).clone_from(parts[index]), lacking)
        each(Location.remove, [folder / MARKER])
        each(Location.remove, [folder / name for name in there.difference(marker.files, (waiting[i] for i in lacking))])
        each(lambda index: (folder / waiting[index]).move_to(folder / marker.files[index]), lacking)
        each((folder / MARKER).write, [marker])
