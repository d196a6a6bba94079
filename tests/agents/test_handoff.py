"""One conversation across the real CLIs."""

import pytest

import teamster as t
from teamster.testing import CallMcp, Fail, RunCommand

pytestmark = pytest.mark.timeout(300)


def own(model, agent):
    """An agent's options without the folder, which is the session's."""
    return {name: value for name, value in model.options(agent).items() if name != "cwd"}


def last_request(model, agent):
    return [each for each in model.requests if each.agent == agent and not each.side][-1]


@pytest.mark.agents("claude", "codex", "gemini")
async def test_a_conversation_goes_from_claude_to_codex_to_gemini(all_agents, scripted, runtime, tmp_path):
    model = scripted(
        {
            "First": [RunCommand("echo $((6000 + 42))"), "Claude spoke."],
            "Second": "Codex spoke.",
            "Third": "Gemini spoke.",
            "Fourth": "Gemini again.",
        }
    )
    options = model.options("claude")
    (options["cwd"] / "private.txt").write_text("never attached")
    async with t.SqliteStore(tmp_path / "sessions.sqlite3") as store:
        kept = {"store": store, "session_id": "s", "permissions": "allow_all"}
        async with runtime.open("claude", **options, **kept) as session:
            await session.run("First, about @private.txt and more", literal=True)
            await session.handoff("codex", **own(model, "codex"))
            assert (await session.run("Second")).text == "Codex spoke."
        async with runtime.open("gemini", **model.options("gemini"), **kept) as session:
            assert (await session.run("Third")).text == "Gemini spoke."
            assert (await session.run("Fourth")).text == "Gemini again."
    codex, gemini = last_request(model, "codex").text, last_request(model, "gemini").text
    for earlier in ("First, about", "6042", "Claude spoke."):
        assert (codex.count(earlier), gemini.count(earlier)) == (1, 1), earlier
    assert (gemini.count("Codex spoke."), "never attached" in codex + gemini) == (1, False)


@pytest.mark.agents("claude", "codex")
@pytest.mark.parametrize(("first", "second"), [("claude", "codex"), ("codex", "claude")])
async def test_a_rate_limit_fails_over_in_mid_turn(all_agents, scripted, runtime, first, second):
    limited = scripted({"First": "Noted.", "Second": [RunCommand("echo $((6000 + 42)) | tee -a log"), Fail(429)]})
    spare = scripted({"": [RunCommand("rm log"), "Finished."]})
    options = limited.options(first)
    fallback = spare.options(second, options["cwd"])
    del fallback["cwd"]
    policy = t.Policy(deny=["execute(rm *)"])
    async with runtime.open(
        first, **options, fallback=[(second, fallback)], permissions="allow_all", policy=policy
    ) as session:
        await session.run("First")
        async with session.stream("Second") as turn:
            [changed] = [event async for event in turn if isinstance(event, t.HistoryChanged)]
    assert (changed.agent, changed.error.kind, turn.result.text) == (second, "rate_limit", "Finished.")
    assert all(earlier in last_request(spare, second).text for earlier in ("Noted.", "Second", "6042"))
    assert (len(turn.result.denied), (options["cwd"] / "log").read_text()) == (1, "6042\n")


@pytest.mark.agents("claude", "codex", "gemini")
async def test_auto_compact_comes_before_the_next_turn(agent, scripted, runtime):
    model = scripted({"First": "Noted.", "Second": "Answered.", "": "In short."})
    async with runtime.open(agent, **model.options(agent), auto_compact=0.1, context_limit=1000) as session:
        await session.run("First")
        async with session.stream("Second") as turn:
            compactions = [event.automatic async for event in turn if isinstance(event, t.ContextCompacted)]
    assert (compactions, turn.result.text) == ([True], "Answered.")


@pytest.mark.agents("claude", "codex")
@pytest.mark.parametrize(("first", "second"), [("claude", "codex"), ("codex", "claude")])
async def test_a_warm_sessions_tools_and_rules_follow_a_fallback(all_agents, scripted, runtime, first, second):
    calls = []
    tools = [t.Tool(name, name, {"type": "object"}, lambda name=name: calls.append(name)) for name in ("note", "erase")]
    work = [CallMcp("host", "note"), CallMcp("host", "erase")]
    limited, spare = scripted({"": [*work, Fail(429)]}), scripted({"": [*work, "Finished."]})
    options = limited.options(first)
    fallback = spare.options(second, options["cwd"])
    del fallback["cwd"]
    options |= {"tools": tools, "fallback": [(second, fallback)], "policy": t.Policy(deny=["mcp(host/erase)"])}
    await runtime.warm(first, **options)
    async with runtime.open(first, **options) as session:
        result = await session.run("Go")
    assert (result.text, session.info.agent.id, calls) == ("Finished.", second, ["note", "note"])
    assert [tool.status for tool in result.tools] == ["completed", "denied"] * 2
