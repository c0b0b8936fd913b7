"""Which files are data, and in what format."""

from pathlib import PurePosixPath
from typing import Literal

from wattrun.data.columns import Content
from wattrun.errors import InputError
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location
from wattrun.store.matching import Source, match

Format = Literal["parquet", "csv", "jsonl", "npy", "image"]

_SUFFIXES: dict[Format, str] = {
    "parquet": ".parquet .parq .pq",
    "csv": ".csv .tsv .tab .txt",
    "jsonl": ".jsonl .ndjson .json",
    "npy": ".npy",
    "image": ".jpg .jpeg .jfif .png .webp .bmp .gif .tif .tiff .avif",
}
_FORMATS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_NOTES = {".md", ".rst", ".yaml", ".yml", ".xml", ".html", ".log", ".crc", ".ini", ".db", ".py", ".onnx"}
_MAYBE_NOTES = {".txt", ".json"}


def format_of(uri: str) -> Format | None:
    """Warehouses export Parquet without a suffix."""
    suffix = _suffix(uri.lower().removesuffix(".gz"))
    return _FORMATS.get(suffix) if suffix else "parquet"


def find_sources(data: DataSpec, content: Content, pattern: Location) -> list[Source]:
    """The data files that match. Notes beside them are passed over; a file that may hold rows never is."""
    found = [source for source in match(pattern) if not _is_note(source.name)]
    found = [source for source in found if _suffix(source.name) not in _MAYBE_NOTES] or found
    if content == "images" and any(format_of(source.name) == "image" for source in found):
        found = [source for source in found if format_of(source.name) not in ("csv", "jsonl")]
    for source in found:
        kind = format_of(source.name)
        if kind is None:
            raise InputError(
                f"{source.uri} is not Parquet, CSV, JSON Lines, .npy or a supported image. "
                "Convert it, or leave it out with a glob such as *.parquet in data.uri."
            )
        if kind == "image" and content != "images":
            raise InputError(f"{source.uri} is an image, and this model.task reads {content}. Check model.task.")
    return found


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _is_note(name: str) -> bool:
    return _suffix(name) in _NOTES or PurePosixPath(name).stem.upper() in ("README", "LICENSE")
