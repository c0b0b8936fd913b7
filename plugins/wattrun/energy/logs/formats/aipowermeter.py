"""AIPowerMeter's power_metrics.json: a JSON value on each line."""

import multiprocessing
import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from wattrun.energy.logs.formats.aipowermeter_fields import Sample, quantities_of, seconds_of
from wattrun.energy.logs.integration import Floats, Ints
from wattrun.energy.logs.quantities import GAUGES, MAX_WATTS, Figures, check_gpu_count, figures_of, new_curves
from wattrun.energy.logs.text import BLOCK_BYTES, MAX_LINE_BYTES, Block, Notes, line_blocks

# A block's objects fit the processor's cache, but it takes many blocks' columns to keep numpy's overhead small.
STRETCH_BYTES = 32 * BLOCK_BYTES
PARALLEL_BYTES = 4 * STRETCH_BYTES

_SAMPLES = msgspec.json.Decoder(Sample | str, strict=False)
_NOT_JSON = re.compile(r"\bNaN\b|-?\bInfinity\b")


@dataclass(frozen=True)
class LogChunk:
    """Part of a log, as columns. Its lines count from 0, so that it can be read without the parts before."""

    line_count: int
    markers: Ints
    notes: Notes
    lines: Ints
    times: Floats
    columns: dict[str, Floats]


def is_aipowermeter(head: str) -> bool:
    return bool(re.search(r'"metrics"\s*:\s*\{', head)) and '"date"' in head


def stretches(blocks: Iterator[Block]) -> Iterator[LogChunk]:
    for first in blocks:
        yield _stretch(chain([first], islice(blocks, STRETCH_BYTES // BLOCK_BYTES)))


def stretches_in_parallel(file: Path, processes: int) -> Iterator[LogChunk]:
    """For an uncompressed UTF-8 file."""
    starts = range(0, file.stat().st_size, STRETCH_BYTES)
    with multiprocessing.Pool(processes, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(partial(_stretch_at, file, STRETCH_BYTES), starts)


def read_aipowermeter(parts: Iterable[LogChunk], notes: Notes) -> Figures:
    curves, line, segment = new_curves(), 1, 0
    for part in parts:
        for bad_line in part.notes.bad_lines:
            notes.skip(line + bad_line, part.notes.first_cause)
        segments = segment + part.markers.searchsorted(part.lines)
        for name, values in part.columns.items():
            # A missing sensor reads -1, and a RAPL counter that wrapped far less.
            values[(values < 0) | (values > (1e18 if name in GAUGES else MAX_WATTS))] = np.nan
            curves[name].add(part.times, values, line + part.lines, segments)
        check_gpu_count(sum(name[3:].isdigit() for name in curves))
        line, segment = line + part.line_count, segment + len(part.markers)
    figures = figures_of(curves, "local", notes)
    attributed, boards = (getattr(figures.get(name), "area", None) for name in ("gpu_attributed", "gpu"))
    if attributed and boards and attributed > boards * 1.001:
        notes.warn("gpu_attributed is more than the boards drew, since AIPowerMeter adds a fixed share. Use gpu.")
    return figures


def _stretch_at(file: Path, size: int, start: int) -> LogChunk:
    """The lines that begin after byte `start`, up to where the next stretch takes over."""
    with file.open("rb") as stream:
        stream.seek(start)
        if start:
            stream.readline(2 * MAX_LINE_BYTES)
        return _stretch(line_blocks(stream, start + size - stream.tell()))


def _stretch(blocks: Iterable[Block]) -> LogChunk:
    notes, line_count, none = Notes(), 0, np.empty(0, int)
    markers, lines, times, tables = [none], [none], [np.empty(0)], []
    for block in blocks:
        samples, sample_lines, marker_lines = _decode(Block(line_count, block.line_count, block.utf8), notes)
        line_count += block.line_count
        markers.append(marker_lines)
        if samples:
            lines.append(sample_lines)
            times.append(seconds_of([sample.date for sample in samples]))
            tables.append(dict(quantities_of(samples)))
    columns = {
        name: np.concatenate([table[name] if name in table else table["gpu"] * np.nan for table in tables])
        for name in dict.fromkeys(chain.from_iterable(tables))
    }
    return LogChunk(line_count, np.hstack(markers), notes, np.hstack(lines), np.hstack(times), columns)


def _decode(block: Block, notes: Notes) -> tuple[list[Sample], Ints, Ints]:
    """The block's samples, their line numbers, and those of the strings that mark the end of a segment."""
    entries: list[Any] = []
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        entries = _SAMPLES.decode_lines(block.utf8)
    lines = np.arange(block.first_line, block.first_line + len(entries))
    if len(entries) != block.line_count:
        numbered = dict(_decode_each(block, notes))
        entries, lines = list(numbered.values()), np.array(list(numbered), int)
    if str not in set(map(type, entries)):
        return entries, lines, lines[:0]
    is_marker = np.array([type(entry) is str for entry in entries])
    return [entry for entry in entries if type(entry) is not str], lines[~is_marker], lines[is_marker]


def _decode_each(block: Block, notes: Notes) -> Iterator[tuple[int, Sample | str]]:
    for number, line in block.lines():
        if not line.isspace():
            # Python's json module writes NaN and Infinity.
            strict = _NOT_JSON.sub("null", line) if "NaN" in line or "Infinity" in line else line
            try:
                yield number, _SAMPLES.decode(strict)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                notes.skip(number, str(error))
