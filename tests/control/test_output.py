from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pydantic
import pytest

import teamster as t
from teamster import sync
from teamster.control.output import OutputSchema
from teamster.testing import Fail, RunCommand, SayJson, Script


class Review(pydantic.BaseModel):
    score: int = 0


@dataclass
class Day:
    when: date


SCHEMA = {"type": "object", "properties": {"score": {"type": "number"}}, "required": ["score"]}


@pytest.mark.parametrize("capabilities", [["output_schema"], []], ids=["native", "prompted"])
@pytest.mark.parametrize(
    ("output", "said", "expected"),
    [
        (Review, {"score": 3}, Review(score=3)),
        (Day, {"when": "2030-01-02"}, Day(date(2030, 1, 2))),
        (list[int], [], []),
        (Literal["yes", "no"], "no", "no"),
        (bool, False, False),
        (int | None, None, None),
        (SCHEMA, {"score": 3}, {"score": 3}),
    ],
)
async def test_run_and_stream_give_the_value(output, said, expected, capabilities, tmp_path):
    script = Script({"": [RunCommand("ls"), SayJson(said)]})
    async with t.Runtime.with_mock(script, capabilities=capabilities) as runtime:
        session = await runtime.open("claude", cwd=tmp_path)
        assert (await session.run("go", output=output)).output == expected
        async with session.stream("go", output=output) as turn:
            async for _ in turn:
                pass
        assert turn.result.output == expected
        assert await runtime.generate("go", "claude", output=output) == expected
        assert [message.text for message in await session.history() if message.role == "user"] == ["go", "go"]
    native = bool(capabilities)
    assert [prompt == "go" for prompt in script.prompts] == [native] * 3
    assert sum(entry.kind == "schema" for entry in script.received) == 3 * native


def test_the_blocking_face(tmp_path):
    with sync.Runtime.with_mock({"": SayJson({"score": 3})}) as runtime:
        assert runtime.generate("go", "claude", output=Review) == Review(score=3)
        assert runtime.open("claude", cwd=tmp_path).run("go", output=Review).output == Review(score=3)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"score": 3}\r\n',
        'Here:\r\n```json\r\n{"score": 3}\r\n```\r\nDone.',
        'Draft:\n```\n{"score": 1}\n```\nFinal:\n```json\n{"score": 3}\n```',
        '```python\nx = {}\n```\nSo ```json {"score": 3}```',
        'As [1] says: {"score": 3}, see [the "notes](a.md).',
        'For {name}: {"score": 3, "why": "a } and a \\" too"} and {that} is all.',
    ],
)
def test_fences_and_remarks_are_skipped(text):
    assert OutputSchema(Review).read(text) == Review(score=3)


def breaks(value):
    raise KeyError("oops")


@pytest.mark.parametrize(
    ("output", "text", "problem"),
    [
        (Review, "", "no JSON"),
        (Review, '{"score": "high"}', r"\$.score: Input should be a valid integer"),
        (Review, '{"score": oops, "inner": {}}', "no JSON"),
        (list[int], '{"cut": [1, 2], "sho', "no JSON"),
        (Review, "[" * 100_000, "no JSON"),
        (SCHEMA, "{}", "'score' is a required property"),
        (SCHEMA, '{"score": NaN}', "no JSON"),
        ({"$ref": "#"}, "1", "without end"),
        ({"$ref": "other.json"}, "1", "refers to"),
        (list[int], "Given [1, 2, 3, 4], the primes are [2, 3]", "several"),
        (Review, 'The draft was {"score": 1000}. Final: {"score": 2}', "several"),
        (Annotated[int, pydantic.AfterValidator(breaks)], "1", "KeyError: 'oops'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_does_not_fit_is_named(output, text, problem):
    with pytest.raises(ValueError, match=problem):
        OutputSchema(output).read(text)


@pytest.mark.parametrize("output", [Review(), "json", 3, {"type": "thing"}, {"const": object()}, t.Runtime])
def test_a_bad_output_is_refused(output):
    with pytest.raises(t.InvalidRequest, match="output: "):
        OutputSchema(output)


async def test_one_repair_follows_in_the_same_turn_and_no_more(tmp_path):
    script = Script([[RunCommand("ls"), SayJson({"score": "high"})], SayJson({"score": 3}), "no", "still no", Fail()])
    async with t.Runtime.with_mock(script) as runtime:
        session = await runtime.open("claude", cwd=tmp_path, permissions="allow_all")
        result = await session.run("go", output=Review)
        assert (result.output, len(result.tools)) == (Review(score=3), 1)
        assert "$.score" in script.prompts[1]
        with pytest.raises(t.InvalidOutput) as raised:
            await session.run("again", output=Review)
        assert (raised.value.text, raised.value.result.error.kind) == ("still no", "output")
        with pytest.raises(t.TurnFailed, match="scripted failure"):
            await session.run("and a failed turn is not repaired", output=Review)
    assert [entry.kind for entry in script.received if entry.kind in ("open", "prompt")] == ["open", *["prompt"] * 5]
