"""The lines of one read, as signals.

When the host is behind, a read is mostly deltas that differ only in their text. Parsing each would be most of the
cost, so the adapter decodes the first, and only the texts of the others are parsed, all at once.
"""

from collections.abc import Sequence
from itertools import islice, takewhile
from operator import length_hint, methodcaller

import orjson

from teamster.engine.state.outbox import TextRun
from teamster.model.events import Diagnostic
from teamster.wire import signals
from teamster.wire.adapter import Adapter
from teamster.wire.framing import Frame, outline, parse
from teamster.wire.signals import Signal, Text

_QUOTED_CHARACTERS = 500
_SHORTEST_RUN = 8  # fewer deltas are cheaper to decode one by one
_LONGEST_LINE = 4096  # a longer delta gains nothing, and would be copied

_Line = bytes | bytearray


def decode_lines(adapter: Adapter, lines: Sequence[_Line]) -> list[Signal]:
    """Whatever a line holds, it gives signals or a `Diagnostic`, never an exception."""
    decoded: list[Signal] = []
    decode, unread = adapter.decode, iter(lines)
    seeks_runs = len(lines) > _SHORTEST_RUN
    for line in unread:
        try:
            frame = orjson.loads(line)  # as `parse` does, without a call for each delta
        except orjson.JSONDecodeError:
            frame = parse(line) if line else None
        if type(frame) is not dict:
            decoded += _not_a_frame(adapter, line)
            continue
        try:
            before = len(decoded)
            decoded += decode(frame)
            if seeks_runs and len(decoded) == before + 1 and type(first := decoded[-1]) is Text:
                following = lines[len(lines) - length_hint(unread) :]
                texts = _texts_like(line, frame, first.text, adapter.delta_keys(frame), following)
                seeks_runs = bool(texts)  # so that no line is tried twice
                if texts:
                    pieces = [first.text, *filter(None, texts)]
                    decoded[-1] = TextRun("".join(pieces), first.message_id, first.reasoning, first.parent, pieces)
                    next(islice(unread, len(texts), len(texts)), None)
        except Exception as error:
            decoded.append(signals.malformed(f"frame ({type(error).__name__}: {error})", frame))
            decoded += _refusal(adapter, frame)
    return decoded


def _texts_like(model: _Line, frame: Frame, text: str, keys: Sequence[str], lines: Sequence[_Line]) -> list[str]:
    """The texts of the first `lines`, if those differ from `model` only in the values of `keys`. Otherwise none."""
    if not keys or len(model) > _LONGEST_LINE:
        return []
    head, rest = _around(model, keys[0], text)
    stamped = len(keys) > 1 and keys[1] in frame
    middle, tail = _around(rest, keys[1], frame[keys[1]]) if stamped else (b"", rest)
    if lines and not lines[-1].startswith(head):
        lines = list(takewhile(methodcaller("startswith", head), lines))
    if not tail or len(lines) < _SHORTEST_RUN:
        return []
    varying = b",\n".join([line.removeprefix(head).removesuffix(tail) for line in lines])
    if sum(map(len, lines)) - len(varying) != len(lines) * (len(head) + len(tail) - 2) + 2:  # a line lacked one
        return []
    try:  # no string can span a line's end, and a line with a further key does not parse as part of a list
        values = orjson.loads(b"[%b]" % (b",".join(varying.split(middle)) if stamped else varying))
    except orjson.JSONDecodeError:
        return []
    texts: list[str] = values[:: 1 + stamped]
    return texts if len(values) == len(lines) * (1 + stamped) and set(map(type, texts)) == {str} else []


def _around(line: _Line, key: str, value: object) -> tuple[bytes, bytes]:
    """What comes before and after the key's value. Both are empty unless the line has just one such key."""
    label, written = b'"%b":' % key.encode(), orjson.dumps(value)
    before, _, after = bytes(line).partition(label)
    if not after.startswith(written) or label in after:
        return b"", b""
    return before + label, after[len(written) :]


def _not_a_frame(adapter: Adapter, line: _Line) -> list[Signal]:
    if not (quoted := line[:_QUOTED_CHARACTERS].decode(errors="replace").strip()):
        return []
    message = f"the agent wrote a line that is no frame: {quoted}"
    return [Diagnostic("not_a_frame", message), *_refusal(adapter, outline(line))]


def _refusal(adapter: Adapter, frame: Frame) -> list[signals.Send]:
    """The agent would wait for ever on a request that got no reply."""
    return [signals.Send(reply)] if (reply := adapter.refusal(frame)) else []
