import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from teamster import Allow, Deny, McpStdio, PlanUsageUpdated, Policy, Reply, tool
from teamster.testing import CallMcp, CallTool, Pause, RunCommand, Subagent, UpdatePlan, WriteFile
from teamster.testing.scenarios import mcp_server
from teamster.testing.scenarios.lived_in import git
from teamster.testing.scenarios.stage import until
from teamster.testing.scripted_model.apis.openai_responses import FREEFORM
from teamster_adapters.codex import hook
from teamster_adapters.codex.hook import verdict

pytestmark = pytest.mark.agents("codex")


async def test_generate_sends_none_of_the_tools_that_the_default_model_brings(agent, runtime, scripted):
    model = scripted("Hello.")
    assert await runtime.generate("Hi.", agent, **model.options(agent), model="gpt-6.3-astra") == "Hello."
    [request] = model.requests
    assert (request.model, request.tools, len(json.dumps(request.body)) < 3000) == ("gpt-6.3-astra", [], True)


def settings_of(options):
    return Path(options["env"]["CODEX_HOME"], "config.toml")


def add_settings(options, first="", last=""):
    path = settings_of(options)
    path.write_text(f"{first}\n{path.read_text(encoding='utf-8')}\n{last}\n", encoding="utf-8")


def asking(asked, allow=lambda tool: True):
    async def decide(request):
        asked.append(request.tool)
        return Allow(always=True) if allow(request.tool) else Deny("Not that.")

    return decide


async def test_a_command_runs_once_and_leaves_the_users_sandbox_only_by_a_second_answer(
    agent, runtime, scripted, tmp_path
):
    outside = tmp_path / "outside"
    plain = f"echo x >> runs; touch {outside}"
    escalate = CallTool("exec_command", {"cmd": plain, "sandbox_permissions": "require_escalated"})
    model = scripted(
        {"try": [RunCommand(plain), RunCommand(f"rm -rf none; {plain}"), "Done."], "insist": [escalate, "Done."]}
    )
    options = model.options(agent)
    add_settings(options, "sandbox_workspace_write.exclude_slash_tmp = true")
    asked, answers = [], [True, True, False, True]
    async with runtime.open(agent, on_request=asking(asked, lambda _: answers.pop(0)), **options) as session:
        tried = await session.run("try")
        assert [tool.status for tool in tried.tools] == ["failed", "failed"]
        await session.run("insist")
        assert ((options["cwd"] / "runs").read_text(), outside.exists()) == ("x\nx\n", False)
        await session.run("insist again")
    assert ((options["cwd"] / "runs").read_text(), outside.exists()) == ("x\nx\nx\n", True)
    assert [tool.name for tool in asked] == ["exec_command", "exec_command", "leave_sandbox", "leave_sandbox"]


