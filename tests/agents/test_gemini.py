import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import genai_prices
import pytest

from teamster import Allow, Budget, Deny, McpStdio, RateLimited, UnsupportedFeature
from teamster.testing import CallMcp, CallTool, Fail, ReadFile, RunCommand, Subagent, Use, WriteFile
from teamster.testing.scenarios import mcp_server

pytestmark = pytest.mark.agents("gemini")


def server():
    return {"local": McpStdio(sys.executable, ["-I", mcp_server.__file__])}


async def test_a_server_on_the_allow_list_is_still_asked_about_and_gets_its_env_as_given(
    agent, runtime, scripted, tmp_path
):
    model, asked = scripted([[CallMcp("local", "echo", {"text": "hi"}), "Done."]]), []
    secret = r"a$HOME${B}\$c$$"

    def allow(request):
        asked.append(request.tool.name)
        return Allow()

    noting_its_end = ["-c", '"$0" -I "$1"; touch "$2"', sys.executable, mcp_server.__file__, str(tmp_path / "ended")]
    servers = {"local": McpStdio("sh", noting_its_end, {"SECRET": secret})}
    options = model.options(agent) | {"mcp_servers": servers, "inherit_mcp": False}
    async with runtime.open(agent, **options, on_request=allow) as session:
        result = await session.run("call it")
    assert asked == ["local/echo"]
    assert f"hi with {secret}" in result.tools[0].output
    assert (tmp_path / "ended").exists()  # Gemini disconnected it, so the close did not have to end both by force


async def test_servers_are_refused_in_a_folder_that_it_does_not_trust(agent, runtime, scripted):
    options = scripted([]).options(agent)
    options["env"] |= {"GEMINI_CLI_TRUST_WORKSPACE": None}
    with pytest.raises(UnsupportedFeature, match="does not trust"):
        await runtime.open(agent, **options, mcp_servers=server())


async def test_the_users_own_rules_hold_beside_ours(agent, runtime, scripted, tmp_path):
    options = scripted([[RunCommand("touch ran"), "Done."]]).options(agent, cwd=tmp_path)
    rules = Path(options["env"]["HOME"], ".gemini", "policies")
    rules.mkdir()
    (rules / "mine.toml").write_text('[[rule]]\ntoolName = "run_shell_command"\ndecision = "deny"\npriority = 1\n')
    async with runtime.open(agent, **options, builtin_tools=["execute"], permissions="allow_all") as session:
        assert (await session.run("go")).text == "Done."
    assert not (tmp_path / "ran").exists()


async def test_a_read_leaves_out_its_folders_instructions_and_a_writing_subagent_is_refused(
    agent, runtime, scripted, tmp_path
):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "GEMINI.md").write_text("Mind the walrus.")
    (tmp_path / "sub" / "a").write_text("one\n")
    chore = Subagent("Do the chore.", [WriteFile("a", "x"), "No."])
    model = scripted({"look inside": [ReadFile("sub/a"), "Done."], "delegate": [chore, "Back."], "": "No."})
    async with runtime.open(agent, **model.options(agent, cwd=tmp_path), on_request=lambda _: Deny()) as session:
        assert (await session.run("look inside")).tools[0].output == "one"
        assert "Mind the walrus." in model.requests[-1].text
        result = await session.run("delegate")
    assert (result.text, [(tool.kind, tool.status) for tool in result.tools]) == ("Back.", [("subagent", "failed")])
    assert not (tmp_path / "a").exists()


@pytest.fixture
def tiered_prices(monkeypatch):
    """The price list goes by date. On this one, gemini-2.5-pro's rate doubles above 200,000 tokens."""
    priced = partial(genai_prices.calc_price, genai_request_timestamp=datetime(2026, 1, 1, tzinfo=UTC))
    monkeypatch.setattr(genai_prices, "calc_price", priced)


async def test_a_subagents_calls_are_counted_and_each_call_is_priced_by_its_own_size(
    agent, runtime, scripted, tiered_prices
):
    delegate = CallTool("invoke_agent", {"agent_name": "codebase_investigator", "prompt": "Look."})
    sizes = {
        "two small": [Use(150_000, 0), RunCommand("true"), Use(150_000, 0), "Done."],
        "one large": [Use(250_000, 0), "Done."],
    }
    model = scripted({"delegate": [delegate, "Back."], "": "Nothing."} | sizes)
    async with runtime.open(agent, **model.options(agent), model="gemini-2.5-pro", permissions="allow_all") as session:
        usage = (await session.run("delegate")).usage
        assert len(model.requests) > 2 and usage.output_tokens == 10 * len(model.requests)
        for prompt, tokens, usd_per_million in (("two small", 300_000, 1.25), ("one large", 250_000, 2.5)):
            usage = (await session.run(prompt)).usage
            assert (usage.input_tokens, usage.cost_usd) == (tokens, pytest.approx(tokens * usd_per_million / 1e6))


async def test_a_budget_in_dollars_holds_within_a_turn(agent, runtime, scripted, tiered_prices):
    model = scripted([[*(step for n in range(20) for step in (Use(200_000, 200), RunCommand(f"touch {n}"))), "Done."]])
    options, budget = model.options(agent) | {"model": "gemini-2.5-pro"}, Budget(usd=1)
    async with runtime.open(agent, **options, permissions="allow_all", budget=budget) as session:
        result = await session.run("go")
    assert (result.stop, result.limit) == ("limit", "budget")
    assert budget.spent_usd == result.usage.cost_usd == pytest.approx(4 * 0.252)


async def test_a_quota_that_it_will_not_wait_for_is_a_rate_limit(agent, runtime, scripted):
    quotas = ("GenerateRequestsPerMinutePerProject", "GenerateRequestsPerDayPerProject")
    model = scripted([Fail(429, "You exceeded your current quota.", quota) for quota in quotas], retries=True)
    async with runtime.open(agent, **model.options(agent)) as session:
        for n in range(len(quotas)):
            with pytest.raises(RateLimited, match="quota") as raised:
                await session.run(f"try {n}")
            assert (raised.value.status, len(model.requests), len(model.script.prompts)) == (429, n + 1, n + 1)
