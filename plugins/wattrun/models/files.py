"""Find every file that a model needs, and name the set by its content."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from wattrun.errors import InputError
from wattrun.models.hub import HubRepo
from wattrun.spec.sections.model import ModelSpec
from wattrun.store.location import Location

GRAPH = "model.onnx"
PROCESSOR = "processor.py"

_EXTERNAL_DATA_KEY = b"\n\x08location\x12"

Finder = Callable[[PurePosixPath], Location | None]


@dataclass(frozen=True)
class ModelFiles:
    hash: str
    files: dict[str, Location]
    """Where each file is now, by its name inside the model's folder. The graph is always `model.onnx`."""


def fetch_model(spec: ModelSpec, companions: Sequence[str], at: Callable[[str], Location]) -> ModelFiles:
    """`companions` names the files to take along, if the model has them."""
    path, find = _finder(spec.uri, at)
    guesses = [path] if path.suffix.lower() == ".onnx" else [path / "onnx" / GRAPH, path / GRAPH, path]
    path, graph = next(((guess, found) for guess in guesses if guess.name and (found := find(guess))), (path, None))
    if graph is None:
        raise InputError(f"There is no model at {spec.uri}. Set model.uri to an ONNX file.")

    content = graph.read_bytes()
    files = {}
    for name in _external_data(content, spec.uri):
        if not (found := find(path.parent / name)):
            raise InputError(f"{spec.uri} keeps its weights in {name}, which is missing. Put it beside the model.")
        files[name] = found
    # Exports often sit in an onnx/ folder, below their tokenizer and configs.
    folders = [path.parent.parent, path.parent] if path.parent.name == "onnx" else [path.parent]
    for name in companions:
        if found := next(filter(None, (find(folder / name) for folder in folders)), None):
            files[name] = found
    if spec.processor:
        files[PROCESSOR] = at(spec.processor)
        if not files[PROCESSOR].fs.isfile(spec.processor):
            raise InputError(f"model.processor: there is no file at {spec.processor}.")

    digest = hashlib.sha256(content)
    for name in sorted(files):
        with files[name].open() as stream:
            digest.update(name.encode() + hashlib.file_digest(stream, "sha256").digest())  # type: ignore[call-overload]
    return ModelFiles(digest.hexdigest(), {GRAPH: graph, **files})


def _finder(uri: str, at: Callable[[str], Location]) -> tuple[PurePosixPath, Finder]:
    if uri.startswith("hf://"):
        repo = HubRepo(uri)
        return repo.path, repo.find
    scheme = "gs://" if uri.startswith("gs://") else ""

    def find(path: PurePosixPath) -> Location | None:
        place = at(f"{scheme}{path}")
        return place if place.fs.isfile(place.uri) else None

    return PurePosixPath(uri.removeprefix(scheme)), find


def _external_data(content: bytes, uri: str) -> list[str]:
    if _EXTERNAL_DATA_KEY not in content:
        return []
    import onnx
    from google.protobuf.message import DecodeError
    from onnx.external_data_helper import _get_all_tensors

    try:
        tensors: Any = _get_all_tensors(onnx.load_model_from_string(content))
    except DecodeError:
        raise InputError(f"{uri} is not a valid ONNX file. Export or download it again.") from None
    names = sorted({entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"})
    for name in map(PurePosixPath, names):
        if name.is_absolute() or ".." in name.parts:
            raise InputError(f"{uri} keeps weights outside its own folder, in {name}. Export it with them beside it.")
    return names
