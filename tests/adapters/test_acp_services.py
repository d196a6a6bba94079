"""The `fs` and `terminal` services, judged by the disk, the processes and what the agent is told."""

import os
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from teamster import Allow, Deny, Launcher, Policy, ProcessExited, RequestOpened, ToolOutputDelta
from teamster_adapters.acp import files
from tests.adapters.puppet import AGENT, ARGS, Puppet, ask, call, finish, prompt, tool
from tests.faults.support import living_in, of, play, until
from tests.platforms import WINDOWS, needs_launcher, needs_modes, needs_sh, needs_symlinks

WAIT, OUTPUT, KILL, RELEASE = (
    call(f"terminal/{name}", terminalId="$terminal") for name in ("wait_for_exit", "output", "kill", "release")
)
SLEEP = """import os, subprocess, sys, time
os.chdir("work")
subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
open("../started", "w").close()
time.sleep(600)"""
STARTED = ["await_file", "started"]


async def open_file(path, flags):
    return os.open(path, flags | (os.O_BINARY if WINDOWS else os.O_NONBLOCK))


OWN_FILES = SimpleNamespace(open_file=open_file)


@pytest.fixture
def puppet(tmp_path):
    puppet = Puppet(tmp_path)
    (puppet.cwd / "work").mkdir()
    return puppet


def shell(line, **params):
    return call("terminal/create", command="/bin/sh", args=["-c", line], **params)


def system_shell(line):
    """Windows has no /bin/sh to run, and gives a whole line to cmd."""
    return call("terminal/create", command=line) if WINDOWS else shell(line)


def python(code, **params):
    return call("terminal/create", command=sys._base_executable, args=["-S", "-c", code], **params)


def write(path, content="new\n"):
    return call("fs/write_text_file", path=path, content=content)


def read(path, **params):
    return call("fs/read_text_file", path=path, **params)


def rules(**given):
    return {"policy": Policy(**given, best_effort=True), "project_settings": True, "permissions": "allow_all"}


def answering(*answers):
    """A handler that gives the answers in turn, and the calls that it was asked about."""
    asked, left = [], list(answers)

    async def handler(request):
        asked.append(request.tool)
        return left.pop(0)

    return handler, asked


async def test_unasked_service_calls_are_tool_calls(runtime, puppet):
    path = puppet.cwd / "deep" / "a.txt"
    handler, asked = answering(Allow(), Allow(), Deny("Not that."))
    line = f"echo {'%WHO%' if WINDOWS else '$WHO $MORE_OF_IT'}&& >&2 echo err&& echo out&& exit 3"
    printed = "me\nerr\nout\n".replace("\n", os.linesep)
    run = system_shell(line), WAIT, OUTPUT, RELEASE, OUTPUT
    async with runtime.open(AGENT, **puppet.options(WHO="me"), on_request=handler) as session:
        steps = write(path, "a\r\nb\nc"), read(path, line=2, limit=1), *run, write(path), read(puppet.cwd / "none")
        events, result = await play(session, prompt(*steps))
    assert path.read_bytes() == b"a\r\nb\nc"
    assert [(each.kind, each.status) for each in result.tools] == [
        ("edit", "completed"),
        ("read", "completed"),
        ("execute", "failed"),
        ("edit", "denied"),
    ]
    assert [each.kind for each in asked] == ["edit", "execute", "edit"]
    ran = result.tools[2]
    assert (ran.command, ran.exit_code, ran.output) == (line, 3, printed.rstrip())
    assert "".join(each.text for each in of(ToolOutputDelta, events)) == printed
    _, content, _, status, output, _, released, denied, missing = puppet.replies
    assert (content, status) == ({"content": "b\n"}, {"exitCode": 3, "signal": None})
    assert output == {"output": printed, "truncated": False, "exitStatus": status}
    assert (released["code"], denied["message"], missing["code"]) == (-32002, "Not that.", -32002)


