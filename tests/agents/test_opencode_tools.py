"""What opencode's tools and failures are reported as."""

import os
from pathlib import Path

import pytest

from teamster import Policy, TurnFailed
from teamster.testing import CallTool, EditFile, ReadFile, RunCommand, Subagent, Use
from teamster.testing.scripted_model.agents import files

pytestmark = pytest.mark.agents("opencode")
SESSIONS = [{"permissions": "allow_all"}, {"permissions": "allow_all", "policy": Policy(deny=["edit(secret)"])}]


@pytest.mark.timeout(300)
async def test_outputs_have_no_wrapping_also_in_a_subagent(agent, runtime, scripted):
    stopped = "\n\n<shell_metadata>\nUser aborted the command\n</shell_metadata>"
    work = [
        (CallTool("bash", {"command": "true", "workdir": "sub"}), ("completed", 0, "")),
        (RunCommand("printf '(no output)'"), ("completed", 0, "(no output)")),
        (RunCommand(f"printf 'a{stopped}'"), ("completed", 0, f"a{stopped}")),
        (RunCommand("printf 'a\\r\\nb\\r\\n' >&2; exit 7"), ("failed", 7, "a\r\nb")),
        (CallTool("bash", {"command": "echo a; sleep 60", "timeout": 1500}), ("failed", None, "a")),
        (ReadFile("list"), ("completed", None, "1: one\n\n  Line 9: one:")),
        (CallTool("read", {"filePath": "list", "offset": 3, "limit": 1}), ("completed", None, "  Line 9: one:")),
        (ReadFile("empty"), ("completed", None, "")),
        (CallTool("grep", {"pattern": "one"}), ("completed", None, "list:1:1: one\nlist:3:  Line 9: one:")),
        (CallTool("grep", {"pattern": "absent"}), ("completed", None, "")),
    ]
    killed = CallTool("bash", {"command": "kill -9 $$", "timeout": 1500})
    failing = [ReadFile("missing"), EditFile("list", "absent", "x"), killed]
    long = RunCommand("printf '%s\\n' {1..3000}")
    steps = [*(step for step, _ in work), *failing, long, "Did."]
    options = scripted([steps, [Subagent("Do the chore.", steps), "Done."]]).options(agent)
    (options["cwd"] / "list").write_text("1: one\n\n  Line 9: one:\n")
    (options["cwd"] / "empty").touch()
    (options["cwd"] / "sub").mkdir()
    async with runtime.open(agent, permissions="allow_all", **options) as session:
        own = (await session.run("go")).tools
        subagent, *delegated = (await session.run("delegate")).tools
    assert subagent.output == "Did."
    for calls in (own, delegated):
        assert [(call.status, call.exit_code, call.output) for call in calls[: len(work)]] == [
            facts for _, facts in work
        ]
        assert [call.status for call in calls[len(work) : -1]] == ["failed"] * len(failing)
        assert calls[-1].output.endswith("\n3000")
        assert calls[-1].output.replace("\n", "").isdigit()
        assert (calls[0].command, calls[0].paths) == (f"cd {options['cwd'] / 'sub'}; true", ())
        assert calls[6].paths == (str(options["cwd"] / "list"),)


async def test_the_model_gets_the_end_of_an_output_in_whatever_pieces_it_comes(agent, runtime, scripted):
    lines = {  # printf writes each line by itself, and cat all at once
        1000: "printf '%s\\n' {1..1000}",
        30_000: "printf '%s\\n' {1..30000} >&2; exit 1",
        30_001: "printf '%s\\n' {1..30000} > log; cat log; sleep 0.3; echo 30001",
        200_001: "printf '%s\\n' {1..200000} > log; cat log; echo 200001",
    }
    model = scripted([[*map(RunCommand, lines.values()), "Did."]])
    async with runtime.open(agent, permissions="allow_all", **model.options(agent)) as session:
        calls = (await session.run("go")).tools
    sent = [text for role, text in model.requests[-1].messages if role == "tool"]
    for outputs in (sent, [call.output for call in calls]):
        assert [output.split()[-1000:] for output in outputs] == [[*map(str, range(n - 999, n + 1))] for n in lines]


@pytest.mark.parametrize("session_options", SESSIONS, ids=["plain", "guarded"])
async def test_a_patch_keeps_its_paths_and_gives_whole_diffs(agent, runtime, scripted, session_options):
    patch = (
        "*** Begin Patch\n*** Update File: ./long\n@@\n-2\n+two\n@@\n-40\n+forty\n*** Delete File: gone\n"
        "*** Update File: from\n*** Move to: to\n@@\n-x\n+y\n*** Add File: old\n+*** Add File: quoted\n*** End Patch"
    )
    options = scripted([[CallTool("apply_patch", {"patchText": patch}), "Done."]]).options(agent)
    settings = Path(options["env"]["XDG_CONFIG_HOME"], "opencode", "opencode.json")
    files.merge(settings, {"provider": {"fake": {"models": {"gpt-5": {}}}}})  # only such a model gets the tool
    folder, long, changed = options["cwd"], "".join(f"{number}\n" for number in range(50)), []
    for name, content in {"long": long, "gone": "g\n", "from": "w\nx\n", "old": "old"}.items():
        (folder / name).write_text(content)
    hooks = {"file_changed": [lambda context: changed.append(Path(context.path).name)]}
    async with runtime.open(agent, model="fake/gpt-5", hooks=hooks, **session_options, **options) as session:
        [call] = (await session.run("go")).tools
    diffs = {os.path.relpath(diff.path, folder): (diff.old_text, diff.new_text, diff.deleted) for diff in call.diffs}
    assert diffs == {
        "long": (long, long.replace("\n2\n", "\ntwo\n").replace("40", "forty"), False),
        "gone": ("g\n", "", True),
        "from": ("w\nx\n", "", True),
        "to": (None, "w\ny\n", False),
        "old": ("old", "*** Add File: quoted\n", False),
    }
    assert (call.paths, sorted(changed)) == (tuple(str(folder / name) for name in diffs), sorted(diffs))


async def test_answers_that_each_fill_the_context_end_the_turn(agent, runtime, scripted):
    async with runtime.open(agent, **scripted({"": [Use(200_000, 10), "Hi."]}).options(agent)) as session:
        with pytest.raises(TurnFailed) as raised:
            await session.run("go")
    assert raised.value.result.error.kind == "context"
