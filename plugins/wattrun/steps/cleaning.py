"""Free space in a store: old runs' working files and outputs, and cached files that no run still uses."""

import datetime as dt
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wattrun.steps.planning.shares import read_shards
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Location
from wattrun.store.records.plan import Plan
from wattrun.store.turns import taking_turn

QUEUED_SECONDS = 7 * 86_400
"""A run with no summary counts as active for this long past its own limits, since Airflow may be holding it back."""


@dataclass(frozen=True)
class Holding:
    """Something that is kept or removed whole."""

    kind: str
    place: Location
    size: int
    needed: bool


def clean(store: Store, older_than: dt.timedelta, *, dry_run: bool) -> list[Holding]:
    """Returns all that the store held. No run is planned meanwhile, so none can come to need what is going."""
    if dry_run:
        return [*_holdings(store, time.time() - older_than.total_seconds())]
    with taking_turn(store.turns, uuid.uuid4().hex) as check_turn:
        holdings = [*_holdings(store, time.time() - older_than.total_seconds())]
        for holding in holdings:
            if not holding.needed:
                check_turn()
                holding.place.remove_all()
    return holdings


def _holdings(store: Store, since: float) -> Iterator[Holding]:
    used: set[str] = set()
    for name in store.experiments():
        for run in (store.runs(name) / key for key in store.runs(name).names()):
            written = {file: _written(info) for file, info in run.files().items()}
            for folder in (RunFolder(run / number) for number in run.names()):
                plan = folder.plan.find(Plan)
                needed = plan is None or max(written.values()) > since or _is_active(folder, plan, written)
                used.update(_uses(folder, plan) if plan and needed else ())
                records = {folder.plan, folder.summary, folder.report}
                # Slots go first, since a run that lacks them starts afresh and so misses nothing else.
                for place in sorted(map(folder.root.__truediv__, folder.root.names()), key=folder.slots.__ne__):
                    kind = "Summaries" if place in records else "Outputs and logs"
                    yield Holding(kind, place, _size(place.files()), needed or place in records)
        yield Holding("Summaries", store.history(name), _size(store.history(name).files()), True)
    for kind, cache in store.caches.items():
        for place in (cache / name for name in cache.names() if cache / name not in store.caches.values()):
            files = place.files()
            is_recent = max(map(_written, files.values()), default=0) > since
            is_used = (
                place.uri in used
                or any(file.uri in used for file in files)
                or any(mark in place.name for mark in used if "/" not in mark)
            )
            yield Holding(kind, place, _size(files), is_recent or is_used)


def _is_active(folder: RunFolder, plan: Plan, written: dict[Location, float]) -> bool:
    """A resumed run has a summary too, from before its plan. Machines that are compared share the first's."""
    first = RunFolder(folder.root.parent / folder.root.name.partition(".")[0])
    compute = plan.experiment.compute
    longest = compute.capacity_wait + compute.max_run_time.total_seconds() + QUEUED_SECONDS
    is_summed_up = written.get(first.summary, 0) > written.get(folder.plan, float("inf"))
    return not is_summed_up and time.time() < max(written.values()) + longest


def _uses(folder: RunFolder, plan: Plan) -> Iterator[str]:
    """The addresses of the data that it reads, and the hashes in the names of its code, models and conversions."""
    yield from filter(None, [plan.code_hash, *(trial.model_hash for trial in plan.trials), plan.experiment.input_uri])
    yield from (one.graph for trial in plan.trials for one in trial.prepared.variants if one.graph)
    if folder.slots.names():
        yield from (part.source.uri for shard in read_shards(folder) + plan.sample for part in shard.parts)


def _written(info: dict[str, Any]) -> float:
    when = info["mtime"]
    return when.timestamp() if isinstance(when, dt.datetime) else float(when)


def _size(files: dict[Location, dict[str, Any]]) -> int:
    return sum(info["size"] for info in files.values())