@needs_sh
async def test_a_call_that_was_allowed_asks_once_and_is_one_step(runtime, puppet):
    path, line = puppet.cwd / "a.txt", "echo 'it is' > b.txt; echo ran"
    path.write_text("old\n")
    handler, asked = answering(Allow(), Allow())
    edit = tool("e", kind="edit", locations=[{"path": path}]), read(path), ask("e"), write(path), finish("e")
    run = (
        tool(kind="execute", rawInput={"command": line}),
        ask(),
        shell(f"cd '{puppet.cwd}' && {line}", env=[{"name": "NO_COLOR", "value": "1"}]),
        WAIT,
        RELEASE,
        finish(content=[{"type": "terminal", "terminalId": "$terminal"}]),
    )
    async with runtime.open(AGENT, **puppet.options(), on_request=handler, max_steps=2) as session:
        result = await session.run(prompt(*edit, *run))
    assert result.stop == "completed"
    assert [each.id for each in asked] == [each.id for each in result.tools] == ["e", "t"]
    assert (path.read_text(), (puppet.cwd / "b.txt").read_text()) == ("new\n", "it is\n")
    assert [(each.old_text, each.new_text) for each in result.tools[0].diffs] == [("old\n", "new\n")]
    assert (result.tools[1].output, result.tools[1].exit_code) == ("ran", 0)


@pytest.mark.parametrize(
    "steps",
    [
        [shell("true; touch x")],
        [shell("cd '/' && true")],
        [shell("true", cwd="/")],
        [shell("cd $(touch x) && true")],
        [shell("true", env=[{"name": "BASH_ENV", "value": "evil.sh"}])],
        [call("terminal/create", command="./sh", args=["-c", "true"])],
        [shell("true"), WAIT, shell("true")],
        [finish(), shell("true")],
        [write("x")],
    ],
)
async def test_an_allowed_command_covers_nothing_else(runtime, puppet, steps):
    handler, asked = answering(Allow(), Deny())
    async with runtime.open(AGENT, **puppet.options(), on_request=handler) as session:
        result = await session.run(prompt(ask(kind="execute", rawInput={"command": "true"}), *steps, finish()))
    assert (len(asked), [each.status for each in result.tools]) == (2, ["completed", "denied"])
    assert "code" in puppet.replies[-1] and not (puppet.cwd / "x").exists()


@pytest.mark.parametrize(("name", "content"), [("b.txt", "new\n"), ("a.txt", "other\n")])
async def test_an_allowed_write_covers_nothing_else(runtime, puppet, name, content):
    handler, asked = answering(Allow(), Deny())
    diff = {"type": "diff", "path": puppet.cwd / "a.txt", "newText": "new\n"}
    async with runtime.open(AGENT, **puppet.options(), on_request=handler) as session:
        await session.run(prompt(ask(kind="edit", content=[diff]), write(puppet.cwd / name, content)))
    assert (len(asked), (puppet.cwd / name).exists()) == (2, False)


@pytest.mark.parametrize(
    ("before", "changes", "content", "covered"),
    [
        (None, [(None, "hello\n")], "hello\nEXTRA\n", False),
        (None, [(None, "")], "EXTRA\n", False),
        ("a\nb\n", [("a", "x")], "x\nb\nEXTRA\n", False),
        ("a\nb\n", [("a", "x")], "x\n", False),
        ("a\nb\n", [("a\n", "")], "EXTRA\n", False),
        ("a\nb\n", [("gone", "x")], "x", False),
        (None, [(None, "hello")], "hello\n", True),
        ("a\nb\n", [("a\nb\n", "x\n")], "x\n", True),
        ("a\nb\nc\n", [("a", "x"), ("c\n", "")], "x\nb\n", True),
        ("a a\n", [("a", "x")], "x x\n", True),
        ("\ufeffa\r\nb\r\n", [("a\nb", "x\ny")], "\ufeffx\r\ny\r\n", True),
    ],
)
async def test_an_allowed_write_covers_just_the_change_shown(runtime, puppet, before, changes, content, covered):
    path, (handler, asked) = puppet.cwd / "a.txt", answering(Allow(), Deny())
    if before:
        path.write_bytes(before.encode())
    diffs = [{"type": "diff", "path": path, "oldText": old, "newText": new} for old, new in changes]
    async with runtime.open(AGENT, **puppet.options(), on_request=handler) as session:
        result = await session.run(prompt(ask(kind="edit", content=diffs), write(path, content)))
    assert (path.read_bytes().decode() if path.exists() else None) == (content if covered else before)
    assert [each.diffs[0].new_text for each in asked[1:]] == ([] if covered else [content])
    assert [each.status for each in result.tools] == ["completed" if covered else "denied"]


