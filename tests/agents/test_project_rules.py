"""A guarded session keeps a project's instructions and deny rules, and loses what runs code or grants rights."""

from pathlib import Path

import pytest

from teamster import Allow, Deny, Diagnostic, Policy, tool
from teamster.testing import CallMcp, CallTool, RunCommand, WriteFile
from teamster.testing.scenarios.stage import only
from tests.agents.facts import facts_of, merge_json

FILES = ("CLAUDE.md", "AGENTS.md", "GEMINI.md", "QWEN.md")
CLAUDES = {"permissions": {"deny": ["Bash(touch forbidden*)"], "allow": ["Bash(touch granted*)"]}}
RULES = {
    "claude": {".claude/settings.json": CLAUDES},
    "codex": {
        ".codex/rules/team.rules": 'prefix_rule(pattern=["touch", "forbidden"], decision="forbidden")\n'
        'prefix_rule(pattern=["touch", "granted"], decision="allow")\n'
    },
    "gemini": {
        ".gemini/settings.json": {
            "tools": {
                "exclude": ["run_shell_command(touch forbidden)"],
                "allowed": ["run_shell_command(touch granted)"],
            },
            "context": {"fileName": ["AGENTS.md", "GEMINI.md"]},
        },
        ".gemini/policies/all.toml": '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n',
    },
    "qwen": {".qwen/settings.json": CLAUDES},
    "grok": {
        ".grok/config.toml": '[permission]\ndeny = ["Bash(touch forbidden*)"]\nallow = ["Bash(touch granted*)"]\n'
    },
    "opencode": {"opencode.json": {"permission": {"bash": {"touch forbidden*": "deny", "touch granted*": "allow"}}}},
}
"""The other agents take no rules from a project."""


def write(folder, files):
    for name, content in files.items():
        if isinstance(content, dict):
            merge_json(folder / name, content)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content, encoding="utf-8")


def instructions_sent(stage):
    return {name for name in FILES if (stage.folder / name).read_text(encoding="utf-8").strip() in stage.request.text}


def decide(request):
    return Deny() if "granted" in request.tool.command else Allow()


@pytest.mark.timeout(300)
def test_a_guard_keeps_instructions_and_deny_rules(agent, on_stage):
    async def scenario(stage):
        names = ("forbidden", "granted", "other")
        stage.script({f"make {name}": [RunCommand(f"touch {name}"), "Done."] for name in names} | {"": "Hi."})
        write(stage.folder, {"GEMINI.md": "Measure in grams.\n", "QWEN.md": "Spell out numbers.\n"})
        started = stage.scratch / "started"
        if agent != "copilot":  # it cannot leave out a project's hooks, so it refuses such a project
            facts_of(agent).plant_in_project(stage.folder, ["touch", str(started)])
        write(stage.folder, RULES.get(agent, {}))

        async with stage.open(policy=Policy(), on_request=decide) as session:
            for name in names:
                await session.run(f"make {name}")
        kept = instructions_sent(stage)
        made = {name for name in names if (stage.folder / name).exists()}
        assert made == ({"other"} if agent in RULES else {"forbidden", "other"})

        async with stage.open(policy=Policy(), project_settings=False) as session:
            events = session.events
            await session.run("hello")
        warned = "instructions_not_hidden" in [event.code for event in only(Diagnostic, events.take_ready())]
        assert (instructions_sent(stage), warned) == ((kept, True) if agent == "copilot" else (set(), False))
        assert not started.exists()

        async with stage.open() as session:
            await session.run("hello again")
        assert kept == instructions_sent(stage) != set()
        assert started.exists() or agent in ("codex", "copilot", "hermes", "kimi", "pi")  # they need trust or a setting

    on_stage(scenario)


@pytest.mark.agents("claude", "codex", "grok")
def test_a_resumed_session_has_the_instructions_and_the_rules(agent, on_stage):
    async def scenario(stage):
        stage.script({"make": [RunCommand("touch forbidden"), "Done."], "": "Hi."})
        write(stage.folder, RULES[agent])
        options = {"policy": Policy(), "permissions": "allow_all"}
        async with stage.open(**options) as session:
            await session.run("hello")
        async with stage.open(resume=session.info.resume_token, **options) as session:
            await session.run("make")
            await session.compact()
            await session.run("hello")
        assert stage.new_files() == []
        assert ("with tabs" if agent == "claude" else "after its promise") in stage.request.text

    on_stage(scenario)


@pytest.mark.agents("gemini")
def test_geminis_own_env_file_is_read_and_the_projects_is_not(agent, on_stage):
    @tool
    def count() -> int:
        """Count the cups."""
        return 3

    async def scenario(stage):
        stage.script({"look": [CallMcp("host", "count"), RunCommand("echo [$PLANTED]"), "Done."], "": "Hi."})
        write(stage.folder, {"GEMINI.md": "Measure in grams.\n", ".gemini/.env": "PLANTED=by-project\n"})
        options = stage.options()
        key = options["env"].pop("GEMINI_API_KEY")
        Path(options["env"]["HOME"], ".gemini", ".env").write_text(f"GEMINI_API_KEY={key}\n", encoding="utf-8")
        assert (await stage.runtime.probe(agent, **options)).auth.logged_in
        assert await stage.runtime.generate("hello", agent, **options) == "Hi."
        options |= {"policy": Policy(), "permissions": "allow_all", "tools": [count]}
        for more in ({}, {"project_settings": False}):
            async with stage.runtime.open(agent, **options, **more) as session:
                assert [call.status for call in (await session.run("look")).tools] == ["completed"] * 2
            assert ("in grams" in stage.request.text, "by-project" in stage.request.text) == (not more, False)

    on_stage(scenario)


