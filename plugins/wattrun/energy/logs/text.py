"""A log's text, in blocks of whole lines, so that memory does not grow with the file."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import BinaryIO

import numpy as np

from wattrun.data.text import open_utf8
from wattrun.errors import InputError

BLOCK_BYTES = 1 << 17
MAX_LINE_BYTES = 1 << 20
MAX_BAD_LINES = 100_000
NAMED_LINES = 10


@dataclass(frozen=True)
class Block:
    first_line: int
    line_count: int
    utf8: bytes

    @cached_property
    def text(self) -> str:
        return io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", errors="replace").read()

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, with their line ends."""
        return enumerate(io.StringIO(self.text), self.first_line)


@dataclass
class Notes:
    """What a reader has to tell of one log."""

    warnings: list[str] = field(default_factory=list)
    bad_lines: list[int] = field(default_factory=list)
    first_cause: str = ""

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def skip(self, line: int, cause: str = "") -> None:
        self.first_cause = self.first_cause or cause
        self.bad_lines.append(line)
        if len(self.bad_lines) > MAX_BAD_LINES:
            raise InputError(f"more than {MAX_BAD_LINES:,} of its lines cannot be read.")

    def all(self) -> list[str]:
        cause = f" (first cause: {self.first_cause[:200]})" if self.first_cause else ""
        skipped = f"Left out as torn or garbled: {name_lines(sorted(self.bad_lines))}{cause}."
        return [skipped, *self.warnings] if self.bad_lines else self.warnings


def name_lines(lines: list[int]) -> str:
    more = f" and {len(lines) - NAMED_LINES:,} more" if len(lines) > NAMED_LINES else ""
    return ", ".join(f"line {line}" for line in lines[:NAMED_LINES]) + more


def blocks(stream: BinaryIO, notes: Notes) -> Iterator[Block]:
    on_cut = partial(notes.warn, "The gzip archive is cut short, so the log's end is missing.")
    source, line = open_utf8(stream, on_cut, errors="replace"), 1
    while True:
        start, rest = source.read(BLOCK_BYTES), source.readline(MAX_LINE_BYTES)
        if len(rest) >= MAX_LINE_BYTES:
            raise InputError(f"it has a line of more than {MAX_LINE_BYTES >> 20} MiB, which is the limit.")
        if not (block := start + rest):
            return
        # Several times as fast as bytes.count.
        count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if count > MAX_BAD_LINES and len(block) - len(block.rstrip()) > MAX_BAD_LINES:
            raise InputError(f"more than {MAX_BAD_LINES:,} lines in a row are empty.")
        yield Block(line, count + (not block.endswith(b"\n")), block)
        line += count
