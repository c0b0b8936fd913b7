"""Open a text file as UTF-8 bytes, whether or not it is gzipped."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO, cast

from wattrun.errors import InputError


def open_utf8(stream: BinaryIO, on_cut: Callable[[], None] | None = None, errors: str = "strict") -> BinaryIO:
    """Plain UTF-8 passes through unchecked. A gzip file that is cut short is refused, or ends after `on_cut`."""
    zipped = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    raw = _Unzipped(stream, on_cut) if zipped else stream
    # The readline of fsspec's files takes no limit.
    content: io.BufferedReader[Any] = raw if isinstance(raw, io.BufferedReader) else io.BufferedReader(cast(Any, raw))
    encoding = json.detect_encoding(content.peek(4)[:4])
    if encoding == "utf-8-sig":
        content.read(len(codecs.BOM_UTF8))
    return content if encoding.startswith("utf-8") else codecs.EncodedFile(content, "utf-8", encoding, errors)


class _Unzipped(io.RawIOBase):
    def __init__(self, stream: BinaryIO, on_cut: Callable[[], None] | None) -> None:
        self._archive, self._on_cut = gzip.GzipFile(fileobj=stream), on_cut

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._archive.readinto1(buffer)
        except EOFError:
            if not self._on_cut:
                raise InputError("it is not a whole gzip file.") from None
            self._on_cut()
            return 0
        except (zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"the gzip archive is damaged ({error}).") from None
