"""Claude Code's own traps, on the real CLI."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import teamster as t
from teamster.testing import CallMcp, Fail, Pause, RunCommand, Subagent, Use, WriteFile
from teamster.testing.scenarios import mcp_server
from teamster.testing.scenarios.stage import events_of, gather, only, turn_ended, until, waiting_command
from teamster.testing.scripted_model import server
from teamster.testing.scripted_model.agents.claude import Claude
from teamster.testing.scripted_model.agents.client import SUMMARY
from teamster.testing.scripted_model.reply import HttpError
from tests.agents.facts import merge_json

pytestmark = pytest.mark.agents("claude")


def last(model):
    return [request for request in model.requests if not request.side][-1]


def values(session):
    return {option.id: option.value for option in session.info.details.config_options}


async def test_a_late_steer_stays_in_its_turn_and_is_rolled_back_with_it(agent, runtime, scripted):
    model = scripted({"talk": ["Nearly ", Pause(), "done."], "": "Noted."})
    async with runtime.open(agent, **model.options(agent)) as session:
        await session.prompt("talk")
        await model.script.pause().wait()
        await session.prompt("use green")
        model.script.pause().release()
        events = await gather(session, turn_ended, "the turn's end")
        assert [event.prompt.text for event in only(t.UserMessage, events)] == ["use green"]
        assert (len(only(t.TurnStarted, events)), events[-1].usage.output_tokens) == (1, 20)
        await session.rollback()
        await session.run("hello")
    assert "green" not in last(model).text and "Nearly" not in last(model).text


async def test_a_cancel_ends_a_turn_whose_steer_is_unread(agent, runtime, scripted):
    model = scripted({"talk": ["Nearly ", Pause(), "done."], "": "Noted."})
    async with runtime.open(agent, **model.options(agent)) as session:
        await session.prompt("talk")
        await model.script.pause().wait()
        await session.prompt("use green")
        await session.cancel()
        events = await gather(session, turn_ended, "the turn's end")
    assert (events[-1].stop, events[-1].inferred, only(t.UserMessage, events)) == ("cancelled", False, [])


@pytest.mark.parametrize("where", ["environment", "settings"])
async def test_the_effort_variable_does_not_beat_the_option(agent, runtime, scripted, where):
    model = scripted("Hi.")
    options, variable = model.options(agent), {"CLAUDE_CODE_EFFORT_LEVEL": "low"}
    if where == "environment":
        options["env"] |= variable
    else:
        merge_json(Path(options["env"]["CLAUDE_CONFIG_DIR"], "settings.json"), {"env": variable})
    async with runtime.open(agent, **options) as session:
        for effort in ("low", "max", "high"):
            if effort != "low":
                await session.configure("effort", effort)
            await session.run("hello")
            assert last(model).body["output_config"]["effort"] == values(session)["effort"] == effort


async def test_an_alias_is_kept_and_a_typed_change_is_seen(agent, runtime, scripted, tmp_path):
    model, wire = scripted("Hi."), tmp_path / "wire.jsonl"
    async with runtime.open(agent, **model.options(agent), model="sonnet", record_wire=wire) as session:
        await session.run("hello")
        assert (values(session)["model"], session.info.model) == ("sonnet", last(model).model)
        await session.run("/model haiku")
        await session.run("/effort low")
        await until(lambda: values(session)["effort"] == "low", "the new effort")
        assert "haiku" in values(session)["model"]
    assert "set_model" not in wire.read_text(encoding="utf-8")
    with pytest.raises(t.InvalidConfiguration, match="no-such-model"):
        await runtime.open(agent, **model.options(agent), model="no-such-model")


async def test_a_typed_clear_gives_a_new_token(agent, runtime, scripted):
    model = scripted("Hi.")
    async with runtime.open(agent, **model.options(agent)) as session:
        first, before = await session.run("walrus"), session.info.resume_token
        events, _ = await events_of(session, "/clear")
        assert [(each.change, each.removed_turn_ids) for each in only(t.HistoryChanged, events)] == [
            ("clear", (first.turn_id,))
        ]
        token = session.info.resume_token
        await session.run("narwhal")
    async with runtime.open(agent, **model.options(agent), resume=token) as resumed:
        await resumed.run("hello")
    assert (token != before, "walrus" in last(model).text, "narwhal" in last(model).text) == (True, False, True)


@pytest.mark.parametrize("status", [400, 401, 500])
async def test_a_failed_compaction_raises(agent, runtime, scripted, monkeypatch, status):
    def refuse_summaries(self, conversation):
        if "<summary>" in conversation.last_user_text:
            raise HttpError(status, "no summary today")

    monkeypatch.setattr(Claude, "side_answer", refuse_summaries)
    async with runtime.open(agent, **scripted("Hi.").options(agent)) as session:
        with pytest.raises(t.TurnFailed, match="No messages"):
            await session.compact()
        await session.run("hello")
        with pytest.raises(t.TurnFailed, match="compaction"):
            await session.compact()
        with pytest.raises(t.TurnFailed, match="compaction"):
            await session.run("/compact")
        assert (await session.run("again")).text == "Hi."


async def test_an_automatic_compaction_is_reported(agent, runtime, scripted):
    model = scripted({"fill": [Use(990_000, 10), "Full."], "": "Next."})
    async with runtime.open(agent, **model.options(agent)) as session:
        await session.run("hello")
        filled, _ = await events_of(session, "fill")
        events, result = await events_of(session, "go on")
    assert [each.used_tokens for each in only(t.ContextUsage, filled)] == [990_010]
    assert [each.automatic for each in only(t.CompactionStarted, events) + only(t.ContextCompacted, events)] == [
        True
    ] * 2
    assert result.text == "Next."


async def test_a_background_subagent_asks_between_turns_and_wakes_the_agent(agent, runtime, scripted):
    chore = Subagent("Do the chore.", [Pause("chore"), WriteFile("sub.txt", "x"), "Chore done."], background=True)
    model = scripted({"delegate": [chore, "Handed over."], "": "Seen."})
    async with runtime.open(agent, **model.options(agent), on_request="manual") as session:
        result = await session.run("delegate")
        [call] = result.tools
        assert call.status == "background"
        chore.steps[0].release()
        asked = (await gather(session, lambda seen: only(t.RequestOpened, seen), "the request"))[-1]
        assert (asked.parent_tool_id, asked.turn_id) == (call.id, result.turn_id)
        await session.answer(asked.request.id, t.Allow())
        events = await gather(session, turn_ended, "the agent's own turn")
        assert [each.tool.status for each in only(t.ToolUpdated, events) if each.tool.id == call.id] == ["completed"]
        assert [each.prompt for each in only(t.TurnStarted, events)] == [None]
        await session.rollback()
        await session.run("hello")
    assert "Handed over." not in last(model).text


async def test_turns_that_left_no_answer_can_be_rolled_back_and_forked(agent, runtime, scripted):
    model = scripted(
        {"walrus": "Tusks.", "odd": Fail(429), "wait": [RunCommand(waiting_command("pid", "go"))], "": "Hi."}
    )
    options = model.options(agent)
    async with runtime.open(agent, **options, permissions="allow_all") as session:
        results = [await session.run("walrus"), await session.run("/context")]
        await session.rollback()
        results.append(await session.run("/model"))
        with pytest.raises(t.RateLimited) as failure:
            await session.run("odd")
        async with session.stream("wait") as turn:
            await until((options["cwd"] / "pid").exists, "the command")
            await session.cancel()
        for point in (results[-1].fork_point, failure.value.result.fork_point, turn.result.fork_point):
            async with runtime.open(agent, **options, fork_from=session.info.resume_token, fork_at=point) as branch:
                await branch.run("/context")
        await session.rollback(3, files=True)
        await session.run("hello")
        assert "Tusks." in last(model).text and "odd" not in [text.strip() for _, text in last(model).messages]
        await session.compact()
        await session.run("narwhal")
        await session.run("penguin")
        await session.rollback()
        await session.rollback()
        await session.run("hello")
        assert SUMMARY in last(model).text and "narwhal" not in last(model).text
        await session.rollback(2)
        await session.run("ocelot")
        assert ("Tusks." in last(model).text, SUMMARY in last(model).text) == (True, False)


async def test_a_servers_secret_is_kept_as_given_and_the_users_own_servers_stay(agent, runtime, scripted):
    model = scripted(
        {"": [CallMcp("local", "echo", {"text": "it"}), CallMcp("my.own", "echo", {"text": "it"}), "Done."]}
    )
    options, args = model.options(agent), ["-I", mcp_server.__file__]
    own = {"my.own": {"command": sys.executable, "args": args, "env": {"SECRET": "mine"}}}
    merge_json(Path(options["env"]["CLAUDE_CONFIG_DIR"], ".claude.json"), {"mcpServers": own})
    servers = {"local": t.McpStdio(sys.executable, args, {"SECRET": "a${HOME}b"})}
    for inherit, second in ((True, "completed"), (False, "failed")):
        async with runtime.open(
            agent, **options, mcp_servers=servers, inherit_mcp=inherit, permissions="allow_all"
        ) as session:
            given, users = (await session.run("hello")).tools
        assert (given.name, given.output, users.status) == ("local/echo", "it with a${HOME}b", second)
        assert not inherit or users.name == "my.own/echo"


async def test_a_subscriptions_limit_tells_when_it_resets(agent, runtime, scripted, monkeypatch):
    resets_at = datetime(2040, 1, 1, tzinfo=UTC)
    headers = {"status": "rejected", "reset": int(resets_at.timestamp()), "representative-claim": "five_hour"}
    send_response = server._Handler.send_response

    def with_quota(self, status):
        send_response(self, status)
        for name, value in headers.items():
            self.send_header(f"anthropic-ratelimit-unified-{name}", value)

    monkeypatch.setattr(server._Handler, "send_response", with_quota)
    options = scripted([Fail(429)]).options(agent)
    options["env"]["CLAUDE_CODE_OAUTH_TOKEN"] = options["env"].pop("ANTHROPIC_API_KEY")
    async with runtime.open(agent, **options) as session:
        await session.prompt("hello")
        events = await gather(session, turn_ended, "the turn's end")
    [window] = only(t.PlanUsageUpdated, events)[-1].usage.windows
    assert (window.name, window.used_percent, window.resets_at) == ("five_hour", 100, resets_at)
    assert (session.info.details.auth.kind, events[-1].error.resets_at) == ("subscription", resets_at)
