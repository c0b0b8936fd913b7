"""Check every input file, and cut the rows into shards."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from wattrun.data.columns import Content, choose_columns, find_column, is_text, plain
from wattrun.data.finding import format_of
from wattrun.data.formats.files import open_rows
from wattrun.errors import InputError
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location
from wattrun.store.matching import Source
from wattrun.store.records.shards import Part, Reading, Shard

SHARDS_PER_WORKER = 8
FEWEST_ROWS_TO_SPLIT = 16
SAMPLE_PLACES, SAMPLE_ROWS = 8, 64


@dataclass(frozen=True)
class _Survey:
    source: Source
    rows: int
    row_bytes: float = 0
    group_rows: int = 1
    columns: Sequence[str] = ("image",)
    id_type: pa.DataType | None = None


def cut_shards(
    sources: list[Source], data: DataSpec, content: Content, workers: int, scratch: Location
) -> tuple[list[Shard], Reading]:
    """Shards in the order of the rows, which give even work when they are dealt round-robin."""
    if any(format_of(source.uri) == "image" for source in sources):
        surveys = [_survey_image(source, data) for source in sources]
    else:
        with ThreadPoolExecutor(1 if all(scratch.at(source.uri).is_local for source in sources) else 16) as pool:
            surveys = list(pool.map(lambda source: _survey(source, data, content, scratch), sources))
    if not (surveys := [survey for survey in surveys if survey.rows]):
        return [], Reading()
    for survey in surveys:
        if odd := sorted(set(map(plain, survey.columns)) ^ set(map(plain, surveys[0].columns))):
            raise InputError(
                f"Only one of {surveys[0].source.name} and {survey.source.name} has the column {odd[0]}. "
                "Set data.columns to those that the model reads."
            )
    total = sum(survey.rows for survey in surveys)
    largest = max(surveys, key=lambda survey: survey.rows)
    sizes = shard_sizes(total, workers, _size_range(content, largest.row_bytes), largest.group_rows)
    id_type = _common_id_type(surveys)
    shards = [Shard(index=index, parts=parts, id_type=id_type) for index, parts in enumerate(_deal(surveys, sizes))]
    return shards, Reading(columns=list(surveys[0].columns))


def shard_sizes(total: int, workers: int, size_range: tuple[int, int], group_rows: int) -> list[int]:
    """Full rounds of one shard a worker, then what is left in even parts."""
    low, high = size_range
    size = min(max(total // (workers * SHARDS_PER_WORKER), low), high)
    if group_rows <= high:
        # A shard that starts inside a row group has to decode the rows before it.
        size = max(size // group_rows, 1) * group_rows
    rounds, left = divmod(total, size * workers)
    last = min(workers, math.ceil(left / FEWEST_ROWS_TO_SPLIT))
    return [size] * (rounds * workers) + [(left + index) // last for index in range(last)]


def sample_shards(shards: Sequence[Shard]) -> list[Shard]:
    """A few runs of rows from across the data, none twice, starting with the first row."""
    total = sum(shard.rows for shard in shards)
    places = min(len(shards), SAMPLE_PLACES)
    runs = []
    for shard in (shards[place * len(shards) // places] for place in range(places)):
        count = min(math.ceil(SAMPLE_PLACES / places), math.ceil(shard.rows / SAMPLE_ROWS))
        stride = shard.rows // count
        runs += [(shard, _slice(shard, run * stride, min(stride, SAMPLE_ROWS))) for run in range(count)]
    return [
        Shard(index=index, parts=parts, id_type=shard.id_type, stands_for=(total + index) // len(runs))
        for index, (shard, parts) in enumerate(runs)
    ]


def _slice(shard: Shard, skip: int, rows: int) -> list[Part]:
    parts = []
    for part in shard.parts:
        start, stop = part.start + max(skip, 0), min(part.stop, part.start + skip + rows)
        if start < stop:
            parts.append(Part(source=part.source, start=start, stop=stop))
        skip -= part.stop - part.start
    return parts


def _size_range(content: Content, row_bytes: float) -> tuple[int, int]:
    """From about a second's work on a CPU to a few seconds' on a GPU."""
    if content == "text":
        return 1024, 32_768
    if content == "images":
        return 128, 4096
    row_bytes = max(row_bytes, 128)
    return math.ceil((16 << 20) / row_bytes), math.ceil((256 << 20) / row_bytes)


def _survey(source: Source, data: DataSpec, content: Content, scratch: Location) -> _Survey:
    where = source.uri
    if format_of(source.uri) in ("csv", "jsonl"):
        from wattrun.data.formats.copies import copy_as_parquet

        if not (copy := copy_as_parquet(source, data, content, scratch)):
            return _Survey(source, 0)
        source = copy
    with closing(open_rows(source, scratch.at(source.uri))) as file:
        if not file.rows:
            return _Survey(source, 0)
        columns = choose_columns(file.schema, data, content, where)
        for name in columns:
            find_column(name, file.schema.names, where)
        id_type = file.schema.field(find_column(data.id, file.schema.names, where)).type if data.id else None
        group_rows = file.starts[1] if len(file.starts) > 1 else file.rows
        return _Survey(source, file.rows, file.row_bytes, max(group_rows, 1), columns, id_type)


def _survey_image(source: Source, data: DataSpec) -> _Survey:
    if format_of(source.uri) != "image":
        raise InputError(f"{source.uri} lies among image files. Leave it out with a glob such as **/*.jpg.")
    if data.id or data.columns not in ([], ["image"]):
        raise InputError("Image files have no columns, and are known by their names. Remove data.id and data.columns.")
    return _Survey(source, 1)


def _common_id_type(surveys: Sequence[_Survey]) -> Literal["int64", "string"] | None:
    names = {survey.id_type: survey.source.name for survey in surveys}
    if len(names) == 1:
        return None
    if all(pa.types.is_signed_integer(kind) for kind in names):
        return "int64"
    if all(pa.types.is_integer(kind) or is_text(kind) for kind in names):
        return "string"
    listed = ", ".join(f"{kind} in {name}" for kind, name in names.items())
    raise InputError(f"The id column has types that do not mix: {listed}. Write it the same way in every file.")


def _deal(surveys: Sequence[_Survey], sizes: Sequence[int]) -> Iterator[list[Part]]:
    files = iter(surveys)
    file, start = next(files), 0
    for left in sizes:
        parts = []
        while left:
            if start == file.rows:
                file, start = next(files), 0
            stop = min(file.rows, start + left)
            parts.append(Part(source=file.source, start=start, stop=stop))
            left, start = left - (stop - start), stop
        yield parts
