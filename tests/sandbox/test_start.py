"""How a sandbox starts, refuses and ends."""

import os
import subprocess
import sys

import pytest

from teamster import Agent, InvalidConfiguration, Launcher, NotInstalled, ProcessExited, Sandbox, UnsupportedFeature
from teamster.sandbox import bubblewrap, seatbelt
from teamster.sandbox.layout import Access, Layout
from tests.adapters.puppet import AGENT, prompt
from tests.faults.support import living_in, open_files, until
from tests.sandbox.support import ENV, opened, output, sh, shell, write

DAEMON = "env -i setsid sleep 600 >/dev/null 2>&1 &"
linux = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is Linux's")


@pytest.fixture
def instead_of_bwrap(monkeypatch, root):
    def install(script):
        if script:
            write(root / "bin" / "bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)
        monkeypatch.setattr(bubblewrap, "_SYSTEM_FOLDER", str(root / "bin"))
        monkeypatch.setenv("PATH", str(root / "bin"))

    return install


@linux
@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "sudo apt install bubblewrap"),
        ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "No permissions.*namespaces.*`"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "own check: .*written, .*hidden.*, .*port"),
    ],
)
async def test_a_sandbox_that_cannot_be_had_is_refused(runtime, project, instead_of_bwrap, script, words):
    instead_of_bwrap(script)
    with pytest.raises(UnsupportedFeature, match=words) as raised:
        await opened(runtime, project, env={"LOG": str(project / "started")})
    assert (raised.value.feature, os.listdir(project)) == ("sandbox", [])


def test_namespaces_that_are_turned_off_get_their_command(tmp_path, monkeypatch):
    monkeypatch.setattr(bubblewrap, "_KERNEL_SETTINGS", str(tmp_path))
    write(tmp_path / "user" / "max_user_namespaces", "100\n")
    write(tmp_path / "kernel" / "apparmor_restrict_unprivileged_userns", "1\n")
    assert "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`" in bubblewrap.remedy("Permission denied")
    assert bubblewrap.remedy("bwrap: Can't find source path") == ""


async def test_windows_and_launchers_are_refused(runtime, project, monkeypatch):
    with pytest.raises(InvalidConfiguration, match="launcher"):
        await opened(runtime, project, launcher=Launcher(["env"]))
    monkeypatch.setattr("teamster.fleet.sys", type("sys", (), {"platform": "win32"}))
    with pytest.raises(UnsupportedFeature, match="WSL"):
        await opened(runtime, project)


def test_seatbelts_rules_go_from_the_root_down_and_quote_no_path():
    layout = Layout()
    layout.rules |= {'/a"b/.git/hooks': Access.READ, '/a"b': Access.WRITE, '/a"b/.env': Access.HIDDEN}
    _, _, profile, *definitions, _ = seatbelt.command(layout, "/t", [4000])
    assert 'a"b' not in profile and '(remote ip "localhost:4000")' in profile
    for name, path in (each.removeprefix("-D").split("=", 1) for each in definitions):
        profile = profile.replace(f'(param "{name}")', path)
    assert [line for line in profile.splitlines() if "file-write* " in line] == [
        "(deny file-write* (subpath /))",
        '(allow file-write* (subpath /a"b))',
        '(deny file-write* (subpath /a"b/.env))',
        '(deny file-write* (subpath /a"b/.git/hooks))',
        "(allow file-write* (subpath /t))",
    ]
    assert '(deny file-write-unlink (literal /a"b/.git))' in profile


@pytest.mark.sandbox
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_close_leaves_no_process_and_no_descriptor(runtime, project):
    held = []
    for _ in range(2):
        async with opened(runtime, project) as session:
            await output(session, DAEMON)
            assert len(living_in(project)) == 2
        assert living_in(project) == []
        held.append(open_files())
    assert held[1] <= held[0]


@pytest.mark.sandbox
async def test_a_killed_host_leaves_no_process_and_the_next_sandbox_clears_up(runtime, project):
    host = f"""
import asyncio, teamster
from tests.sandbox.support import opened, output
async def main():
    await output(await opened(teamster.Runtime(), {str(project)!r}), {DAEMON!r})
    print(flush=True)
    await asyncio.sleep(600)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", host], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() and living_in(project)
        process.kill()
    await until(lambda: not living_in(project))
    await (await opened(runtime, project)).aclose()
    assert os.listdir(project) == []


@pytest.mark.sandbox
async def test_an_agent_that_dies_or_is_missing(runtime, project):
    async with opened(runtime, project) as session:
        with pytest.raises(ProcessExited) as raised:
            await session.run(prompt(["run", "kill -KILL $PPID"]))
    assert raised.value.status == -9
    with pytest.raises(NotInstalled):
        await runtime.open(Agent.at("claude", project / "absent"), cwd=project, sandbox=True)


@pytest.mark.sandbox
async def test_a_cancel_ends_a_command_that_has_dropped_its_environment(runtime, project):
    async with opened(runtime, project) as session:
        await session.prompt(prompt(*shell("touch started; exec env -i sleep 600")))
        await until(lambda: any(each.name() == "sleep" for each in living_in(project)))
        await session.cancel()
        await until(lambda: len(living_in(project)) == 1)


@pytest.mark.sandbox
@linux
async def test_another_sandbox_works_inside_and_cannot_lift_ours(runtime, project, home):
    write(home / ".ssh" / "id")
    inner = "bwrap --unshare-user --unshare-net --cap-add ALL --dev-bind / /"
    async with opened(runtime, project) as session:
        assert await output(session, f"{inner} echo inside") == "inside"
        assert (await sh(session, f"{inner} sh -c 'umount -l ~/.ssh; cat ~/.ssh/id'")).exit_code
        await sh(session, f"{inner} sh -c 'mount -o remount,bind,rw {home.parent}; touch ~/new'")
    assert not (home / "new").exists()


@pytest.mark.sandbox
async def test_a_warm_sandbox_serves_only_the_same_options(runtime, project, home):
    await runtime.warm(AGENT, cwd=project, sandbox=True, env=ENV, permissions="allow_all")
    [warm] = living_in(project)
    async with opened(runtime, project, Sandbox(write=["~"])):
        assert len(living_in(project)) == 2
    async with opened(runtime, project) as session:
        await sh(session, "touch ~/new")
    assert not (home / "new").exists() and warm not in living_in(project)


@pytest.mark.sandbox
async def test_a_handoff_cannot_drop_the_sandbox(runtime, project):
    async with opened(runtime, project) as session:
        for off in (False, None):
            with pytest.raises(InvalidConfiguration, match="all agents"):
                await session.handoff(AGENT, sandbox=off)
