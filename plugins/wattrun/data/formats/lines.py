"""A text file in blocks of whole lines, which are converted on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from wattrun.data.text import open_utf8
from wattrun.errors import InputError
from wattrun.store.location import Location

MAX_LINE = 16 << 20
"""Bytes, in a line or in one row."""
HEAD_BYTES, BLOCK_BYTES = 1 << 18, 8 << 20
MOST_THREADS = 16


@dataclass(frozen=True)
class Records:
    """What a text file holds, as tables of the columns that the run needs and the FAULT column."""

    features: list[str]
    schema: pa.Schema
    tables: Iterator[pa.Table]
    notes: list[str] = field(default_factory=list)
    """Complete once the tables are."""


@dataclass(frozen=True)
class Block:
    first_line: int
    content: bytes
    lines: int

    @classmethod
    def of(cls, first_line: int, content: bytes) -> Block:
        # Several times as fast as bytes.count.
        ends = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))) or content.count(b"\r")
        return cls(first_line, content, ends + (content[-1:] not in b"\r\n"))

    def texts(self) -> list[str]:
        return [line.decode() for line in self.content.splitlines(keepends=True)]


def read_blocks(place: Location, size: int) -> Iterator[Block]:
    line, rest = 1, b""
    for piece in _pieces(place, size):
        end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r") + 1
        if len(rest) + (max(piece.find(b"\n"), 0) if end else len(piece)) > MAX_LINE:
            raise InputError(f"{place.uri}:{line}: the line is over the limit of {MAX_LINE:,} bytes.")
        if end:
            yield (block := _checked(Block.of(line, b"".join([rest, memoryview(piece)[:end]])), place))
            line, rest = line + block.lines, b""
        rest += piece[end:]
    if rest:
        yield _checked(Block.of(line, rest), place)


def in_parallel[T, R](convert: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """In order, and holding only a few at once."""
    threads = min(os.process_cpu_count() or 1, MOST_THREADS)
    started: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            started.append(pool.submit(convert, item))
            if len(started) > threads + 1:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _pieces(place: Location, size: int) -> Iterator[bytes]:
    with place.open() as file:
        try:
            stream = open_utf8(file)
            while piece := stream.read(size):
                yield piece
        except (InputError, UnicodeError) as error:
            raise InputError(f"{place.uri} cannot be read: {error}") from None


def _checked(block: Block, place: Location) -> Block:
    try:
        if not block.content.isascii():
            block.content.decode()
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
        raise InputError(f"{place.uri} is not UTF-8 text, near {near!r}. Save it as UTF-8.") from None
    return block