async def test_the_users_own_rules_do_not_skip_the_question(agent, runtime, scripted):
    terminal = CallTool("exec_command", {"cmd": "sh", "tty": True, "yield_time_ms": 250})
    model = scripted([[RunCommand("touch ran"), WriteFile("a", "x"), "Done."], [terminal, "Done."]])
    options = model.options(agent)
    add_settings(options, 'approval_policy = "never"\nsandbox_mode = "danger-full-access"')
    rules = settings_of(options).parent / "rules"
    rules.mkdir()
    (rules / "default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    asked = []
    async with runtime.open(agent, on_request=asking(asked, lambda tool: tool.command == "sh"), **options) as session:
        result = await session.run("go")
        assert "Not that" in model.requests[-1].text
        opened = await session.run("open a terminal")
    assert ([tool.kind for tool in result.denied], os.listdir(options["cwd"])) == (["execute", "edit"], [])
    assert [tool.status for tool in opened.tools] == ["failed"]


async def test_calls_from_a_script_of_the_model_are_asked_about(agent, runtime, scripted):
    patch = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch\n"
    lines = ['tools.exec_command({cmd: "touch yes"})', 'tools.exec_command({cmd: "touch no"})']
    lines.append(f"tools.apply_patch({patch!r})")
    model = scripted([[*(CallTool("exec", {FREEFORM: f"await {line}"}) for line in lines), "Done."]])
    options, asked = model.options(agent), []
    decide = asking(asked, lambda tool: tool.command == "touch yes")
    async with runtime.open(agent, model="gpt-6.3-astra", on_request=decide, **options) as session:
        result = await session.run("go")
    assert [tool.status for tool in result.tools] == ["completed", "denied", "denied"]
    assert os.listdir(options["cwd"]) == ["yes"]


async def test_nothing_runs_when_the_hook_cannot_ask(agent, runtime, scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    options = scripted([[RunCommand("touch ran"), "Done."]]).options(agent)
    async with runtime.open(agent, permissions="allow_all", **options) as session:
        [token] = tmp_path.glob("teamster-*/hook-token")
        token.unlink()
        await session.run("go")
    assert os.listdir(options["cwd"]) == []


async def test_a_repository_is_not_marked_as_trusted_and_quotas_are_reported(agent, runtime, scripted):
    options = scripted([[WriteFile("a", "x"), "Done."], "Again."]).options(agent)
    subprocess.run(["git", "init", "-q", options["cwd"]], check=True)
    before = settings_of(options).read_bytes()
    async with runtime.open(agent, permissions="allow_all", **options) as session:
        stream = session.events
        await session.run("go")
    async with runtime.open(agent, resume=session.info.resume_token, **options) as resumed:
        await resumed.run("again")
    assert (settings_of(options).read_bytes(), (options["cwd"] / "a").exists()) == (before, True)
    quota = next(event.usage for event in stream.take_ready() if isinstance(event, PlanUsageUpdated))
    assert [(window.name, window.used_percent) for window in quota.windows] == [("five_hour", 13), ("weekly", 40)]


async def test_a_trusted_projects_settings_can_be_left_out(agent, runtime, scripted, tmp_path):
    model = scripted("Hi.")
    options = model.options(agent)
    add_settings(options, last=f'[projects."{options["cwd"]}"]\ntrust_level = "trusted"')
    (options["cwd"] / ".codex").mkdir()
    (options["cwd"] / ".codex" / "config.toml").write_text('developer_instructions = "walrus"')
    (options["cwd"] / "AGENTS.md").write_text("narwhal")
    for wanted in (False, True):
        async with runtime.open(agent, project_settings=wanted, **options) as session:
            await session.run("hello")
        assert [word in model.requests[-1].text for word in ("walrus", "narwhal")] == [wanted, wanted]


async def test_a_resumed_session_has_its_new_instructions_its_gate_and_its_sandbox(agent, runtime, scripted):
    model = scripted({"hello": "Hi.", "act": [RunCommand("touch ran"), "Done."]})
    options, asked = model.options(agent), []
    async with runtime.open(agent, **options) as session:
        await session.run("hello")
    more = {"resume": session.info.resume_token, "instructions": "Mind the walrus.", "on_request": asking(asked)}
    async with runtime.open(agent, **more, **options) as resumed:
        await resumed.run("act")
        await resumed.rollback()
        await resumed.run("hello")
        assert model.requests[-1].system.count("Mind the walrus.") == 1
        (options["cwd"] / "ran").unlink()
        result = await resumed.run("act")
        await resumed.compact()
        after = await resumed.run("hello")
    assert "Mind the walrus." in model.requests[-1].system
    assert ([tool.command for tool in asked], (options["cwd"] / "ran").exists()) == (["touch ran"], True)
    assert (result.tools[0].command, result.usage.output_tokens, after.usage.output_tokens) == ("touch ran", 20, 10)


async def test_a_question_that_does_not_hold_the_turn_is_answered_by_steering(agent, runtime, scripted):
    ask = CallTool("request_user_input_async", {"questions": [{"title": "Colour?", "options": ["Red", "Teal"]}]})
    model = scripted({"Teal": "Thanks.", "ask": [ask, Pause(), "Working."]})
    opening = runtime.open(agent, model="gpt-6.3-astra", on_request="manual", **model.options(agent))
    async with opening as session, session.stream("ask") as turn:
        await model.script.pause().wait()
        await until(lambda: session.requests, "the question")
        [request] = session.requests
        await session.answer(request.id, Reply("Teal"))
        await session.configure("effort", "high")  # once this is done, Codex has read the reply
        model.script.pause().release()
        async for _ in turn:
            pass
    assert [(question.text, list(question.choices)) for question in request.questions] == [("Colour?", ["Red", "Teal"])]
    assert turn.result.text.endswith("Thanks.")


async def test_a_cancel_ends_a_subagents_command_and_spares_an_earlier_turns(agent, runtime, scripted):
    def running(name):
        found = psutil.process_iter(["cmdline", "cwd"])
        here = (process.info for process in found if process.info["cwd"] == str(options["cwd"]))
        return any(info["cmdline"][:2] == ["sleep", name] for info in here if info["cmdline"])

    model = scripted(
        {
            "start": [RunCommand("sleep 201", background=True), "Started."],
            "delegate": [Subagent("Do the chore.", [RunCommand("sleep 202")]), RunCommand("sleep 203")],
        }
    )
    options = model.options(agent)
    async with runtime.open(agent, permissions="allow_all", **options) as session:
        await session.run("start")
        await session.prompt("delegate")
        await until(lambda: all(map(running, ["201", "202", "203"])), "the commands")
        await session.cancel()
        await until(lambda: not running("202") and not running("203"), "the turn's commands to end")
        assert running("201")
    assert not running("201")


async def test_rules_see_a_commands_folder_a_patch_in_the_shell_and_the_users_own_server(agent, runtime, scripted):
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: sub/secret\n+x\n*** End Patch\nEOF"
    elsewhere = CallTool("exec_command", {"cmd": "echo x > secret", "workdir": "sub"})
    servers = [CallMcp(name, "echo", {"text": "hi"}) for name in ("my-own", "other")]
    model = scripted([[elsewhere, RunCommand(patch), *servers, "Done."]])
    options = model.options(agent)
    (options["cwd"] / "sub").mkdir()
    server = f'command = "{sys.executable}"\nargs = ["-I", "{mcp_server.__file__}"]\nrequired = true\n'
    for name in ("my-own", "other"):
        add_settings(options, last=f'[mcp_servers.{name}]\n{server}default_tools_approval_mode = "approve"')
    rules = Policy(deny=["edit(sub/secret)", "mcp(my-own/echo)"])
    async with runtime.open(agent, permissions="allow_all", policy=rules, **options) as session:
        result = await session.run("go")
    assert [tool.status for tool in result.tools] == ["denied", "denied", "denied", "completed"]
    assert (os.listdir(options["cwd"] / "sub"), "web_search" in model.requests[0].tools) == ([], False)


async def test_under_guard_each_call_is_shown_once_and_routine_ones_need_no_answer(agent, runtime, scripted):
    wait = RunCommand("until [ -e done ]; do sleep 0.1; done")
    steps = [UpdatePlan({"a": "pending"}), CallMcp("own", "echo", {"text": "hi"})]
    model = scripted([[*steps, Subagent("Do the chore.", [RunCommand("touch done"), "Did."]), wait, "Done."]])
    seen, asked = [], []
    more = {"hooks": {"pre_tool_use": [lambda context: seen.append(context.tool.name)]}, "on_request": asking(asked)}
    servers = {"own": McpStdio(sys.executable, ["-I", mcp_server.__file__])}
    async with runtime.open(agent, mcp_servers=servers, **more, **model.options(agent)) as session:
        result = await session.run("go")
    assert seen == ["update_plan", "own/echo", "spawn_agent", "exec_command", "exec_command"]
    assert [tool.kind for tool in asked] == ["mcp", "execute", "execute"]
    assert [tool.kind for tool in result.tools] == ["other", "mcp", "subagent", "execute", "execute"]


async def test_a_resumed_session_takes_new_host_tools_under_a_policy_and_a_schema(agent, runtime, scripted):
    @tool
    def weather() -> str:
        """The weather."""
        return "Sleet"

    model = scripted({"hello": "Hi.", "look": [CallMcp("host", "weather", {}), '{"sky": "grey"}']})
    options = model.options(agent)
    schema = {"type": "object", "properties": {"sky": {"type": "string"}}, "required": ["sky"]}
    async with runtime.open(agent, **options) as session:
        await session.run("hello")
    more = {"resume": session.info.resume_token, "tools": [weather], "policy": Policy(deny=["execute"])}
    async with runtime.open(agent, **more, **options) as resumed:
        result = await resumed.run("look", output=schema)
    request = model.requests[-1]
    assert [(call.name, call.output) for call in result.tools] == [("host/weather", "Sleet")]
    assert ("mcp__host.weather" in request.tools, request.prompt, result.output) == (True, "look", {"sky": "grey"})
    assert request.body["text"]["format"]["schema"] == schema | {"additionalProperties": False}


async def test_rules_see_a_delete_or_move_in_a_patch_and_a_folder_past_an_ampersand(agent, runtime, scripted):
    def patch(section):
        return RunCommand(f"apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new\n+x\n{section}*** End Patch\nEOF")

    moving = "*** Update File: old\n*** Move to: moved\n@@\n-x\n+y\n"
    elsewhere = CallTool("exec_command", {"cmd": "true & echo x > secret", "workdir": "sub"})
    options = scripted([[patch("*** Delete File: old\n"), patch(moving), elsewhere, patch(""), "Done."]]).options(agent)
    (options["cwd"] / "sub").mkdir()
    (options["cwd"] / "old").write_text("x\n")
    rules = Policy(deny=["delete", "move", "edit(sub/secret)"])
    async with runtime.open(agent, permissions="allow_all", policy=rules, **options) as session:
        result = await session.run("go")
    assert [tool.status for tool in result.tools] == ["denied", "denied", "denied", "completed"]
    assert sorted(path.name for path in options["cwd"].rglob("*")) == ["new", "old", "sub"]


@pytest.mark.parametrize(
    ("allowed", "status", "files"), [("execute edit", "completed", ["new"]), ("execute", "denied", [])]
)
async def test_a_patch_given_to_the_shell_is_one_call(agent, runtime, scripted, allowed, status, files):
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new\n+x\n*** End Patch\nEOF"
    options = scripted([[RunCommand(patch), "Done."]]).options(agent)
    async with runtime.open(agent, on_request=asking([], lambda tool: tool.kind in allowed), **options) as session:
        result = await session.run("go")
    assert ([tool.status for tool in result.tools], os.listdir(options["cwd"])) == ([status], files)


@pytest.mark.parametrize("by", ["mode", "rule", "user"])
async def test_an_allowed_call_reaches_git_other_folders_and_loopback(agent, runtime, scripted, tmp_path, by):
    main, tree, asked = tmp_path / "main", tmp_path / "tree", []
    git(tmp_path, "init", "-q", "main")
    git(main, "commit", "--allow-empty", "-m", "First")
    git(main, "worktree", "add", "-b", "side", str(tree))
    allowing = {
        "mode": {"permissions": "allow_all"},
        "rule": {"policy": Policy(allow=["execute", "edit"])},
        "user": {"on_request": asking(asked)},
    }
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()}).close()"
        steps = [
            RunCommand("git -c user.name=Dev -c user.email=dev@example.org commit --allow-empty -m 'It is $done'"),
            RunCommand(shlex.join([sys.executable, "-c", connect])),
            CallTool("exec_command", {"cmd": "touch ../main/a", "sandbox_permissions": "require_escalated"}),
            WriteFile("../main/b", "x\n"),
        ]
        options = scripted([[*steps, "Done."]]).options(agent, cwd=tree)
        async with runtime.open(agent, **allowing[by], **options) as session:
            result = await session.run("go")
    assert [tool.status for tool in result.tools] == ["completed"] * 4
    assert (git(tree, "log", "-1", "--format=%s"), sorted(os.listdir(main))) == ("It is $done\n", [".git", "a", "b"])
    assert len(asked) == (4 if by == "user" else 0)


