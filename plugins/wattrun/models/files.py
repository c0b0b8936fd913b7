"""Find every file that a model needs, and name the set by its content."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from wattrun.errors import InputError, WattrunError
from wattrun.models.configs import parse_config
from wattrun.models.export import exported
from wattrun.models.graph import GRAPH, external_data
from wattrun.models.hub import REPO_NAME, HubRepo
from wattrun.models.repos import At, Folder, Repo, content_hash, open_repo
from wattrun.models.texts import POOLING, SENTENCE_FILES
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location

PROCESSOR = "processor.py"
LABELS = "labels.txt"


@dataclass(frozen=True)
class ModelFiles:
    hash: str
    files: dict[str, Location]
    """Where each file is now, by its name inside the model's folder. The graph is always `model.onnx`."""
    revision: str | None = None
    source: str | None = None
    """The `OWNER/REPO@COMMIT` that supplied the configs which the model lacks."""


def fetch_model(spec: ModelSpec, companions: Sequence[str], at: At, *exports: Location) -> ModelFiles:
    """`companions` names the files to take along, if the model has them. A new export goes to the first `exports`."""
    repo = published = open_repo(spec.uri, at)
    if not find_graph(repo) and exports:
        repo = Folder(exported(published, *exports).uri, at)
    if not (found := find_graph(repo)):
        raise InputError(f"There is no model at {spec.uri}. Set model.uri to an ONNX file.")
    path, graph = found

    content = graph.read_bytes()
    files = {}
    for name in external_data(content, spec.uri):
        if not (weights := repo.find(path.parent / name)):
            raise InputError(f"{spec.uri} keeps its weights in {name}, which is missing. Put it beside the model.")
        files[name] = weights
    # Exports often sit in an onnx/ folder, below their tokenizer and configs.
    folders = [path.parent.parent, path.parent] if path.parent.name == "onnx" else [path.parent]
    for name in companions:
        if companion := next(filter(None, (repo.find(folder / name) for folder in folders)), None):
            files[name] = companion
    borrowed, source = _from_source(spec, files, published) if POOLING in companions else ({}, None)
    files |= borrowed
    for name, setting, uri in ((PROCESSOR, "processor", spec.processor), (LABELS, "labels", spec.labels)):
        if isinstance(uri, str):
            files[name] = at(uri)
            if not files[name].fs.isfile(uri):
                raise InputError(f"model.{setting}: there is no file at {uri}.")
    return ModelFiles(content_hash(files, content), {GRAPH: graph, **files}, published.commit, source)


def find_graph(repo: Repo) -> tuple[PurePosixPath, Location] | None:
    path = repo.path
    places = [path] if path.suffix.lower() == ".onnx" else [path / "onnx" / GRAPH, path / GRAPH, path]
    return next(((place, found) for place in places if place.name and (found := repo.find(place))), None)


def _from_source(spec: ModelSpec, files: dict[str, Location], own: Repo) -> tuple[dict[str, Location], str | None]:
    """The sentence-transformers files that an export left out, from the repository that it was made of."""
    if "config.json" not in files or {"modules.json", "sentence_bert_config.json", POOLING} <= files.keys():
        return {}, None
    name = str(parse_config(files["config.json"].read_bytes(), "config.json").get("_name_or_path"))
    if name == own.name or not re.fullmatch(REPO_NAME, name):
        return {}, None
    try:
        source = HubRepo(f"hf://{name}")
    except WattrunError as error:
        if isinstance(error, InputError) or spec.max_length:
            return {}, None
        raise WattrunError(
            f"{spec.uri} leaves its length and pooling to the model that it was made of. {error}. "
            "Try again, or set model.max_length and model.pooling."
        ) from None
    lacking = [name for name in (*SENTENCE_FILES, POOLING) if name not in files]
    found = {name: place for name in lacking if (place := source.find(PurePosixPath(name)))}
    return found, f"{source.name}@{source.commit}" if found else None
