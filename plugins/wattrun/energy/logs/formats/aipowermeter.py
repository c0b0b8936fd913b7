"""AIPowerMeter's power_metrics.json: a JSON value on each line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, chain
from typing import Any

import msgspec
import numpy as np

from wattrun.energy.logs.formats.aipowermeter_fields import Sample, quantities_of, seconds_of
from wattrun.energy.logs.integration import Floats, Ints
from wattrun.energy.logs.quantities import GAUGES, MAX_WATTS, Figures, check_gpu_count, figures_of, new_curves
from wattrun.energy.logs.text import Block, Notes

# A block's objects fit the processor's cache, but it takes many blocks' columns to keep numpy's overhead small.
BATCH_BLOCKS = 64

_SAMPLES = msgspec.json.Decoder(Sample | str, strict=False)
_NOT_JSON = re.compile(r"\bNaN\b|-?\bInfinity\b")


def is_aipowermeter(head: str) -> bool:
    return bool(re.search(r'"metrics"\s*:\s*\{', head)) and '"date"' in head


def read_aipowermeter(blocks: Iterator[Block], notes: Notes) -> Figures:
    curves = new_curves()
    for batch in batched(_columns(blocks, notes), BATCH_BLOCKS, strict=False):
        *places, tables = zip(*batch, strict=True)
        times, lines, segments = map(np.concatenate, places)
        for name in dict.fromkeys(chain.from_iterable(tables)):
            values = np.concatenate([table[name] if name in table else table["gpu"] * np.nan for table in tables])
            # A missing sensor reads -1, and a RAPL counter that wrapped far less.
            values[(values < 0) | (values > (1e18 if name in GAUGES else MAX_WATTS))] = np.nan
            curves[name].add(times, values, lines, segments)
        check_gpu_count(sum(name[3:].isdigit() for name in curves))
    figures = figures_of(curves, "local", notes)
    attributed, boards = (getattr(figures.get(name), "area", None) for name in ("gpu_attributed", "gpu"))
    if attributed and boards and attributed > boards * 1.001:
        notes.warn("gpu_attributed is more than the boards drew, since AIPowerMeter adds a fixed share. Use gpu.")
    return figures


def _columns(blocks: Iterator[Block], notes: Notes) -> Iterator[tuple[Floats, Ints, Ints, dict[str, Floats]]]:
    """The times, lines, segments and quantities of each block's samples. A line that is a string ends a segment."""
    segment = 0
    for block in blocks:
        samples, lines = _decode(block, notes)
        segments = np.full(len(lines), segment)
        if str in set(map(type, samples)):
            is_end = np.array([type(entry) is str for entry in samples])
            samples = [entry for entry in samples if type(entry) is not str]
            lines, segments = lines[~is_end], (segments + is_end.cumsum())[~is_end]
            segment += int(is_end.sum())
        if samples:
            yield seconds_of(samples), lines, segments, dict(quantities_of(samples))


def _decode(block: Block, notes: Notes) -> tuple[list[Any], Ints]:
    """The block's values and their line numbers. Only a block with a bad or empty line is read a line at a time."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        if len(entries := _SAMPLES.decode_lines(block.utf8)) == block.line_count:
            return entries, np.arange(block.first_line, block.first_line + len(entries))
    numbered = {}
    for number, line in block.lines():
        if not line.isspace():
            # Python's json module writes NaN and Infinity.
            strict = _NOT_JSON.sub("null", line) if "NaN" in line or "Infinity" in line else line
            try:
                numbered[number] = _SAMPLES.decode(strict)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                notes.skip(number, str(error))
    return list(numbered.values()), np.array(list(numbered), int)
