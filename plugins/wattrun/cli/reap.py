"""`wattrun reap`: delete what runs have left behind."""

from typing import Annotated

import typer

from wattrun.cli.console import messages, results
from wattrun.errors import count


def reap(
    project: Annotated[str, typer.Option(help="The Google Cloud project to look in.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them, and delete nothing.")] = False,
) -> None:
    """Delete wattrun's groups and templates that are past their deadline, in every zone."""
    from wattrun.compute import reaper
    from wattrun.compute.gce.backend import GceBackend
    from wattrun.spec.sections.compute import ComputeSpec
    from wattrun.spec.validation import validate

    backend = GceBackend(validate(ComputeSpec, {"project": project}, section=("compute",)), None)
    groups = reaper.overdue(backend)
    for group in groups:
        results.print(reaper.describe_overdue(group), soft_wrap=True)
    if not groups:
        messages.print(f"Nothing of wattrun's is overdue in {project}.")
    elif dry_run:
        messages.print(f"Would delete {count(len(groups), 'group')}.")
    else:
        reaper.reap(backend, groups)
        messages.print(f"Deleted {count(len(groups), 'group')}.")
