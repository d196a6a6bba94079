"""Bytes to JSON frames, one to a line."""

from __future__ import annotations

import re
from typing import Any

import orjson

Frame = dict[str, Any]

_OBJECT_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")


class LineTooLong(Exception):
    pass


class LineSplitter:
    """Joins chunks and splits on LF alone, in time and memory linear in the line."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes | bytearray]:
        lines: list[bytes | bytearray] = [*chunk.split(b"\n")]
        rest = lines.pop()
        if lines and self._partial:
            self._partial += lines[0]
            lines[0], self._partial = self._partial, bytearray()
        self._partial += rest
        longest = max(map(len, lines), default=0) if len(chunk) > self._limit else len(lines[0]) if lines else 0
        if max(longest, len(self._partial)) > self._limit:
            self._partial = bytearray()
            raise LineTooLong
        return lines


def parse(line: bytes | bytearray) -> Frame | None:
    """The frame on this line, or None if it holds none."""
    try:
        frame = orjson.loads(line)
    except orjson.JSONDecodeError:
        frame = _parse_as_javascript_wrote_it(line)
    return frame if type(frame) is dict else None


def _parse_as_javascript_wrote_it(line: bytes | bytearray) -> Any:
    """Agents cut strings inside surrogate pairs and pass on raw bytes; orjson takes neither, nor NaN."""
    if not _OBJECT_START.match(line):  # a flood of plain text should not cost two parsers
        return None
    import json

    try:
        value = json.loads(line.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
        mended = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return orjson.loads(mended)
    except (ValueError, RecursionError):
        return None


def encode(frame: Frame) -> bytes:
    return orjson.dumps(frame, option=orjson.OPT_APPEND_NEWLINE)
