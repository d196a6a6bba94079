import io
from pathlib import Path

import pytest

from teamster import (
    FileDiff,
    MessageEnded,
    QuestionRequest,
    RequestOpened,
    TextDelta,
    ToolCall,
    ToolStatus,
    ToolUpdated,
)
from teamster.cli.terminal import Screen
from teamster.cli.transcript import TranscriptRenderer

ANSWER = """# Title
Use `List<int>` or <b>this</b>, as [the page](https://example.org) says.

1. one

2. two
   - inner

```python
a = 1


b = 2
```
[1]: https://example.org/note

| a | b |
|---|---|
| 1 | 2 |
"""


def shown(deltas, *, discarded=False, **settings):
    out = io.StringIO()
    renderer = TranscriptRenderer(Path(), Screen(file=out, width=80, **settings))
    for delta in deltas:
        renderer.show(TextDelta(delta, "m"))
        renderer.preview(10)
    renderer.show(MessageEnded("m", discarded))
    return out.getvalue()


def test_streaming_changes_nothing_and_no_text_is_lost():
    whole = shown([ANSWER])
    assert shown(ANSWER) == whole == shown([ANSWER.replace("\n", "\r\n")])
    assert whole.startswith(
        "  Title\n\n  Use List<int> or <b>this</b>, as the page (https://example.org) says.\n\n"
        "  1. one\n  2. two\n     • inner\n\n    a = 1\n\n\n    b = 2\n\n  [1]: https://example.org/note\n"
    )


def test_a_long_word_in_a_table_is_kept():
    assert shown([f"| a |\n|---|\n| {'x' * 200} |"]).count("x") == 200


@pytest.mark.parametrize(
    "text",
    [
        "\x1b]0;t\x07",
        "&#27;]0;t&#7;&#13;&#x9b;&#x202E;",
        "[a](http://b/\x1b]0;t\x07)",
        "![a](http://b)",
        "```\x1b]\n\x1b]",
    ],
)
def test_markdown_sends_no_control_sequence(text):
    out = shown([text], force_terminal=True, color_system=None)
    assert out.strip() and not set(out) & set("\x1b\x07\r\x9b\u202e")


def test_a_voided_message_is_dropped_or_marked():
    assert shown(["half a"], discarded=True) == ""
    assert (
        shown(["one\n\ntwo\n"], discarded=True) == "  one\n\n  The agent is trying again: disregard its last message.\n"
    )


def test_a_write_over_an_existing_file_does_not_pass_for_a_new_one(project):
    (project / "old").touch()
    out = io.StringIO()
    diffs = (FileDiff("old", None, "a\n"), FileDiff("new", None, "b\n"))
    TranscriptRenderer(project, Screen(file=out)).show_request(ToolCall("t", diffs=diffs))
    assert "+a\n  │ This replaces all of a file that exists.\n" in out.getvalue() and out.getvalue().endswith("+b\n")


def test_the_call_behind_a_question_is_not_shown():
    out = io.StringIO()
    renderer = TranscriptRenderer(Path(), Screen(file=out))
    renderer.show(RequestOpened(QuestionRequest("q", (), ToolCall("t", title="Ask"))))
    renderer.show(ToolUpdated(ToolCall("t", title="Ask", status=ToolStatus.COMPLETED)))
    assert out.getvalue() == ""
