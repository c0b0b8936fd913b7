"""A file or folder, on this machine or in Cloud Storage."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

from pydantic import ValidationError

from wattrun.errors import FatalError, InputError
from wattrun.store.records.base import Record

Credentials = Callable[[], Any]
"""Looks up Google credentials when they are first needed. Equal callables share clients."""

UNFINISHED = ".unfinished"


@lru_cache(maxsize=32)
def _cloud_storage(credentials: Credentials | None, endpoint: str | None) -> Any:
    try:
        from gcsfs.core import GCSFileSystem
    except ModuleNotFoundError:
        raise InputError("gs:// needs wattrun's gce extra, which is not installed.") from None
    if endpoint and not endpoint.startswith("https://"):
        token = "anon"
    else:
        token = credentials() if credentials else "google_default"
    # Cached listings never expire, which would hide new objects from a poll.
    return GCSFileSystem(token=token, use_listings_cache=False, skip_instance_cache=True)


@dataclass(frozen=True)
class Location:
    uri: str
    credentials: Credentials | None = None
    """None means application default credentials."""

    def __truediv__(self, name: str) -> Self:
        return self.at(f"{self.uri.rstrip('/')}/{name}")

    def at(self, uri: str) -> Self:
        """Another place, reached with the same credentials."""
        return replace(self, uri=uri)

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith("gs://")

    @property
    def name(self) -> str:
        return self.uri.rstrip("/").rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return self.at(self.uri.rstrip("/").rpartition("/")[0])

    @property
    def fs(self) -> Any:
        """The fsspec file system, which takes `uri` as its path."""
        from fsspec.implementations.local import LocalFileSystem

        if self.is_local:
            return LocalFileSystem()
        return _cloud_storage(self.credentials, os.environ.get("STORAGE_EMULATOR_HOST"))

    def exists(self) -> bool:
        return bool(self.fs.exists(self.uri))

    def check_reachable(self, setting: str = "store") -> None:
        """Raise unless this is a folder that could be written, or lies in a bucket that can be listed."""
        if self.is_local:
            nearest = next(path for path in (Path(self.uri), *Path(self.uri).parents) if path.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise InputError(f"{self.uri} cannot hold results: {nearest} is not a writable folder.")
        else:
            bucket = self.uri.split("/")[2]
            try:
                # Asking about the bucket itself would need a permission that the object roles lack.
                self.fs.call("GET", "b/{}/o", bucket, maxResults=1)
            except FileNotFoundError:
                raise InputError(f"There is no bucket named {bucket}. Create it, or change {setting}.") from None

    def names(self) -> list[str]:
        """The names of the finished files and the folders directly inside, sorted."""
        try:
            names = (self.at(path).name for path in self.fs.ls(self.uri, detail=False))
        except FileNotFoundError:
            return []
        return sorted(name for name in names if not name.endswith(UNFINISHED))

    def open(self) -> BinaryIO:
        return cast(BinaryIO, Path(self.uri).open("rb") if self.is_local else self.fs.open(self.uri, "rb"))

    def read_bytes(self) -> bytes:
        return cast(bytes, self.fs.cat_file(self.uri))

    def read[R: Record](self, kind: type[R]) -> R:
        return self._parse(kind, self.read_bytes())

    def find[R: Record](self, kind: type[R]) -> R | None:
        """Read the record here, if there is one."""
        try:
            return self.read(kind)
        except FileNotFoundError:
            return None

    def read_all[R: Record](self, kind: type[R]) -> list[R]:
        """Read every record in this folder, in order of name. Cloud Storage is read concurrently."""
        places = [self / name for name in self.names()]
        if self.is_local or not places:
            return [place.read(kind) for place in places]
        contents = self.fs.cat_ranges([place.uri for place in places], None, None, on_error="raise")
        return [place._parse(kind, content) for place, content in zip(places, contents, strict=True)]

    def write(self, record: Record) -> None:
        self.write_bytes(record.model_dump_json().encode())

    def write_bytes(self, content: bytes, content_type: str = "application/json") -> None:
        """Replace the object in one step: readers see the old content or the new."""
        if self.is_local:
            with self._draft() as draft:
                draft.write_bytes(content)
                draft.replace(self.uri)
        else:
            self.fs.pipe_file(self.uri, content, content_type=content_type)

    def write_once[R: Record](self, record: R) -> R:
        """Write the record unless one is there already, and return whichever stands."""
        content = record.model_dump_json().encode()
        with suppress(FileExistsError):
            if self.is_local:
                with self._draft() as draft:
                    draft.write_bytes(content)
                    os.link(draft, self.uri)
                return record
            if not self.exists():
                self.fs.pipe_file(self.uri, content, mode="create")
                return record
        return self.read(type(record))

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """Stream a large object, which appears only if the block ends without an error."""
        with self._draft() as draft:
            with draft.open("wb") as stream:
                yield stream
            if self.is_local:
                with draft.open("rb") as written:
                    os.fsync(written.fileno())
                draft.replace(self.uri)
            else:
                self.fs.put_file(str(draft), self.uri)

    def copy_from(self, source: Location) -> None:
        with source.open() as reader, self.writing() as writer:
            shutil.copyfileobj(reader, writer, 8 << 20)

    def clone_from(self, source: Location) -> None:
        """As `copy_from`, but within Cloud Storage the bytes never pass through this machine."""
        if self.is_local or source.is_local:
            self.copy_from(source)
        else:
            self.fs.cp_file(source.uri, self.uri)

    def move_to(self, target: Location) -> None:
        if self.is_local:
            Path(self.uri).replace(target.uri)
        else:
            target.clone_from(self)
            self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.uri)

    def remove_all(self) -> None:
        """This file, or this folder and all that is in it."""
        if self.is_local and Path(self.uri).is_dir():
            shutil.rmtree(self.uri)
            return
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(Location.remove, self.files()))

    def files(self) -> dict[Location, dict[str, Any]]:
        """This file, or every file below this folder, with fsspec's details."""
        scheme = "" if self.is_local else "gs://"
        return {self.at(scheme + path): info for path, info in self.fs.find(self.uri, detail=True).items()}

    def remove_drafts(self) -> None:
        """Clear this folder of what killed writers left half-written."""
        for draft in Path(self.uri).glob(f".*{UNFINISHED}") if self.is_local else ():
            draft.unlink(missing_ok=True)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        # Parquet readers pass over names that start with a dot, so a killed writer's draft is never read as rows.
        folder = Path(self.parent.uri if self.is_local else tempfile.gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".{uuid.uuid4().hex}{UNFINISHED}"
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def _parse[R: Record](self, kind: type[R], content: bytes) -> R:
        try:
            return kind.model_validate_json(content)
        except ValidationError as error:
            raise FatalError(f"{self.uri} cannot be read: {error.errors()[0]['msg']}") from None
