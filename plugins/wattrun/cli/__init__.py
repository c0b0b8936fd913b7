"""The `wattrun` command. Each subcommand imports what it needs when it runs, so that start-up stays quick."""

import gc
import sys

import typer

from wattrun.cli.check import check
from wattrun.cli.clean import clean
from wattrun.cli.console import messages
from wattrun.cli.energy import energy
from wattrun.cli.estimate import estimate
from wattrun.cli.export import export
from wattrun.cli.history import history
from wattrun.cli.reap import reap
from wattrun.cli.run import run
from wattrun.errors import InputError, WattrunError

app = typer.Typer(
    help="ONNX inference experiments, with their energy, cost and carbon.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run)
app.command()(check)
app.command()(estimate)
app.command()(export)
app.command()(energy)
app.command()(reap)
app.command()(history)
app.command()(clean)


def main() -> None:
    try:
        app()
    except WattrunError as error:
        messages.print(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # Or Python spends half a second on collecting the libraries' objects as it exits.
