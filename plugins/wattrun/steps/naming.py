"""Names that are safe in paths and as cloud resources, whatever the user's text."""

import datetime as dt
import re
import secrets

from wattrun.store.staging import digest


def new_run_id() -> str:
    return f"cli__{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%S}_{secrets.token_hex(2)}"


def run_key(run_id: str, scope: str) -> str:
    """A run's folder name. `scope` tells apart runs that share an id, as those of two DAGs do."""
    return f"{_slug(run_id, 60)}-{digest(scope, run_id)[:8]}"


def owner_name(label: str, *identity: str) -> str:
    """The prefix of every group that one run creates."""
    return f"wattrun-{_slug(label, 20)}-{digest(label, *identity)[:10]}"


def _slug(text: str, length: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "run"
