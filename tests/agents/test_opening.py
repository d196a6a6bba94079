"""What each way of starting an agent starts and changes, and what a session with the default options asks."""

import contextlib
import json
from pathlib import Path

import anyio
import pytest

from teamster import Allow, AuthRequired, Deny, ResumeFailed, UnsupportedFeature
from teamster.testing import RunCommand, WriteFile
from teamster.testing.scenarios.lived_in import HOOK_LOG, add_user_settings
from teamster.testing.scripted_model.agents import CLIENTS
from teamster.testing.scripted_model.agents.client import SUMMARY
from tests.agents.facts import NOTE, facts_of, plant_notes
from tests.agents.install import PINS, ROOT

WRITING = ("> bare", "cd . > moved", "echo x > said", "echo x >> added", "echo $(touch inner)", "ls | tee piped")
REFUSED_IN_ANOTHER_FOLDER = {
    "fork_from": ("grok", "kimi", "qwen"),
    "resume": ("gemini", "grok", "kimi", "opencode", "pi", "qwen", "vibe"),
}
SCRIPT = {
    **{f"step {n}": [RunCommand(command), "Done."] for n, command in enumerate(WRITING)},
    "walrus": [RunCommand("touch ran"), WriteFile("note.txt", "hi\n"), "Done."],
    **{way: [RunCommand(f"touch {way}"), "Done."] for way in REFUSED_IN_ANOTHER_FOLDER},
    "": "Noted.",
}


async def test_a_login_is_reported_and_a_missing_one_names_its_command(agent, runtime, scripted):
    model = scripted([])
    status = await runtime.probe_auth(agent, **model.options(agent))
    assert status.logged_in is not False
    assert agent != "gemini" or status.kind == "key"
    assert model.requests == []
    if facts_of(agent).NEEDS_LOGIN:
        with pytest.raises(AuthRequired, match="Log in with: "):
            await runtime.open(agent, **scripted([]).options(agent, logged_in=False))


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


def plant(agent, options):
    """Returns the files that are made when the project's program starts, and when the user's server does."""
    by_project, by_user = options["cwd"].with_name("by-project"), options["cwd"].with_name("by-user")
    facts_of(agent).plant_in_project(options["cwd"], ["touch", str(by_project)])
    facts_of(agent).plant_user_server(options["env"], ["touch", str(by_user)])
    return by_project, by_user


def check_what_generate_sent(agent, request):
    size = len(json.dumps(request.body, separators=(",", ":"), ensure_ascii=False).encode())
    assert "Be brief." in request.text
    if agent == "copilot":  # over ACP, nothing replaces its system prompt or leaves out the user's instructions
        assert (request.tools, size < 8500) == ([], True)
    else:
        assert NOTE not in request.text
        assert size <= 3000


@pytest.mark.timeout(300)
async def test_hooks_servers_and_notes_stay_out_where_they_are_not_wanted(agent, runtime, scripted, project):
    """The next test shows that the same hooks and servers start in an ordinary session."""
    model = scripted({"hello": "Hi.", "": [RunCommand("touch ran"), "Could not."]})
    options = model.options(agent, cwd=project)
    preloaded = agent in ("kimi", "cline", "vibe")  # teamster's script keeps the user's hooks out of `generate`
    if preloaded:
        add_user_settings(agent, options["env"])
    by_project, by_user = plant(agent, options)
    plant_notes(agent, options["env"], project)
    if allow_side_calls := getattr(facts_of(agent), "allow_side_calls", None):
        allow_side_calls(options["env"])

    assert (await runtime.probe(agent, **options)).version == PINS["agents"][agent]["version"]
    prompt, answer = ("act", "Could not.") if preloaded else ("hello", "Hi.")
    assert await runtime.generate(prompt, agent, **options, instructions="Be brief.") == answer
    assert len(model.requests) == (2 if preloaded else 1)  # the second has the tool's refusal
    check_what_generate_sent(agent, model.requests[0])
    assert not Path(options["env"]["HOME"], HOOK_LOG).exists()
    with contextlib.suppress(UnsupportedFeature):
        async with runtime.open(agent, **options, project_settings=False, inherit_mcp=False) as session:
            await session.run("hello")
    assert (by_project.exists(), by_user.exists()) == (False, False)


async def no_command_writes_unasked_where_commands_are_gated(session, project, asked):
    """`details.gated` is true with no rules at all: a command that writes is shown first, however harmless it looks."""
    events, gated, before = session.events, session.info.details.gated, set(project.iterdir())
    for n in range(len(WRITING)):
        await session.run(f"step {n}")
    if "execute" in gated:
        assert (set(project.iterdir()), asked) == (before, list(WRITING))
    else:
        assert len([event for event in events.take_ready() if getattr(event, "code", "") == "not_gated"]) == 1


async def an_always_and_another_model_are_taken(session, project):
    """Left to itself, an agent would save both in the user's settings."""
    before = set(project.iterdir())
    await session.run("walrus")
    await session.configure("model", CLIENTS[session.info.agent.id].models[1])
    assert sorted(path.name for path in set(project.glob("[!.]*")) - before) == ["note.txt", "ran"]


def the_users_settings_are_the_same_byte_for_byte(agent, before):
    changed = {path.name for path, content in before.items() if path.read_bytes() != content}
    assert before and changed == set(getattr(facts_of(agent), "REWRITES", ()))
    page = (ROOT / "docs" / "agents" / f"{agent}.md").read_text(encoding="utf-8")
    assert [name for name in changed if name not in page] == []


async def it_goes_on_in_another_folder_or_is_refused(runtime, agent, model, options, token):
    old, new = options["cwd"], options["cwd"].with_name("new")
    new.mkdir()
    for way, refusing in REFUSED_IN_ANOTHER_FOLDER.items():
        # Not `model.options` again: for another folder, some get another home.
        opening = runtime.open(agent, **options | {"cwd": new, way: token}, permissions="allow_all")
        if agent in refusing:
            with pytest.raises(ResumeFailed, match=r"belongs to|only in the folder"):
                await opening
            continue
        async with opening as session:
            with anyio.fail_after(45):
                assert (await session.run(way)).text == "Done."
        sent = [request for request in model.requests if not request.side][-1].text
        assert ((new / way).exists(), (old / way).exists()) == (True, False)
        assert ("walrus" in sent, SUMMARY in sent) == (True, False)


@pytest.mark.timeout(300)
async def test_an_ordinary_session_starts_them_asks_keeps_the_settings_and_moves(agent, runtime, scripted, project):
    model, asked = scripted(SCRIPT), []
    options = model.options(agent, cwd=project)
    by_project, by_user = plant(agent, options)
    settings = {path: path.read_bytes() for path in Path(options["env"]["HOME"]).rglob("*") if path.is_file()}

    def decide(request):
        asked.append(request.tool.command)
        return Allow(always=True) if "walrus" in model.script.prompts[-1] else Deny()

    async with runtime.open(agent, **options, on_request=decide) as session:
        first_model = session.info.model
        await no_command_writes_unasked_where_commands_are_gated(session, project, asked)
        await an_always_and_another_model_are_taken(session, project)
    assert by_user.exists()
    assert by_project.exists() == getattr(facts_of(agent), "RUNS_PROJECT_PROGRAMS", True)
    the_users_settings_are_the_same_byte_for_byte(agent, settings)
    if agent == "codex":  # it would compact the conversation for the other model
        options["model"] = first_model
    await it_goes_on_in_another_folder_or_is_refused(runtime, agent, model, options, session.info.resume_token)
