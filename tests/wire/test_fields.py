import pytest

from teamster.wire import fields


@pytest.mark.parametrize(
    ("read", "good", "expected", "mistyped", "empty"),
    [
        (fields.text, "x", "x", [1, ["x"]], ""),
        (fields.maybe_text, "", "", [1], None),
        (fields.mapping, {"k": 1}, {"k": 1}, [[1], "x"], {}),
        (fields.mappings, [{}, 1], [{}], [{"k": 1}], []),
        (fields.texts, ["x", 1], ["x"], ["xy"], []),
        (fields.count, 0, 0, [-1, True, 1.5, 1 << 60, "1"], None),
        (fields.number, 2, 2.0, [True, "1"], None),
    ],
)
def test_what_is_missing_or_mistyped_reads_as_empty(read, good, expected, mistyped, empty):
    assert read({"a": {"b": good}}, "a", "b") == expected
    for frame in (None, {}, {"a": "x"}, *({"a": {"b": value}} for value in mistyped)):
        assert read(frame, "a", "b") == empty
