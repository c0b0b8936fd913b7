"""Put code, models and data where workers can reach them, each under a name that its content decides."""

import hashlib
import io
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from wattrun.store.layout import Store
from wattrun.store.location import Location
from wattrun.store.records.shards import Shard

PACKAGE = Path(__file__).parent.parent
_NOT_FOR_WORKERS = {"airflow", "cli", "report", "quality", "steps"}


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()


def code_archive(*, with_pip: bool = False) -> bytes:
    """The worker's part of this package as a zip file. The same source always gives the same bytes."""
    files = {file.relative_to(PACKAGE.parent): file for file in PACKAGE.rglob("*")}
    files = {name: file for name, file in files.items() if name.parts[1] not in _NOT_FOR_WORKERS}
    if with_pip:  # A VM's image has none, and needs one to fetch uv.
        pip = Path(str(resources.files("pip")))
        files |= {file.relative_to(pip.parent): file for file in pip.rglob("*")}
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, file in sorted(files.items()):
            if file.is_file() and "__pycache__" not in name.parts:
                zipped.writestr(zipfile.ZipInfo(name.as_posix()), file.read_bytes())
    return archive.getvalue()


def stage_code(store: Store, *, with_pip: bool = False) -> str:
    archive = code_archive(with_pip=with_pip)
    code_hash = hashlib.sha256(archive).hexdigest()
    if not store.code(code_hash).exists():
        store.code(code_hash).write_bytes(archive, "application/zip")
    return code_hash


def stage_files(files: Mapping[str, Location], folder: Location) -> dict[str, Location]:
    """Copy into the folder whichever files it lacks, and return where they all now are."""

    def stage(name: str) -> Location:
        if not (folder / name).exists():
            (folder / name).copy_from(files[name])
        return folder / name

    with ThreadPoolExecutor(16) as pool:
        return dict(zip(files, pool.map(stage, files), strict=True))


def stage_shards(shards: list[Shard], store: Store) -> list[Shard]:
    """Copy local input files to the store, and point the shards at the copies."""
    sources = {part.source for shard in shards for part in shard.parts if store.root.at(part.source.uri).is_local}
    names = {s: f"{digest(*s.identity)[:32]}/{store.root.at(s.uri).name}" for s in sources}
    staged = stage_files({name: store.root.at(source.uri) for source, name in names.items()}, store.staged_data)
    moved = {source: source.model_copy(update={"uri": staged[name].uri}) for source, name in names.items()}

    def move(shard: Shard) -> Shard:
        parts = [part.model_copy(update={"source": moved.get(part.source, part.source)}) for part in shard.parts]
        return shard.model_copy(update={"parts": parts})

    return [move(shard) for shard in shards]


@contextmanager
def local_folder(files: Mapping[str, Location]) -> Iterator[Path]:
    """A folder on this machine that holds the files under their names: their own if it does, else a copy."""
    folders = {file.uri.removesuffix(f"/{name}") for name, file in files.items()}
    if len(folders) == 1 and Path(folder := folders.pop()).is_dir():
        yield Path(folder)
    else:
        with tempfile.TemporaryDirectory(prefix="wattrun-") as copy:
            stage_files(files, Location(copy))
            yield Path(copy)
