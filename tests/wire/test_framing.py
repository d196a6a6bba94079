import pytest

from teamster.wire.fields import is_too_deep
from teamster.wire.framing import LineSplitter, LineTooLong, encode, outline, parse


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100])
def test_lines_are_the_same_however_the_bytes_are_cut(size):
    data = "é🙂\n\na\u2028b\r\n0123456789\nrest".encode()
    splitter = LineSplitter(10)
    lines = [line for start in range(0, len(data), size) for line in splitter.feed(data[start : start + size])]
    assert lines == data.split(b"\n")[:-1]


@pytest.mark.parametrize("chunks", [[b"12345"], [b"12345\n"], [b"123", b"45\n"], [b"a\n12345\nb\n"], [b"123", b"45"]])
def test_a_line_over_the_limit_is_refused(chunks):
    with pytest.raises(LineTooLong):
        list(map(LineSplitter(4).feed, chunks))


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        (b'{"a":1}\r', {"a": 1}),
        (b'\xef\xbb\xbf{"a":1}', {"a": 1}),
        (b'{"a":"x\xff"}', {"a": "x\ufffd"}),
        (b'{"a":"\\ud83d","b":"\\ud83d\\ude42"}', {"a": "\ufffd", "b": "🙂"}),
        (b'{"a":NaN}', {"a": None}),
        (b"", None),
        (b"[1]", None),
        (b"Update available", None),
        (b'{"a":', None),
        pytest.param(b"[" * 100_000, None, id="deep"),
    ],
)
def test_parse(line, frame):
    assert parse(line) == frame


def test_what_is_nested_too_deeply_is_cut_off_and_the_rest_is_kept():
    frame = parse(b'{"a":"[\\"[","deep":%b"]"%b,"z":1}' % (b'{"k":[' * 3000, b"]}" * 3000))
    assert (frame["a"], is_too_deep(frame["deep"]), frame["z"]) == ('["[', True, 1)


@pytest.mark.parametrize(
    ("line", "found"),
    [
        (b'{"params":{"id":1,"x":"}"},"id": 7, "method":"ask","cut', {"id": 7, "method": "ask"}),
        (b'noise {"id":"a"} {"id":"b"}', {"id": "a"}),
        (b'{"id":12', {}),
        (b"Update available", {}),
    ],
)
def test_outline(line, found):
    assert outline(line) == found


def test_a_frame_is_one_line():
    assert encode({"a": "x\ny"}) == b'{"a":"x\\ny"}\n'
