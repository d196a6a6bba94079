import contextlib
import json
import logging
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

import teamster as t
from teamster.testing import Fail, Pause, RunCommand, Subagent, Use

WORK = [Use(7, 3, 0.5), RunCommand("cat walrus", "narwhal"), Subagent("ocelot", [RunCommand("ls")]), "penguin"]


@pytest.fixture
def traced(anyio_backend, tmp_path):
    async def play(script, content=False, **options):
        exporter, provider = recording()
        async with t.Runtime.with_mock(script, observers=[t.Tracing(provider, content=content)]) as runtime:
            with provider.get_tracer("app").start_as_current_span("request"), contextlib.suppress(t.TurnFailed):
                session = await runtime.open("claude", cwd=tmp_path, **options)
                await session.run("lemur")
        return exporter.get_finished_spans()

    return play


async def test_spans_nest_and_follow_the_conventions(traced):
    spans = await traced([WORK], permissions="allow_all")
    names = {span.context.span_id: span.name for span in spans}
    assert [(span.name, span.parent and names[span.parent.span_id]) for span in spans] == [
        ("execute_tool shell", "invoke_agent claude"),
        ("execute_tool shell", "execute_tool subagent"),
        ("execute_tool subagent", "invoke_agent claude"),
        ("invoke_agent claude", "session claude"),
        ("request", None),
        ("session claude", "request"),
    ]
    turn = spans[3].attributes
    assert (turn["gen_ai.usage.input_tokens"], turn["gen_ai.usage.output_tokens"]) == (7, 3)
    assert (turn["gen_ai.request.model"], turn["teamster.usage.cost_usd"]) == ("mock", 0.5)


async def test_content_is_left_out_unless_asked_for(traced):
    words = ("lemur", "walrus", "narwhal", "ocelot", "penguin")
    plain = "".join(span.to_json() for span in await traced([WORK], permissions="allow_all"))
    spans = await traced([WORK], content=True, permissions="allow_all")
    full = "".join(span.to_json() for span in spans)
    assert ([word for word in words if word in plain], [word for word in words if word not in full]) == ([], [])
    assert json.loads(spans[3].attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "penguin"
    used = {name for span in spans for name in span.attributes if name.startswith("gen_ai.")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


async def test_a_denied_tool_and_a_failed_turn_are_errors(traced):
    tool, turn, *_ = await traced([[RunCommand("ls"), Fail(429, "walrus")]])
    assert (tool.attributes["error.type"], turn.attributes["error.type"]) == ("denied", "rate_limit")
    assert (turn.status.is_ok, turn.status.description) == (False, None)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(t.MissingExtra, match=r"teamster\[otel\]"):
        t.Tracing()


async def test_an_observer_that_fails_is_logged_and_harms_nothing(anyio_backend, caplog):
    seen = []
    observers = [lambda session: contextlib.nullcontext(lambda event: 1 / 0), lambda session: 1 / 0]
    observers.append(lambda session: contextlib.nullcontext(seen.append))
    with caplog.at_level(logging.DEBUG, "teamster"):
        async with t.Runtime.with_mock("Hi.", observers=observers) as runtime:
            assert await runtime.generate("walrus") == "Hi."
    assert [event.text for event in seen if isinstance(event, t.TextDelta)] == ["Hi."]
    assert all(words in caplog.text for words in ("an observer failed", "is ready", "ended: completed", "is closing"))
    assert "walrus" not in "".join(caplog.messages)


def recording():
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return exporter, provider


async def test_a_warm_call_is_under_its_caller_and_another_observer_cannot_fail_it(anyio_backend):
    @contextlib.contextmanager
    def fails_at_the_end(session):
        yield id
        raise OSError

    exporter, provider = recording()
    span = provider.get_tracer("app").start_as_current_span
    async with t.Runtime.with_mock("Hi.", observers=[t.Tracing(provider), fails_at_the_end]) as runtime:
        with span("start-up"):
            await runtime.warm("claude", 2)
        with span("request") as request:
            await runtime.generate("go", "claude")
    [session] = [each for each in exporter.get_finished_spans() if each.name == "session claude"]
    assert (session.parent.span_id, session.status.is_ok) == (request.context.span_id, True)


async def test_a_close_in_mid_turn_ends_every_span(anyio_backend, tmp_path):
    (exporter, provider), pause = recording(), Pause()
    async with t.Runtime.with_mock([[Subagent("help", [pause])]], observers=[t.Tracing(provider)]) as runtime:
        await (await runtime.open("claude", cwd=tmp_path)).prompt("go")
        await pause.wait()
    names = [span.name for span in exporter.get_finished_spans()]
    assert names == ["execute_tool subagent", "invoke_agent claude", "session claude"]


@pytest.mark.parametrize("stored", [False, True])
async def test_an_observer_hears_what_happened_while_the_session_opened(anyio_backend, tmp_path, stored):
    (tmp_path / ".agents/skills").mkdir(parents=True)
    (tmp_path / ".agents/skills/broken.md").write_bytes(b"---\nname: [")
    seen, options = (
        [],
        {"cwd": tmp_path, "store": t.InMemoryStore(), "session_id": "a"} if stored else {"cwd": tmp_path},
    )
    async with t.Runtime.with_mock("Hi.", observers=[lambda _: contextlib.nullcontext(seen.append)]) as runtime:
        async with runtime.open("claude", **options) as session:
            await session.run("go")
        seen.clear()
        async with runtime.open("codex", skills=True, **options) as session:
            await session.run("go")
    assert [event.code for event in seen if isinstance(event, t.Diagnostic)] == ["bad_skill"]
    assert [event.agent for event in seen if isinstance(event, t.HistoryChanged)] == ["codex"] * stored


async def test_both_agents_tools_have_spans_after_a_fallback(traced):
    spans = await traced([[RunCommand("ls"), Fail(429)], [RunCommand("ls")]], fallback=["codex"])
    assert [span.name for span in spans[:3]] == ["execute_tool shell"] * 2 + ["invoke_agent claude"]
    assert [event.name for event in spans[2].events] == ["handoff"]
