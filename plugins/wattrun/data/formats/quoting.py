"""Quotes in CSV and TSV. A stray one must never swallow the rows after it."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from wattrun.data.formats.lines import MAX_LINE, Block
from wattrun.errors import InputError

_CHOOSE = "Set data.quoting to none if quotes are only text, or to double if they enclose fields."


@dataclass(frozen=True)
class Dialect:
    uri: str
    separator: str
    quotes: bool
    spaced: bool
    """Whether a space follows each separator."""

    def rows(self, block: Block) -> Iterator[tuple[int, list[str], list[str]]]:
        """Each row's first line number, its cells and its lines."""
        lines, start = block.texts(), 0
        quote = '"' if self.quotes else None
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=self.spaced, quotechar=quote, strict=True)
        try:
            for cells in reader:
                yield block.first_line + start, cells, lines[start : reader.line_num]
                start = reader.line_num
        except csv.Error:
            raise self._unclosed(block.first_line + start) from None

    def in_whole_rows(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """The same lines, in blocks that never end inside quotes. Arrow would let a misplaced quote pass."""
        edge = f"{re.escape(self.separator)}\r\n"
        opens = f"(?:(?<![^{edge}])|(?<={re.escape(self.separator)} ))" if self.spaced else f"(?<![^{edge}])"
        quote = f'{opens}"(?:[^"]++|"")*+"(?![^{edge}])|(?!{opens})"'
        sound = re.compile(f'(?:[^"]++|{quote})*+'.encode())
        rows = re.compile(f'(?:(?:[^"\r\n]++|{quote})*+(?:\r\n?|\n))*+'.encode())
        rest = None
        for read in blocks:
            block, rest = Block.of(rest.first_line, rest.content + read.content) if rest else read, None
            if self.quotes and b'"' in block.content and not sound.fullmatch(block.content):
                end = match.end() if (match := rows.match(block.content)) else 0
                block, after = Block.of(block.first_line, block.content[:end]), block.content[end:]
                rest = Block.of(block.first_line + block.lines, after)
                if len(after) > MAX_LINE:
                    break
            if block.content:
                yield block
        if rest:
            raise self._unclosed(rest.first_line)

    def refuse_swallowed_rows(self, block: Block, width: int, often_bare: bool) -> None:
        """Refuse a field of several lines which, were its quotes only text, would be so many rows."""
        for number, _, lines in self.rows(block):
            split = [line.strip("\r\n").split(self.separator) for line in lines if line.strip()]
            if len(split) > 1 and all(len(cells) == width for cells in split):
                shapes = [{re.sub(r"\d+", "0", cell) for cell in column} for column in zip(*split, strict=True)]
                if often_bare or any(len(shape) == 1 and "0" in shape.pop() for shape in shapes):
                    raise InputError(
                        f"{self.uri}:{number}: a quote starts a field of {len(lines)} lines, which could also be "
                        f"so many rows. {_CHOOSE}"
                    )

    def refuse_needless_quotes(self, block: Block) -> None:
        """TSV is often written with no quoting at all, and then `"Best ever"` must keep its quotes."""
        edge = f"{re.escape(self.separator)}\r\n"
        fields = re.finditer(f'(?<![^{edge}])"((?:[^"]++|"")++)"'.encode(), block.content)
        needed, first = re.compile(f'["{edge}]'.encode()), None
        for field in fields:
            if needed.search(field[1]):
                return
            first = first or field
        if first:
            number = block.first_line + block.content.count(b"\n", 0, first.start())
            raise InputError(f"{self.uri}:{number}: the quotes of {first[0].decode()[:40]} may be text. {_CHOOSE}")

    def _unclosed(self, line: int) -> InputError:
        return InputError(
            f'{self.uri}:{line}: the row that starts here cannot be read. A field that starts with " must end with '
            "one, with any inside it doubled. Set data.quoting to none if quotes are only text."
        )
