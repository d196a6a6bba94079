"""Bytes to JSON frames, one to a line."""

from typing import Any

import orjson

from teamster.model.patterns import lazy_pattern

Frame = dict[str, Any]
"""One JSON object on the wire."""

_OBJECT_START = lazy_pattern(rb"(?:\xef\xbb\xbf)?\s*\{")
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_BRACKET = lazy_pattern(_STRING + rb"|([\[{])|([\]}])")
_PLAIN_VALUE = lazy_pattern(rb'\s*+:\s*+(?:"([^"\\]*+)"|(-?\d{1,18})\s*+[,}])')
_DEEPEST = 300  # within what both parsers take, and still `fields.is_too_deep`


class LineTooLong(Exception):
    """A line is longer than the limit of the `LineSplitter`."""


class LineSplitter:
    """Joins chunks into lines of at most `limit` bytes. Splits on LF alone, in linear time and memory."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()

    def feed(self, chunk: bytes) -> list[bytes | bytearray]:
        """The lines that `chunk` completes, without their LF. Raises `LineTooLong`."""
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
    """The frame on this line, or None if the line is not a JSON object."""
    try:
        frame = orjson.loads(line)
    except orjson.JSONDecodeError:
        frame = _parse_malformed(line)
    return frame if type(frame) is dict else None


def _parse_malformed(line: bytes | bytearray) -> Any:
    """Agents cut strings inside surrogate pairs and pass on raw bytes; orjson takes neither, nor NaN."""
    if not _OBJECT_START.match(line):  # a flood of plain text should not cost two parsers
        return None
    return _parse_leniently(line) or _parse_leniently(_cut_deep_values(line))


def _parse_leniently(line: bytes | bytearray) -> Any:
    import json

    try:
        value = json.loads(line.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
        mended = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return orjson.loads(mended)
    except (ValueError, RecursionError):
        return None


def _cut_deep_values(line: bytes | bytearray) -> bytes:
    """The line with null for each value that is nested too deeply, as a model's tool input can be."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(line):
        if token[1] and (depth := depth + 1) == _DEEPEST + 1:
            kept.append(line[start : token.start()])
        elif token[2] and (depth := depth - 1) == _DEEPEST:
            start = token.end()
    return b"null".join([*kept, line[start:]]) if kept and depth == 0 else b""


def outline(line: bytes | bytearray) -> Frame:
    """The top-level strings and integers of a line that `parse` refused: enough to recognise a request and its id."""
    found: Frame = {}
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(line, start) if (start := line.find(b'{"')) >= 0 else ():
        depth += bool(token[1]) - bool(token[2])
        if depth == 0:
            break
        if depth == 1 and token.lastindex is None and (value := _PLAIN_VALUE.match(line, token.end())):
            name = token[0][1:-1].decode(errors="replace")
            found[name] = int(value[2]) if value[2] else value[1].decode(errors="replace")
    return found


def encode(frame: Frame) -> bytes:
    """`frame` as one line of JSON, with its LF. Raises `TypeError` for a value that JSON cannot hold."""
    return orjson.dumps(frame, option=orjson.OPT_APPEND_NEWLINE)
