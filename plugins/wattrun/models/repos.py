"""The places where a model is published."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath

from wattrun.models.hub import HubRepo
from wattrun.store.location import Location

At = Callable[[str], Location]


class Folder:
    """On this machine, or in Cloud Storage."""

    name = commit = None

    def __init__(self, uri: str, at: At) -> None:
        self.uri, self._at, self._scheme = uri, at, "gs://" if uri.startswith("gs://") else ""
        self.path = PurePosixPath(uri.removeprefix(self._scheme))

    def find(self, path: PurePosixPath) -> Location | None:
        place = self._at(f"{self._scheme}{path}")
        return place if place.fs.isfile(place.uri) else None


Repo = Folder | HubRepo


def open_repo(uri: str, at: At) -> Repo:
    return HubRepo(uri) if uri.startswith("hf://") else Folder(uri, at)


def content_hash(files: Mapping[str, Location], start: bytes = b"") -> str:
    digest = hashlib.sha256(start)
    for name in sorted(files):
        with files[name].open() as stream:
            digest.update(name.encode() + hashlib.file_digest(stream, "sha256").digest())  # type: ignore[call-overload]
    return digest.hexdigest()