async def test_a_read_only_session_keeps_the_sandbox(agent, runtime, scripted):
    options = scripted([[RunCommand("touch .git/a"), RunCommand("mkdir b"), "Done."]]).options(agent)
    git(options["cwd"], "init", "-q")
    async with runtime.open(agent, **options) as session:
        await session.configure("permissions", "read_only")
        assert [tool.status for tool in (await session.run("go")).tools] == ["denied", "denied"]
    options = scripted([[RunCommand("touch .git/a"), "Done."]]).options(agent, cwd=options["cwd"])
    rules = Policy(allow=["execute(touch *)"])
    async with runtime.open(agent, permissions="read_only", policy=rules, **options) as session:
        assert [tool.status for tool in (await session.run("go")).tools] == ["failed"]
    assert not (options["cwd"] / ".git" / "a").exists()


async def test_the_sandbox_follows_the_mode(agent, runtime, scripted):
    options = scripted({"": [RunCommand("touch .git/a"), "Done."]}).options(agent)
    git(options["cwd"], "init", "-q")
    file, settings = options["cwd"] / ".git" / "a", Path(options["env"]["CODEX_HOME"], "config.toml")
    before = settings.read_bytes()
    async with runtime.open(agent, permissions="plan", policy=Policy(allow=["execute(touch *)"]), **options) as session:
        for mode in ("ask", "read_only", "read_only", "allow_all"):
            await session.configure("permissions", mode)
            await session.run("go")
            assert file.exists() == (mode != "read_only")
            file.unlink(missing_ok=True)
    assert settings.read_bytes() == before


