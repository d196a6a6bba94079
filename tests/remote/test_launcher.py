"""The synthetic agent behind a launcher."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from teamster import (
    Agent,
    InMemoryStore,
    InvalidConfiguration,
    Launcher,
    NotInstalled,
    Policy,
    ProcessExited,
    Runtime,
    SpawnFailed,
    UnsupportedFeature,
)
from teamster.process.table import now, start_time
from teamster.testing import Say
from tests.faults.support import codes, living_in, play, until
from tests.remote.conftest import TOOLS

SYNTHETIC = Path(__file__).parents[1] / "synthetic_agent.py"
AWKWARD = "-a 'b' \"c\" $HOME `id` $(id) \\n \\c %s ! * é\r\n\nend\n"
REPORT = """
import json, os, runpy, sys
files = {{arg: open(arg.partition("=")[2], newline="").read() for arg in sys.argv if "-file=" in arg}}
modes = [os.stat(arg.partition("=")[2]).st_mode & 0o777 for arg in files]
with open({report!r}, "w") as file:
    json.dump(dict(argv=sys.argv, cwd=os.getcwd(), env=dict(os.environ), files=[*files.values()], modes=modes), file)
runpy.run_path({synthetic!r}, run_name="__main__")
"""
prefix_only = pytest.mark.parametrize("route", ["prefix"])


@pytest.fixture
def report(place, executable, tmp_path):
    """Installs the agent there as `claude`, and gives what it saw at its latest start."""
    path = tmp_path / "report.json"
    (place.bin / "claude").symlink_to(executable(REPORT.format(report=str(path), synthetic=str(SYNTHETIC))))
    return lambda: json.loads(path.read_text())


@pytest.fixture
def start(runtime, place, report):
    def start(agent="claude", **options):
        return runtime.open(agent, **{"cwd": place.project, "launcher": place.launcher, **options})

    return start


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_every_word_arrives_as_it_was_given(start, place, report):
    folder = place.project / AWKWARD
    folder.mkdir()
    (place.project / "link").symlink_to(folder)
    given = {"args": [AWKWARD, ""], "env": {"ODD": AWKWARD}, "instructions": f"{AWKWARD}\x007"}
    async with start(cwd=place.project / "link", **given) as session:
        events, result = await play(session, "hello")
        assert (result.text, codes(events)) == ("t001 ok", [])
        assert (session.info.cwd, session.info.agent.path) == (folder, place.bin / "claude")
    seen = report()
    assert (seen["cwd"], seen["argv"][-2:], seen["env"]["ODD"]) == (str(folder), [AWKWARD, ""], AWKWARD)
    assert (seen["files"], seen["modes"]) == ([given["instructions"]], [0o600])


@prefix_only
@pytest.mark.parametrize("shell", ["bash", pytest.param("busybox", marks=pytest.mark.sshd)])
async def test_other_shells_do_the_same(start, place, report, shell):
    (place.bin / "python3").unlink()
    for tool in TOOLS.split() if shell == "busybox" else ["sh"]:
        (place.bin / tool).unlink()
        (place.bin / tool).symlink_to(shutil.which(shell, path=os.defpath))
    async with start(env={"ODD": AWKWARD}, instructions=f"{AWKWARD}\x007") as session:
        with pytest.raises(ProcessExited, match="synthetic crash reason"):
            await session.run("fault exit-held-pipe")
    assert (report()["env"]["ODD"], report()["files"]) == (AWKWARD, [f"{AWKWARD}\x007"])


@prefix_only
async def test_the_agents_processes_there_are_listed_in_this_machines_clock(start, place):
    async with start() as session:
        there = {each.pid: each for each in await session._agent.link._members()}
        for process in living_in(place.project):
            assert (there[process.pid].parent, there[process.pid].name) == (process.ppid(), process.name())
            assert start_time(process.pid) - 0.02 <= there[process.pid].started <= now()
        assert there and os.getpid() not in there


@prefix_only
async def test_a_warm_agent_waits_there(runtime, place, report):
    await runtime.warm("claude", only="generate", launcher=place.launcher)
    assert Path(report()["cwd"]).is_relative_to(place.tmp)
    assert await runtime.generate("hello", "claude", launcher=place.launcher) == "t001 ok"
    await runtime.aclose()
    assert not place.left()


async def test_secrets_are_in_no_argv_and_the_hosts_variables_stay_here(start, report, monkeypatch):
    monkeypatch.setenv("ONLY_HERE", "yes")
    secret = os.urandom(8).hex()
    async with start(env={"KEY": secret}, instructions=secret):
        ours = psutil.Process().children(recursive=True)
        assert any("--verbose" in process.cmdline() for process in ours)
        assert not [process for process in ours if secret in " ".join(process.cmdline())]
    env = report()["env"]
    assert (env["KEY"], env["ONLY_THERE"]) == (secret, "yes")
    assert not [name for name in env if name in ("ONLY_HERE", "CLAUDECODE") or name.startswith("tm_")]


@prefix_only
@pytest.mark.parametrize("options", [{"inherit_env": False}, {"env": {"ONLY_THERE": None}}])
async def test_variables_of_the_other_end_can_be_left_out(start, place, report, options):
    async with start(config_home=place.home, **options):
        env = report()["env"]
    assert (env.get("ONLY_THERE"), env["HOME"], env["CLAUDE_CONFIG_DIR"]) == (None, str(place.home), str(place.home))


@prefix_only
async def test_temporary_files_go_with_the_session_unless_the_caller_has_a_folder_for_them(start, place, report):
    async with start():
        (Path(report()["env"]["TMPDIR"]) / "snapshot").write_text("secret")
    assert not place.left()
    async with start(env={"TMPDIR": str(place.home)}):
        assert report()["env"]["TMPDIR"] == str(place.home)


async def test_an_acp_agent_is_found_in_an_install_folder_there(start, place):
    (place.home / ".local/bin").mkdir(parents=True)
    (place.bin / "claude").rename(place.home / ".local/bin/other")
    async with start(Agent.acp("other", "other")) as session:
        assert (await session.run("hello")).text == "t001 ok"


async def test_generate_and_a_side_command_work_in_a_scratch_folder_there(runtime, place, report):
    assert await runtime.generate("hello", "claude", launcher=place.launcher) == "t001 ok"
    assert Path(report()["cwd"]).is_relative_to(place.tmp)
    assert (await runtime.probe_auth("claude", launcher=place.launcher)).logged_in


@prefix_only
async def test_a_folder_need_not_exist_here(start, place, report):
    cwd = "/proc/self/cwd/../../project"  # it leads somewhere only for the shell at the other end
    (place.tmp / "inner").mkdir()
    launcher = Launcher([*place.launcher.command, f"TMPDIR={place.tmp / 'inner'}"])
    assert not os.path.exists(cwd)
    async with start(cwd=cwd, launcher=launcher) as session:
        assert session.info.cwd == place.project
    (place.tmp / "inner").rmdir()


@prefix_only
async def test_a_launcher_that_leads_to_a_new_place_each_time_is_named(start, place):
    forgetful = 'case $1 in env) rm -r "$TMPDIR"/*;; esac; exec "$@"'
    with pytest.raises(SpawnFailed, match="must reach the same one"):
        await start(launcher=Launcher([*place.launcher.command, "sh", "-c", forgetful, "sh"]))


async def test_what_is_missing_there_is_named(start, place):
    with pytest.raises(NotInstalled, match=f"through {place.launcher.name}, gemini is not on the PATH") as missing:
        await start("gemini")
    assert str(place.bin) in missing.value.searched
    with pytest.raises(InvalidConfiguration, match=f"cwd: the folder /absent does not exist.*{place.launcher.name}"):
        await start(cwd="/absent")


@prefix_only
@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["absent"], "absent: No such file"),
        (["sh", "-c", "echo No such container >&2; exit 125"], "status 125: No such container"),
        (["sh", "-c", '"$@" </dev/null', "sh"], "must pass its stdin on"),
    ],
)
async def test_a_launcher_that_fails_says_why(start, command, words):
    with pytest.raises(SpawnFailed, match=words):
        await start(launcher=Launcher(command))


@pytest.mark.sshd
@pytest.mark.parametrize("route", ["ssh"])
async def test_ssh_says_why_it_failed(start, tmp_path):
    (tmp_path / "ssh/user.pub").write_text("")
    with pytest.raises(SpawnFailed, match=r"at ssh .*status 255: .*Permission denied"):
        await start()
    (tmp_path / "ssh/known_hosts").write_text("")
    with pytest.raises(SpawnFailed, match="Host key verification failed"):
        await start()


@pytest.mark.parametrize(
    ("route", "fault"),
    [("prefix", "setsid"), *(pytest.param("ssh", fault, marks=pytest.mark.sshd) for fault in ("setsid", "stubborn"))],
)
async def test_closing_leaves_nothing_there(start, place, fault):
    async with start() as session:
        await session.run(f"fault {fault}")
        assert living_in(place.project)
    assert not place.left()


async def test_an_agent_that_dies_is_reported_though_its_child_holds_the_link(start):
    async with start() as session:
        with pytest.raises(ProcessExited, match="synthetic crash reason") as exited:
            await session.run("fault exit-held-pipe")
    assert exited.value.status == 3


@pytest.mark.sshd
@pytest.mark.parametrize("route", ["ssh"])
@pytest.mark.parametrize("dropped", [slice(0, 1), slice(1, 2), slice(0, 2)], ids=["control_shell", "agent", "both"])
async def test_a_dropped_link_leaves_nothing_there(start, place, dropped):
    async with start(instructions="private") as session:
        await session.run("fault setsid")
        await session.run("fault stubborn")
        clients = [child for child in psutil.Process().children() if child.name() == "ssh"]
        assert len(clients) == 2
        for client in sorted(clients, key=lambda client: "TEAMSTER_MARK_" in client.cmdline()[-1])[dropped]:
            client.kill()
        await until(lambda: not place.left())
        with pytest.raises(ProcessExited):
            await session.run("hello")


HOST = """
import anyio, json, sys
from teamster import Launcher, Runtime

