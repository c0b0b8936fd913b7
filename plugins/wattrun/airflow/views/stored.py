"""Fetch the report that a run kept, without trusting XCom to say which file that is."""

import logging

from wattrun.airflow.hooks import ConnectionCredentials
from wattrun.spec.sections.compute import ComputeSpec
from wattrun.store.layout import RunFolder
from wattrun.store.location import Location
from wattrun.store.records.summary import Summary

log = logging.getLogger(__name__)


def stored_report(summary: Summary) -> str | None:
    """The `report.html` beside a `summary.json` that equals this summary, which only its own run has written."""
    if not summary.summary_uri:
        return None
    try:
        credentials = ConnectionCredentials.of(ComputeSpec.model_validate(summary.settings["compute"]))
        folder = RunFolder(Location(summary.summary_uri, credentials).parent)
        return folder.report.read_bytes().decode() if folder.summary.find(Summary) == summary else None
    except Exception:  # Google's clients raise many kinds, and the page can be drawn without the store.
        log.exception("The report beside %r cannot be read", summary.summary_uri)
        return None
