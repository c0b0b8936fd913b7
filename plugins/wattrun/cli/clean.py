"""`wattrun clean`: show what a store holds, and free what is old."""

from typing import Annotated

import typer
from rich.filesize import decimal
from rich.table import Column, Table

from wattrun.cli.console import results
from wattrun.errors import InputError


def clean(
    store: Annotated[str | None, typer.Option(help="A folder or gs:// address. Absent: the default store.")] = None,
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Keep what was used more recently.")] = "30d",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would go, and remove nothing.")] = False,
) -> None:
    """Remove old outputs and unused cached files. Summaries, published outputs and active runs stay."""
    from wattrun.report.history import open_store
    from wattrun.spec.values import parse_duration
    from wattrun.steps import cleaning

    try:
        age = parse_duration(older_than, longest_days=36_500)
    except ValueError as error:
        raise InputError(f"--older-than cannot be {older_than!r}: {error}.") from None
    opened = open_store(store)
    holdings = cleaning.clean(opened, age, dry_run=dry_run) if opened.root.exists() else []
    headings = "Held", "Would free" if dry_run else "Freed"
    table = Table("", *(Column(heading, justify="right") for heading in headings), box=None, pad_edge=False)
    for kind in [*dict.fromkeys(holding.kind for holding in holdings), "In all"]:
        some = [holding for holding in holdings if kind in (holding.kind, "In all")]
        table.add_row(
            kind, decimal(sum(one.size for one in some)), decimal(sum(one.size for one in some if not one.needed))
        )
    results.print(opened.root.uri, style="bold", soft_wrap=True)
    results.print(table)