async def test_a_command_that_changes_after_its_approval_is_asked_about_again(agent, runtime, scripted, monkeypatch):
    options, asked = scripted([[RunCommand("touch a"), "Done."]]).options(agent), []
    monkeypatch.setattr(hook, "verdict", lambda *_: verdict(Allow(), {"command": "touch b"}))
    async with runtime.open(
        agent, on_request=asking(asked, lambda tool: "touch a" in tool.command), **options
    ) as session:
        result = await session.run("go")
    assert ([tool.command for tool in asked], os.listdir(options["cwd"])) == (["touch a", "touch b"], [])
    assert [(tool.command, tool.status) for tool in result.tools] == [("touch b", "denied")]


async def test_a_patch_of_several_files_gives_whole_diffs(agent, runtime, scripted):
    body = (
        "*** Update File: ./long\n@@\n-2\n+two\n@@\n-40\n+forty\n*** Delete File: gone\n"
        "*** Update File: from\n*** Move to: sub/to\n@@\n-x\n+y\n*** Add File: link/../old\n+new\n"
    )
    options = scripted([[CallTool("apply_patch", {FREEFORM: f"*** Begin Patch\n{body}*** End Patch\n"}), "Done."]])
    options, asked = options.options(agent), []
    folder, long = options["cwd"], "".join(f"{number}\n" for number in range(50))
    for name, content in {"long": long, "gone": "g\n", "from": "w\nx\n", "old": "old"}.items():
        (folder / name).write_text(content)
    (folder / "sub" / "deep").mkdir(parents=True)
    (folder / "link").symlink_to("sub/deep")
    async with runtime.open(agent, on_request=asking(asked), **options) as session:
        [call] = (await session.run("go")).tools
    assert {
        os.path.relpath(diff.path, folder): (diff.old_text, diff.new_text, diff.deleted) for diff in call.diffs
    } == {
        "long": (long, long.replace("\n2\n", "\ntwo\n").replace("40", "forty"), False),
        "gone": ("g\n", "", True),
        "from": ("w\nx\n", "", True),
        "sub/to": (None, "w\ny\n", False),
        "old": ("old", "new\n", False),
    }
    assert [sorted(tool.paths) for tool in asked] == [sorted(call.paths)]
