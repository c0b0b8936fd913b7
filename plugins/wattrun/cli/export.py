"""`wattrun export`: turn a model into ONNX ahead of a run."""

from pathlib import Path
from typing import Annotated

import typer

from wattrun.cli.console import messages, results
from wattrun.errors import InputError


def export(
    model: Annotated[str, typer.Argument(help="hf://OWNER/REPO, or a folder with safetensors.", show_default=False)],
    folder: Annotated[str | None, typer.Argument(help="A new folder for it.", show_default="the store")] = None,
    store: Annotated[str | None, typer.Option(help="The store that your experiments use.")] = None,
) -> None:
    """Export a Hugging Face model to ONNX, check it against PyTorch, and print its folder."""
    from wattrun.models.configs import parse_config
    from wattrun.models.export import RECEIPT, export_to, exported
    from wattrun.models.files import find_graph
    from wattrun.models.repos import open_repo
    from wattrun.spec.experiment import default_store
    from wattrun.store.layout import Store
    from wattrun.store.location import Location

    repo = open_repo(_absolute(model), Location)
    if folder:
        place = Location(_absolute(folder))
        if place.names():
            raise InputError(f"{folder} is not empty. Name a new folder.")
        place.check_reachable()
        export_to(repo, place)
    elif find_graph(repo):
        messages.print(f"{model} has an ONNX file, which runs use as it is. Name a folder to export it even so.")
        return
    else:
        root = Location(_absolute(store or default_store()))
        root.check_reachable()
        place = exported(repo, Store(root).exports)
    difference = parse_config((place / RECEIPT).read_bytes(), RECEIPT)["difference"]
    messages.print(f"Its outputs are within {difference:.1g} of PyTorch's, as a share of their largest value.")
    results.print(place.uri, soft_wrap=True)


def _absolute(uri: str) -> str:
    return uri.rstrip("/") if "://" in uri else str(Path(uri).expanduser().absolute())