async def main():
    launcher = Launcher(json.loads(sys.argv[2]), shell=sys.argv[3] == "True")
    session = await Runtime().open("claude", cwd=sys.argv[1], launcher=launcher, instructions="private")
    await session.run("fault setsid")
    print("ready", flush=True)
    await anyio.sleep_forever()

anyio.run(main)
"""


async def test_a_killed_host_leaves_nothing_there(place, report):
    argv = [sys.executable, "-c", HOST, place.project, json.dumps(place.launcher.command), str(place.launcher.shell)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as host:
        ready, before = host.stdout.readline(), place.left()
        host.kill()
    assert ready == b"ready\n" and before
    await until(lambda: not place.left())


async def test_a_handoff_stays_there_and_the_store_says_where(start, place, report):
    store = InMemoryStore()
    async with start(store=store, instructions="private") as session:
        await session.run("hello")
        with pytest.raises(InvalidConfiguration, match="stays on its machine"):
            await session.handoff("claude", launcher=None)
        await session.handoff("claude")
        await session.clear()
        assert (await session.run("hello")).text == "t001 ok"
        assert (report()["env"]["ONLY_THERE"], report()["files"]) == ("yes", ["private"])
    assert (await store.get(session.id)).host == f"launcher:{place.launcher.name}" != socket.gethostname()


@prefix_only
@pytest.mark.parametrize(
    ("options", "feature"),
    [
        ({"agent": "cursor"}, "launcher"),
        ({"checkpoints": True}, "checkpoints"),
        ({"skills": True}, "skills"),
        ({"permissions": "accept_edits"}, "accept_edits"),
        ({"policy": Policy(deny=["read(.env)"], best_effort=True)}, "path rules"),
        ({"policy": Policy(allow=["edit(src/**)"])}, "path rules"),
        ({"policy": Policy(deny=["execute(cat '~/.ssh/*')"])}, "path rules"),
    ],
)
async def test_what_needs_this_machine_is_refused(start, options, feature):
    with pytest.raises(UnsupportedFeature) as refusal:
        await start(**options)
    assert refusal.value.feature == feature


@prefix_only
async def test_a_rule_that_spells_out_the_home_folder_there_is_refused(start, place):
    with pytest.raises(UnsupportedFeature, match="path rules"):
        await start(policy=Policy(deny=[f"execute(cat {place.home}/*)"]))


@prefix_only
async def test_an_open_session_refuses_what_needs_this_machine(start, tmp_path):
    (tmp_path / "notes.txt").write_text("here")
    async with start(Agent.acp("other", "claude")) as session:
        with pytest.raises(UnsupportedFeature, match=r"notes\.txt"):
            await session.run("read it", attachments=[tmp_path / "notes.txt"])
        with pytest.raises(UnsupportedFeature, match="accept_edits"):
            await session.configure("permissions", "accept_edits")


@prefix_only
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cwd": "~/project"}, "full path on that machine"),
        ({"config_home": "/absent"}, "config_home: the folder /absent"),
        ({"env": {"A-B": "1"}}, "cannot set 'A-B'"),
        ({"launcher": ["ssh", "box"]}, "expected a Launcher"),
    ],
)
async def test_bad_options_are_named(start, options, words):
    with pytest.raises(InvalidConfiguration, match=words):
        await start(**options)


def test_a_bad_launcher_is_named():
    for make, words in [
        (lambda: Launcher("docker exec -i box"), "expected a list"),
        (lambda: Launcher([]), "empty"),
        (lambda: Launcher.ssh("-p", "22", "box"), "give the destination first"),
    ]:
        with pytest.raises(InvalidConfiguration, match=words):
            make()


async def test_a_mock_starts_no_launcher():
    runtime = Runtime.with_mock([Say("mocked")])
    async with runtime, runtime.open("claude", cwd="/absent", launcher=Launcher(["absent"])) as session:
        assert (await session.run("hello")).text == "mocked"