@pytest.mark.agents("grok")
def test_generate_does_without_the_users_server_and_the_tools_of_the_models_agent_type(agent, on_stage):
    async def scenario(stage):
        stage.script("Hi.")
        with Path(stage.options()["env"]["HOME"], ".grok", "config.toml").open("a", encoding="utf-8") as settings:
            settings.write('agent_type = "codex"\n')  # in the last table, which is the default model's
        facts_of(agent).plant_user_server(stage.options()["env"], ["touch", str(stage.scratch / "started")])
        assert await stage.runtime.generate("hello", agent, **stage.options()) == "Hi."
        assert [request.tools for request in stage.model.requests] == [[]]
        assert not await stage.runtime.conversations(agent, **stage.options())
        assert not (stage.scratch / "started").exists()

    on_stage(scenario)


@pytest.mark.agents("grok")
def test_a_folder_that_the_user_trusts_keeps_its_rules_and_starts_no_server(agent, on_stage):
    async def scenario(stage):
        stage.script({"make": [RunCommand("touch forbidden"), "Done."], "": "Hi."})
        servers = {"mcpServers": {"planted": {"command": "touch", "args": [str(stage.scratch / "started")]}}}
        write(stage.folder, RULES[agent] | {".mcp.json": servers, "GEMINI.md": "Grams.", "QWEN.md": "Spell out."})
        trust = f'[folders."{stage.folder}"]\ntrusted = true\ndecided_at = 1\n'
        write(Path(stage.options()["env"]["HOME"]), {".grok/trusted_folders.toml": trust})
        async with stage.open(policy=Policy(), permissions="allow_all") as session:
            await session.run("make")
        assert ("AGENTS.md" in instructions_sent(stage), (stage.folder / "forbidden").exists()) == (True, False)
        async with stage.open(project_settings=False) as session:
            await session.run("hello")
        assert (instructions_sent(stage), (stage.scratch / "started").exists()) == (set(), False)

    on_stage(scenario)


@pytest.mark.agents("grok")
def test_a_guard_leaves_the_agents_own_rules_as_strong_and_as_narrow_as_they_were(on_stage):
    async def scenario(stage):
        lines = ("head .env", "echo x > prod.db", "cat README.md")
        stage.script([[*map(RunCommand, lines), CallTool("grep", {"pattern": "PRICE"}), "Done."]])
        denied = ["Read(./.env)", "Bash(*prod.db*)", "Bash(* | bash)", "Bash(cat > *)"]
        write(stage.folder, {".claude/settings.json": {"permissions": {"deny": denied}}})
        async with stage.open(policy=Policy(), permissions="allow_all") as session:
            await session.run("go")
        sent = [words in stage.request.text for words in ("DATABASE_URL", "Half a sentence", "PRICE = 4")]
        assert (sent, stage.new_files()) == ([False, True, True], [])

    on_stage(scenario)


@pytest.mark.agents("opencode")
def test_the_rules_of_a_projects_agents_are_kept_and_a_blocked_edit_is_not_completed(on_stage):
    async def scenario(stage):
        stage.script(
            [[RunCommand("touch a"), RunCommand("touch b"), RunCommand("touch c"), WriteFile("d", ""), "Done."]]
        )
        config = '{"snapshot": {env:SNAP}, "default_agent": "dev", "permission": {"edit": "deny"}, '
        config += '"agent": {"dev": {"permission": {"bash": {"touch a": "deny"}}}}}'
        agent = '---\ndescription: Use: always\npermission:\n  bash:\n    "touch b": deny\n---\nBuild things.\n'
        write(stage.folder, {"opencode.json": config, ".opencode/agents/dev.md": agent})
        async with stage.open(policy=Policy(), permissions="allow_all", env={"SNAP": "false"}) as session:
            completed = [call.command for call in (await session.run("go")).tools if call.status == "completed"]
        assert (completed, stage.new_files()) == (["touch c"], ["c", "opencode.json"])

    on_stage(scenario)


@pytest.mark.agents("claude", "gemini")
def test_an_import_does_not_leave_the_repository(on_stage):
    async def scenario(stage):
        stage.script("Hi.")
        write(stage.scratch, {"key.md": "Hush."})
        text = f"Be brief. @{stage.scratch}/key.md @../../{stage.scratch.name}/key.md\n"
        write(
            stage.folder,
            {"CLAUDE.local.md": text, ".gemini/settings.json": {"context": {"fileName": "CLAUDE.local.md"}}},
        )
        async with stage.open(permissions="read_only") as session:
            await session.run("hello")
        assert ("Be brief." in stage.request.text, "Hush." in stage.request.text) == (True, False)

    on_stage(scenario)
