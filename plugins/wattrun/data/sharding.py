"""Cut the rows of the input files into shards."""

import math
from collections.abc import Iterator, Mapping, Sequence

from wattrun.data.columns import Content, Needs, Request
from wattrun.data.surveys import Survey, settle_reading, survey_all
from wattrun.errors import InputError
from wattrun.spec.sections.data import DataSpec
from wattrun.store.location import Location
from wattrun.store.matching import Source
from wattrun.store.records.shards import Part, Reading, Shard

SHARDS_PER_WORKER = 8
FEWEST_ROWS_TO_SPLIT = 16
SAMPLE_PLACES, SAMPLE_ROWS = 8, 64


def cut_shards(
    sources: list[Source],
    data: DataSpec,
    content: Content,
    workers: int,
    scratch: Location,
    *,
    needs: Needs | None = None,
    also: Mapping[str, str] | None = None,
    whole_files: bool = False,
) -> tuple[list[Shard], Reading]:
    """Shards in the order of the rows, which give even work when they are dealt round-robin.

    `also` copies further columns to the output, under its keys. With `whole_files`, no shard spans two files.
    """
    request = Request(data, content, needs, also or {})
    for name in (name for name in [*data.id, *data.keep] if request.copied[name] != name):
        raise InputError(f"The output would have two columns named {name}. Take it out of data.id and data.keep.")
    if not (surveys := survey_all(sources, request, scratch)):
        return [], Reading()
    total = sum(survey.rows for survey in surveys)
    largest = max(surveys, key=lambda survey: survey.rows)
    sizes = shard_sizes(total, workers, content, largest.row_bytes, largest.group_rows)
    if whole_files:
        most = max(sizes)
        counts = ((survey.rows, math.ceil(survey.rows / most)) for survey in surveys)
        sizes = [(rows + index) // count for rows, count in counts for index in range(count)]
    shards = [Shard(index=index, parts=parts) for index, parts in enumerate(_deal(surveys, sizes))]
    return shards, settle_reading(surveys, request)


def shard_sizes(total: int, workers: int, content: Content, row_bytes: float, group_rows: int) -> list[int]:
    """Full rounds of one shard a worker, then what is left in even parts."""
    low, high = _size_range(content, row_bytes)
    size = min(max(total // (workers * SHARDS_PER_WORKER), low), high)
    # A shard that starts inside a row group has to decode the rows before it. Beside a model of texts or images
    # that costs little, and small shards let a slow VM be helped.
    if group_rows <= (size if content in ("text", "images") else high):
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
        Shard(index=index, parts=parts, stands_for=(total + index) // len(runs))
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


def _deal(surveys: Sequence[Survey], sizes: Sequence[int]) -> Iterator[list[Part]]:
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
