"""Names that are safe in paths and as cloud resources, whatever the user's text."""

import datetime as dt
import re
import secrets
from collections.abc import Iterable

from wattrun.store.staging import digest


def new_run_id() -> str:
    return f"cli__{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%S}_{secrets.token_hex(2)}"


def run_key(run_id: str, scope: str) -> str:
    """A run's folder name. `scope` tells apart runs that share an id, as those of two DAGs do."""
    return f"{_slug(run_id, 60)}-{digest(scope, run_id)[:8]}"


def trial_keys(names: Iterable[str]) -> list[str]:
    """The trials' folder names: their own, numbered only where two would be the same."""
    slugs = [_slug(name, 48) for name in names]
    return [slug if slugs.count(slug) == 1 else f"{slug}_{number}" for number, slug in enumerate(slugs, 1)]


def owner_name(label: str, *identity: str) -> str:
    """The prefix of every group that one run creates."""
    return f"wattrun-{_slug(label, 20)}-{digest(label, *identity)[:10]}"


def _slug(text: str, length: int) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:length].strip("-") or "run"
