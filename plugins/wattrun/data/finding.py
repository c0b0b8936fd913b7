"""Which files are data, and in what format."""

from pathlib import Path, PurePosixPath
from typing import Literal

from wattrun.data.columns import Content
from wattrun.data.table_folders import in_their_tables
from wattrun.errors import InputError
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location
from wattrun.store.matching import Source, match

Format = Literal["parquet", "csv", "jsonl", "npy", "image"]

LEAVE_OUT = "leave it out with a glob such as *.parquet in data.uri"

_SUFFIXES: dict[Format, str] = {
    "parquet": ".parquet .parq .pq",
    "csv": ".csv .tsv .tab .txt",
    "jsonl": ".jsonl .ndjson .json",
    "npy": ".npy",
    "image": ".jpg .jpeg .jfif .png .webp .bmp .gif .tif .tiff .avif",
}
_FORMATS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_NEVER_ROWS = {".md", ".rst", ".yaml", ".yml", ".toml", ".crc", ".ini", ".py", ".onnx"}
_NEVER_IMAGES = {".xml", ".html", ".log", ".db", *_SUFFIXES["csv"].split(), *_SUFFIXES["jsonl"].split()}


def suffix_of(uri: str) -> str:
    return PurePosixPath(uri.lower().removesuffix(".gz")).suffix


def format_of(uri: str) -> Format | None:
    """Warehouses export Parquet without a suffix."""
    return _FORMATS.get(suffix) if (suffix := suffix_of(uri)) else "parquet"


def find_sources(data: DataSpec, content: Content, pattern: Location) -> list[Source]:
    """The data files that match. Notes beside them are passed over; a file that may hold rows never is."""
    found = match(pattern)
    if [source.uri for source in found] != [pattern.uri]:
        found = _without_notes(in_their_tables(found, pattern), content)
    for source in found:
        kind = format_of(source.name)
        if kind is None:
            raise InputError(
                f"{source.uri} is not Parquet, CSV, JSON Lines, .npy or a supported image. Convert it, or {LEAVE_OUT}."
            )
        if kind == "image" and content != "images":
            raise InputError(f"{source.uri} is an image, and this model.task reads {content}. Check model.task.")
    if pattern.is_local:
        _refuse_doubles([source for source in found if format_of(source.name) != "image"])
    return found


def _without_notes(found: list[Source], content: Content) -> list[Source]:
    has_images = content == "images" and any(format_of(source.name) == "image" for source in found)
    never = _NEVER_ROWS | _NEVER_IMAGES if has_images else _NEVER_ROWS
    found = [source for source in found if suffix_of(source.name) not in never]
    data = [source for source in found if not _has_a_notes_name(source)]
    if any(suffix_of(source.name) == ".txt" for source in data):
        for source in (source for source in found if _has_a_notes_name(source) and suffix_of(source.name) == ".txt"):
            raise InputError(f"{source.uri} could be a note, or data like the files beside it. Rename or move it.")
    return data


def _has_a_notes_name(source: Source) -> bool:
    name = PurePosixPath(source.name.lower()).name
    is_marker = name.startswith("_") and name.endswith(".json")
    return is_marker or name.removesuffix(".txt") in ("readme", "license", "licence", "notice", "thumbs.db")


def _refuse_doubles(found: list[Source]) -> None:
    seen: dict[Path, Source] = {}
    for source in found:
        if (first := seen.setdefault(Path(source.uri).resolve(), source)) is not source:
            raise InputError(
                f"{first.uri} and {source.uri} are one file, through a link, so its rows would be read twice. "
                "Leave one out with a glob in data.uri."
            )