async def test_a_call_that_the_agent_never_ends_has_its_service_calls_result(runtime, puppet):
    (puppet.cwd / "a").write_bytes(b"text\n")
    steps = [
        *(ask("1", kind="execute"), system_shell("echo hi&& exit 3"), WAIT, RELEASE),
        *(ask("2", kind="edit", locations=[{"path": "work"}]), write("work")),
        *(tool("3", kind="read", locations=[{"path": "a"}]), read("a")),
        *(ask("4", kind="execute"), python(SLEEP)),
    ]
    async with runtime.open(AGENT, **puppet.options(), permissions="allow_all") as session:
        result = await session.run(prompt(*steps))
    assert [(each.status, each.exit_code, each.output) for each in result.tools] == [
        ("failed", 3, "hi"),
        ("failed", None, f"{puppet.cwd / 'work'} is not a regular file"),
        ("completed", None, "text"),
        ("background", None, None),
    ]


@pytest.mark.parametrize("name", ["gemini-cli", "other"])
async def test_a_missing_file_is_told_in_a_way_that_the_agent_knows(runtime, puppet, name):
    options = puppet.options({"initialize": {"result": {"agentInfo": {"name": name}}}})
    async with runtime.open(AGENT, **options) as session:
        await session.run(prompt(read("none")))
    words = f"Resource not found: {puppet.cwd / 'none'} (ENOENT: No such file or directory)"
    assert puppet.replies == [words if name == "gemini-cli" else {"code": -32002, "message": words}]


async def test_a_refused_call_stays_refused(runtime, puppet):
    handler, asked = answering(Deny())
    async with runtime.open(AGENT, **puppet.options(), on_request=handler) as session:
        result = await session.run(prompt(ask(kind="execute", rawInput={"command": "touch x"}), shell("touch x")))
    assert (len(asked), [each.status for each in result.tools], (puppet.cwd / "x").exists()) == (1, ["denied"], False)


@pytest.mark.parametrize(
    "steps",
    [
        [write("secret")],
        pytest.param([write("link")], marks=needs_symlinks),
        [read("secret")],
        pytest.param([read("link")], marks=needs_symlinks),
        [tool(kind="search"), read("secret")],
        [tool(kind="edit", locations=[{"path": "secret"}]), read("secret")],
        [tool(kind="edit"), write("secret")],
        [shell("rm secret")],
        [shell("echo > ../secret", cwd="work")],
        [call("terminal/create", command="rm secret")],
        [call("terminal/create", command="rm", args=["secret"], env=[{"name": "PATH", "value": "/bin"}])],
        [tool(kind="execute", rawInput={"command": "ls"}), ask(), shell("ls; rm secret")],
    ],
)
async def test_deny_rules_hold_for_every_service_call(runtime, puppet, steps):
    (puppet.cwd / "secret").write_text("key")
    (puppet.cwd / "link").symlink_to("secret")
    given = rules(deny=["edit(secret)", "read(secret)", "execute(rm *)"])
    async with runtime.open(AGENT, **puppet.options(), **given) as session:
        await session.run(prompt(*steps))
    assert "policy" in puppet.replies[-1]["message"]
    assert (puppet.cwd / "secret").read_text() == "key"


