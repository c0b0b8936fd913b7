"""Turn a file, folder or glob into the files that it names."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wattrun.errors import InputError
from wattrun.store.location import Location
from wattrun.store.records.base import Value

COPY = "copy"
"""The version of a file that wattrun wrote under a name which no other content can have."""

_HIDDEN_FOLDERS = (".", "_temporary", "_delta_log", "__MACOSX")


class Source(Value):
    """One input file, as it was when it was found."""

    uri: str
    name: str
    """Its path below the folder that was searched. This stays the same when the file is staged elsewhere."""
    size: int
    version: str
    """Its generation in Cloud Storage, else the time of its last write."""
    stamp: str = ""
    """Tells apart local files of one size and time, such as archives give. Format 1 records lack it."""
    partition: tuple[tuple[str, str | None], ...] = ()
    """The columns that its folders or its table give to all its rows."""
    deleted: tuple[int, ...] = ()
    """The rows that its table has deleted."""

    @property
    def identity(self) -> tuple[object, ...]:
        """Differs whenever the content may."""
        return self.uri, self.size, self.version, self.stamp, self.partition, self.deleted

    def same_content(self, other: Source) -> bool:
        """Whether both are the same file, unchanged, even if one has been staged elsewhere."""

        def facts(source: Source) -> tuple[object, ...]:
            size = source.version == COPY or source.size
            stamp = self.stamp and other.stamp and source.stamp
            return source.name, source.uri.rpartition("/")[2], size, source.version, stamp, source.deleted

        return facts(self) == facts(other)


def base_folder(pattern: str) -> str:
    """The deepest folder that holds everything which the pattern can match, on any date."""
    folders = pattern.split("/")[:-1]
    wild = (depth for depth, folder in enumerate(folders) if glob.has_magic(folder) or "{date}" in folder)
    return "/".join(folders[: next(wild, None)])


def match(pattern: Location) -> list[Source]:
    """Every file that matches, in order of name, less hidden files and markers such as `_SUCCESS`."""
    fs, uri = pattern.fs, pattern.uri.rstrip("/")
    if fs.isfile(uri):
        return [describe(pattern.at(uri), pattern.name)]
    is_folder = fs.isdir(uri)
    if not (is_folder or glob.has_magic(uri)):
        return []
    base = uri if is_folder else base_folder(uri)
    try:
        found = _on_disk(uri, is_folder) if pattern.is_local else _in_bucket(fs, uri, is_folder)
        prefix = f"{base if pattern.is_local else fs._strip_protocol(base)}/"
        names = {path.removeprefix(prefix): info for path, info in found.items()}
        shown = [name for name in sorted(names) if not _is_hidden(name)]
        return [describe(pattern.at(f"{base}/{name}"), name, names[name]) for name in shown]
    except OSError as error:
        if not pattern.is_local:
            raise
        cause = "it is a link to nothing" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{error.filename} cannot be read: {cause}. Mend it, or leave it out with a glob.") from None


def describe(place: Location, name: str, info: dict[str, Any] | None = None) -> Source:
    """The file as it is now. `info` is fsspec's, if a listing has already given it."""
    if place.is_local:
        now = Path(place.uri).stat()
        return Source(uri=place.uri, name=name, size=now.st_size, version=str(now.st_mtime), stamp=str(now.st_ctime_ns))
    known = info or place.fs.info(place.uri)
    return Source(uri=place.uri, name=name, size=known["size"], version=str(known.get("generation") or known["mtime"]))


def _in_bucket(fs: Any, uri: str, is_folder: bool) -> dict[str, Any]:
    found = fs.find(uri, detail=True) if is_folder else fs.glob(uri, detail=True)
    for folder in [path for path, info in found.items() if info["type"] == "directory" and "**" not in uri]:
        found |= fs.find(folder, detail=True)
    return {path: info for path, info in found.items() if info["type"] == "file"}


def _on_disk(uri: str, is_folder: bool) -> dict[str, Any]:
    """fsspec passes over links, and the standard library's `**` follows them in circles."""
    if is_folder:
        return dict.fromkeys(_walk(uri))
    before, deep, _ = uri.partition("**")
    tops = glob.glob(before.rpartition("/")[0] if deep else uri)  # noqa: PTH207
    fits = re.compile(glob.translate(uri, recursive=True) if deep else "")
    return dict.fromkeys(path for top in tops for path in _walk(top) if fits.match(path))


def _walk(path: str, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    if not Path(path).is_dir():
        yield path
    elif (real := Path(path).resolve()) not in above:
        for entry in list(os.scandir(path)):
            if not entry.is_symlink() and entry.is_file():
                yield entry.path
            elif not entry.name.startswith(_HIDDEN_FOLDERS):
                yield from _walk(entry.path, above | {real})


def _is_hidden(name: str) -> bool:
    *folders, file = name.split("/")
    is_marker = not file or file.startswith((".", "~$")) or (file.startswith("_") and "." not in file)
    return is_marker or any(folder.startswith(_HIDDEN_FOLDERS) for folder in folders)
