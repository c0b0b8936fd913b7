"""Read from the runs' stores, without trusting XCom to say which files those are."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from wattrun.airflow.hooks import ConnectionCredentials
from wattrun.spec.experiment import default_store
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.store.layout import RunFolder, Store
from wattrun.store.location import Location
from wattrun.store.records.summary import Summary

log = logging.getLogger(__name__)

_ACCESS = ("gcp_conn_id", "impersonation_chain")


def stored_report(summary: Summary) -> str | None:
    try:
        return _own_folder(summary).report.read_bytes().decode()
    except Exception as error:  # Google's clients raise many kinds, and the page can be drawn without the store.
        log.warning("The report beside %r cannot be read: %r", summary.summary_uri, error)
        return None


def other_summaries(known: Sequence[Summary]) -> tuple[list[list[Summary]], list[str]]:
    """What else the stores of these summaries and the default store hold, by experiment; and the unreadable stores."""
    by_store: dict[str, list[Summary]] = {default_store().rstrip("/"): []}
    for summary in known:
        if summary.summary_uri:
            by_store.setdefault(RunFolder(Location(summary.summary_uri).parent).store.root.uri, []).append(summary)
    found, unreadable = [], []
    for uri, summaries in by_store.items():
        try:
            found += _others(_open(uri, summaries), summaries)
        except Exception as error:
            log.warning("The store %r cannot be read: %r", uri, error)
            unreadable.append(uri)
    return found, unreadable


def _open(uri: str, summaries: list[Summary]) -> Store:
    for summary in sorted(summaries, key=lambda summary: summary.finished, reverse=True):
        with suppress(FileNotFoundError):
            return _own_folder(summary).store
    if uri != default_store().rstrip("/"):
        raise FileNotFoundError("It holds none of the summaries that name it.")
    return Store(Location(uri, ConnectionCredentials.of(ComputeSpec())))


def _others(store: Store, known: list[Summary]) -> list[list[Summary]]:
    # EXPERIMENT/runs/KEY/N/summary.json has its copy in EXPERIMENT/history/KEY.N.json.
    copies = {(one.experiment, ".".join([*str(one.summary_uri).split("/")[-3:-1], "json"])) for one in known}
    found = []
    with ThreadPoolExecutor(16) as pool:
        for experiment in store.experiments():
            history = store.history(experiment)
            places = [history / name for name in history.names() if (experiment, name) not in copies]
            found.append(list(pool.map(lambda place: place.read(Summary), places)))
    return found


def _own_folder(summary: Summary) -> RunFolder:
    """The folder whose `summary.json` equals this summary, which only its own run has written."""
    access = {name: value for name, value in summary.settings["compute"].items() if name in _ACCESS}
    folder = RunFolder(Location(summary.summary_uri or "", ConnectionCredentials.of(ComputeSpec(**access))).parent)
    if not summary.summary_uri or folder.summary.read(Summary) != summary:
        raise FileNotFoundError(summary.summary_uri)
    return folder