async def test_an_agents_search_for_its_instructions_is_no_tool_call(runtime, puppet, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Be brief.")
    async with runtime.open(AGENT, **puppet.options()) as session:
        result = await session.run(prompt(read(tmp_path / "AGENTS.md"), read(tmp_path / "none")))
    assert (result.tools, puppet.replies[0], puppet.replies[1]["code"]) == ((), {"content": "Be brief."}, -32002)


@pytest.mark.parametrize(
    "steps",
    [
        [read("../outside")],
        pytest.param([read("AGENTS.md")], marks=needs_symlinks),
        [tool(kind="read"), read("../outside")],
        [tool(kind="search"), read("../outside")],
        [tool(kind="edit"), read("../outside")],
        [tool(kind="edit", locations=[{"path": "../outside"}]), read("../outside")],
        [tool(kind="other", title="../outside"), read("../outside")],
    ],
)
async def test_a_read_outside_the_project_asks(runtime, puppet, tmp_path, steps):
    (tmp_path / "outside").write_text("key")
    (puppet.cwd / "AGENTS.md").symlink_to("../outside")
    handler, asked = answering(Deny())
    async with runtime.open(AGENT, **puppet.options(), on_request=handler) as session:
        result = await session.run(prompt(*steps))
    assert ([each.kind for each in asked], result.tools[-1].status) == (["read"], "denied")
    assert "content" not in puppet.replies[0]


async def test_a_call_that_is_announced_before_or_after_its_service_call_is_one_call(runtime, puppet):
    path, embedded = puppet.cwd / "a", [{"type": "terminal", "terminalId": "$terminal"}]
    steps = [
        *(tool("1", kind="execute", title="Greet"), system_shell("echo 1"), WAIT, finish("1")),
        *(system_shell("echo 2"), tool("2", kind="execute", content=embedded), WAIT, finish("2")),
        *(write(path), tool("3", kind="edit", status="completed", locations=[{"path": path}])),
    ]
    async with runtime.open(AGENT, **puppet.options(), permissions="allow_all") as session:
        result = await session.run(prompt(*steps))
    assert [(each.status, each.command, each.output) for each in result.tools] == [
        ("completed", "echo 1", "1"),
        ("completed", "echo 2", "2"),
        ("completed", None, None),
    ]


async def test_output_is_cut_at_its_start_between_characters(runtime, puppet):
    prints = python(f"import os; os.write(1, {'aé€b'.encode()})", outputByteLimit=5)
    steps = prints, WAIT, OUTPUT, call("terminal/create", command="no-such-program")
    async with runtime.open(AGENT, **puppet.options(), permissions="allow_all") as session:
        result = await session.run(prompt(*steps))
    assert (puppet.replies[2]["output"], puppet.replies[2]["truncated"]) == ("€b", True)
    assert "no-such-program" in puppet.replies[3]["message"] and result.tools[1].status == "failed"


@pytest.mark.parametrize("ending", ["kill", "release", "cancel", "restart", "close", "crash"])
async def test_a_terminal_ends_with_all_that_it_started(runtime, puppet, ending):
    work = puppet.cwd / "work"
    last = {"kill": [KILL, WAIT], "release": [RELEASE], "cancel": [WAIT], "crash": [["exit", 1]]}.get(ending, [])
    async with runtime.open(AGENT, **puppet.options(), permissions="allow_all") as session:
        async with session.stream(prompt(python(SLEEP), STARTED, *last)) as turn:
            if ending == "cancel":
                await until((puppet.cwd / "started").exists)
                await session.cancel()
            with pytest.raises(ProcessExited) if ending == "crash" else nullcontext():
                [event async for event in turn]
        if not last:
            assert living_in(work) and turn.result.tools[0].status == "background"
            await (session.clear() if ending == "restart" else session.aclose())
        if ending == "crash":
            await session.aclose()
        await until(lambda: not living_in(work), 10 if ending == "cancel" else 0.001)
    if ending == "kill" and WINDOWS:  # which has no signals
        assert puppet.replies[-1]["exitCode"] and not puppet.replies[-1]["signal"]
    elif ending == "kill":
        assert puppet.replies[-1] == {"exitCode": None, "signal": "SIGTERM"}


async def test_a_terminal_ends_with_the_host(puppet):
    program = f"""
import asyncio, os, sys, teamster
async def main():
    agent = teamster.Agent.acp("puppet", sys.executable, {ARGS!r})
    async with teamster.Runtime() as runtime:
        session = await runtime.open(agent, cwd=".", permissions="allow_all")
        await session.run({prompt(python(SLEEP), STARTED)!r})
        os._exit(0)
asyncio.run(main())
"""
    env = {**os.environ, **puppet.options()["env"]}
    subprocess.run([sys.executable, "-c", program], cwd=puppet.cwd, env=env, check=True)
    assert (puppet.cwd / "started").exists()
    await until(lambda: not living_in(puppet.cwd / "work"))


async def test_a_cancel_withdraws_a_service_call_that_waits(runtime, puppet):
    session = await runtime.open(AGENT, **puppet.options(), on_request="manual")
    async with session.stream(prompt(write("x"), shell("touch x"))) as turn:
        async for event in turn:
            if isinstance(event, RequestOpened):
                await session.cancel()
    assert ([each["code"] for each in puppet.replies], (puppet.cwd / "x").exists()) == ([-32800, -32800], False)


@needs_launcher
async def test_no_service_is_offered_in_a_probe_or_behind_a_launcher(runtime, puppet):
    await runtime.probe(AGENT, **puppet.options())
    async with runtime.open(
        AGENT, **puppet.options(), launcher=Launcher(["env", f"PATH={os.defpath}"]), permissions="allow_all"
    ) as session:
        await session.run(prompt(write("x"), shell("touch x")))
    assert [{"fs", "terminal"} & each["clientCapabilities"].keys() for each in puppet.sent("initialize")] == [set()] * 2
    assert ([each["code"] for each in puppet.replies], (puppet.cwd / "x").exists()) == ([-32601] * 2, False)


@pytest.mark.parametrize("content", ["", "short", "\ufeffa much longer text\r\nwith größer\r\n"])
@needs_modes
async def test_a_write_keeps_the_mode_and_the_links(tmp_path, content):
    path = tmp_path / "a"
    path.write_text("the old text")
    path.chmod(0o751)
    (tmp_path / "soft").symlink_to("a")
    os.link(path, tmp_path / "hard")
    await files.write_text(OWN_FILES, str(tmp_path / "soft"), content)
    assert ((tmp_path / "hard").read_bytes(), path.stat().st_mode & 0o777) == (content.encode(), 0o751)
    assert (tmp_path / "soft").is_symlink() and await files.read_text(OWN_FILES, str(path), None, None) == content


async def test_a_write_that_fails_leaves_the_old_text(tmp_path, monkeypatch):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(ValueError, match="surrogates"):
        await files.write_text(OWN_FILES, str(path), "\ud800")

    def full_disk(descriptor, data):
        os.write(descriptor, data[:1])
        raise OSError("full")

    monkeypatch.setattr(files, "_write_all", full_disk)
    with pytest.raises(OSError, match="full"):
        await files.write_text(OWN_FILES, str(path), "much longer")
    assert path.read_text() == "old"


async def test_only_text_files_are_read(tmp_path):
    (tmp_path / "latin").write_bytes(b"caf\xe9")
    pipe = "NUL" if WINDOWS else "pipe"  # on Windows, a device that every folder has
    if not WINDOWS:
        os.mkfifo(tmp_path / pipe)
    for name, words in (("latin", "not UTF-8"), (pipe, "not a regular file"), (".", "not a regular file")):
        with pytest.raises(ValueError, match=words):
            await files.read_text(OWN_FILES, str(tmp_path / name), None, None)
