"""Turn a file, folder or glob into the files that it names."""

import glob
from typing import Any

from wattrun.store.location import Location
from wattrun.store.records.base import Value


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

    @property
    def identity(self) -> tuple[str, int, str, str]:
        """Differs whenever the content may."""
        return self.uri, self.size, self.version, self.stamp

    def same_content(self, other: Source) -> bool:
        """Whether both are the same file, unchanged, even if one has been staged elsewhere."""
        if self.stamp and other.stamp and self.stamp != other.stamp:
            return False
        return all(
            mine == theirs
            for mine, theirs in (
                (self.name, other.name),
                (self.uri.rpartition("/")[2], other.uri.rpartition("/")[2]),
                (self.size, other.size),
                (self.version, other.version),
            )
        )


def base_folder(pattern: str) -> str:
    """The deepest folder that holds everything which the pattern can match, on any date."""
    folders = pattern.split("/")[:-1]
    wild = (depth for depth, folder in enumerate(folders) if glob.has_magic(folder) or "{date}" in folder)
    return "/".join(folders[: next(wild, None)])


def match(pattern: Location) -> list[Source]:
    """Every file that matches, in order of name, less hidden files and markers such as `_SUCCESS`."""
    fs, uri = pattern.fs, pattern.uri.rstrip("/")
    if fs.isfile(uri):
        return [_source(uri, pattern.name, fs.info(uri))]
    if fs.isdir(uri):
        base, found = uri, fs.find(uri, detail=True)
    else:
        base, found = base_folder(uri), fs.glob(uri, detail=True) if glob.has_magic(uri) else {}
        for folder in [path for path, info in found.items() if info["type"] == "directory" and "**" not in uri]:
            found |= fs.find(folder, detail=True)
    prefix = f"{fs._strip_protocol(base)}/"
    names = {path.removeprefix(prefix): info for path, info in found.items() if info["type"] == "file"}
    return [_source(f"{base}/{name}", name, names[name]) for name in sorted(names) if not _is_hidden(name)]


def version_of(info: dict[str, Any]) -> str:
    """From fsspec's details of a file: its generation in Cloud Storage, else its time."""
    return str(info.get("generation") or info["mtime"])


def _is_hidden(name: str) -> bool:
    *folders, file = name.split("/")
    is_marker = not file or file.startswith((".", "~$")) or (file.startswith("_") and "." not in file)
    return is_marker or any(folder.startswith((".", "_temporary", "_delta_log", "__MACOSX")) for folder in folders)


def _source(uri: str, name: str, info: dict[str, Any]) -> Source:
    return Source(uri=uri, name=name, size=info["size"], version=version_of(info))
