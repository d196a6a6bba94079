"""`Link` for an agent behind a launcher."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from teamster.engine.binding import Binding
from teamster.engine.buffer import Hub
from teamster.engine.link import remote_support
from teamster.engine.link.connection import Connection, Lines
from teamster.engine.link.control_shell import ControlShell
from teamster.engine.link.local import LinkOwner, ProcessLink
from teamster.engine.link.remote_ports import Tunnel
from teamster.model.errors import (
    InvalidConfiguration,
    NotInstalled,
    ProcessExited,
    SessionClosed,
    SpawnFailed,
    TeamsterError,
    UnsupportedFeature,
)
from teamster.model.options import REMOTE_SCRATCH
from teamster.process import remote
from teamster.process.child import Child
from teamster.process.discovery import remote_search_folders
from teamster.process.environment import bypass_proxy_for_loopback, changed, inherited
from teamster.process.family import new_mark
from teamster.process.table import Process
from teamster.process.watchdog import Watchdog
from teamster.wire.adapter import EnvChanges, Finished

_SILENT_EXIT = "the launcher must pass its stdin on, as `docker exec -i` does"
_NO_PYTHON = (
    "its hooks, host tools and provider need Python 3.8 or later on that machine, and {} has none. Install python3 "
    "there, or give env a PATH that has it"
)
_TUNNEL_LINE_BYTES = 1 << 20


class RemoteLink(ProcessLink):
    _private: Path

    def __init__(self, owner: LinkOwner, binding: Binding, watchdog: Watchdog) -> None:
        super().__init__(owner, binding, watchdog)
        assert binding.launcher is not None
        self._launcher = binding.launcher
        self._tag = f"teamster-{os.urandom(12).hex()}"
        self._mark = new_mark()
        self._shell: ControlShell | None = None
        self._found_env: dict[str, str] = {}
        self._files: dict[Path, str] = {}
        self._python = ""
        self._tunnel: Tunnel | None = None

    @property
    def stderr(self) -> str:
        return super().stderr or (self._shell.connection.stderr if self._shell else "")

    async def resolve(self) -> Binding:
        options = self._options
        await self._control_shell()
        # An agent that is cut off leaves its temporary files, and one of them may hold its whole environment.
        temporary = {"TMPDIR": str(self._private / "tmp")}
        self.env = changed(inherited(self._found_env, options, self._binding.markers) | temporary, options.env)
        remote_support.check_rules(self._agent.id, options, self.env.get("HOME"))
        scratch = options.cwd == REMOTE_SCRATCH
        cwd = self._private / "scratch" if scratch else await self._required_folder("cwd", options.cwd)
        home = options.config_home and await self._required_folder("config_home", options.config_home)
        self._options = replace(options, cwd=cwd, config_home=home)
        self._agent = replace(self._agent, path=await self._find_agent())
        return replace(self._binding, agent=self._agent, options=self._options)

    async def _control_shell(self) -> ControlShell:
        """The control shell. It ends with each of the agent's processes, and is then started again."""
        if self._shell and not self._shell.stopping:
            return self._shell
        if earlier := self._shell:
            self._shell = None
            earlier.connection.release()
        shell = self._shell = ControlShell(partial(self._start_shell, None), self._tag, self._owner.hub, self._on_lost)
        try:
            greeting = await shell.exchange(remote.control_shell_script(self._tag, self._mark, self._tag))
        except ProcessExited as error:
            raise self._launcher_error(error) from None
        folder, *variables = _text(greeting).split("\0")
        self._private = Path(folder)
        self._found_env = dict(variable.split("=", 1) for variable in variables if "=" in variable)
        return shell

    async def _required_folder(self, option: str, path: Path) -> Path:
        if found := await self.real_folder(str(path)):
            return found
        message = f"{option}: the folder {path} does not exist, or cannot be entered, through {self._launcher.name}"
        raise InvalidConfiguration(message, option=option)

    async def _find_agent(self) -> Path:
        agent, profile = self._agent, self._profile
        if agent.path.is_absolute():
            searched = places = [str(agent.path)]
            detail = f"there is no program {agent.path}"
        else:
            names = profile.executables if str(agent.path) in profile.executables[:1] else [str(agent.path)]
            searched = remote_search_folders(profile, self.env.get("PATH", ""), self._found_env.get("HOME", ""))
            places = [f"{folder}/{name}" for folder in searched for name in names]
            detail = f"{agent.path} is not on the PATH"
        if found := await (await self._control_shell()).ask("tm_first_program", *places):
            return Path(_text(found))
        raise NotInstalled(agent.id, profile.install, searched, f"through {self._launcher.name}, {detail}")

    async def run(self, args: Sequence[str], env: EnvChanges) -> Finished:
        await self._control_shell()
        return await super().run(args, env)

    async def launch(self, args: Sequence[str], env: EnvChanges) -> None:
        if self._connection:
            await self.stop()
        await self._control_shell()
        if self._tunnel and self._tunnel.lost:  # the agent would be given ports that lead nowhere
            raise self._tunnel.lost
        self._start_agent(args, env)

    def _connect(
        self,
        args: Sequence[str],
        env: EnvChanges,
        on_lines: Callable[[Lines], None],
        on_lost: Callable[[TeamsterError], None],
    ) -> Connection:
        wanted = bypass_proxy_for_loopback(changed(self.env, {"PWD": str(self._options.cwd), **env}))
        found = self._found_env
        # Only the difference, since some variables, such as SSH_AUTH_SOCK, belong to one run of the launcher.
        changes = {name: wanted.get(name) for name in found | wanted if wanted.get(name) != found.get(name)}
        argv = [str(self._agent.path), *args]
        script = remote.agent_script(
            self._tag, new_mark(), self._private, argv, self._options.cwd, changes, self._files
        )
        started = False

        def skip_banner(lines: Lines) -> None:
            nonlocal started
            while lines and not started:
                started, lines = remote.answer_in(lines[0], self._tag) is not None, lines[1:]
            on_lines(lines)

        def explain_loss(error: TeamsterError) -> None:
            on_lost(self._launcher_error(error) if isinstance(error, ProcessExited) and not started else error)

        connection = self._start_shell(self._mark, skip_banner, explain_loss)
        connection.send(script)
        return connection

    def _start_shell(
        self, mark: str | None, on_lines: Callable[[Lines], None], on_lost: Callable[[TeamsterError], None]
    ) -> Connection:
        return self._start_pumps(self._run_launcher(mark), on_lines, on_lost)

    def _run_launcher(self, mark: str | None) -> Child:
        command = remote.shell_command(self._launcher, mark)
        try:
            return Child(command, Path(), self._binding.env, self._watchdog)
        except OSError as error:
            raise SpawnFailed(self._agent.id, self._launcher.name, f"{command[0]}: {error.strerror}") from error

    def _launcher_error(self, error: ProcessExited) -> SpawnFailed:
        reason = f"it exited with status {error.status}: {error.stderr.strip() or _SILENT_EXIT}"
        return SpawnFailed(self._agent.id, self._launcher.name, reason)

    async def read_file(self, path: str, limit: int) -> bytes | None:
        script = '[ -f "$1" ] && [ -r "$1" ] && printf + && head -c "$2" <"$1"'
        found = await (await self._control_shell()).ask("sh", "-c", script, "sh", path, str(limit))
        return found[1:] if found else None

    async def list_files(self, path: str) -> list[str]:
        script = '[ -e "$1" ] || exit; command -v find >/dev/null || printf -; find -L "$1" -type f 2>/dev/null'
        found = await (await self._control_shell()).ask("sh", "-c", script, "sh", path)
        if found == b"-":  # the files may hold deny rules, which must not be lost
            raise SpawnFailed(self._agent.id, self._launcher.name, f"it has no find, with which to list {path}")
        return sorted(filter(None, found.decode(errors="replace").split("\n")))

    async def real_folder(self, path: str) -> Path | None:
        found = await (await self._control_shell()).ask("tm_real_folder", path)
        return Path(_text(found)) if found else None

    async def expose(self, port: int) -> int:
        try:
            return await (await self._open_tunnel()).expose(port)
        except ProcessExited as error:
            raise self._launcher_error(error) from None

    async def reserve_port(self) -> tuple[int, int]:
        try:
            return await (await self._open_tunnel()).reserve_port()
        except ProcessExited as error:
            raise self._launcher_error(error) from None

    async def python(self) -> str:
        if not self._python:
            self._python = _text(await (await self._control_shell()).ask("tm_python", self.env.get("PATH", "")))
        if not self._python:
            raise UnsupportedFeature(self._agent.id, "launcher", _NO_PYTHON.format(self._launcher.name))
        return self._python

    async def _open_tunnel(self) -> Tunnel:
        python = await self.python()
        await self._control_shell()
        if self._released:  # nothing would ever end the process
            raise SessionClosed("the session is closed")
        if self._tunnel is None:
            hub = Hub()  # not the session's: unread events must not hold up a hook's answer

            def connect(on_lines: Callable[[Lines], None], on_lost: Callable[[TeamsterError], None]) -> Connection:
                child = self._run_launcher(None)
                connection = Connection(self._agent.id, child, hub, _TUNNEL_LINE_BYTES, on_lines, on_lost)
                self._owner.spawn(connection.run)
                connection.send(remote.tunnel_script(self._tag, python, self._private))
                return connection

            self._tunnel = Tunnel(self._agent.id, connect, self._tag, hub, self._on_lost)
            self.spawn(self._tunnel.run)
        return self._tunnel

    def private_file(self, name: str, content: str) -> Path:
        path = self._private / "files" / name
        self._files[path] = content
        return path

    async def _members(self) -> list[Process]:
        shell = self._shell
        return remote.members_in(await shell.ask("tm_describe")) if shell and not shell.stopping else []

    async def stop(self) -> None:
        self._in_use = False
        shell = self._shell
        if shell and self._connection and not shell.stopping:
            await shell.note_descendants()
        await super().stop()
        if shell:
            await shell.stop()

    async def close(self) -> None:
        await super().close()
        if self._tunnel:
            await self._tunnel.stop()

    def release(self) -> None:
        shell, self._shell = self._shell, None
        with contextlib.ExitStack() as steps:  # each step runs even if another fails
            if shell:
                shell.stopping = True
                steps.callback(shell.connection.release)
            if self._tunnel:
                steps.callback(self._tunnel.release)
            super().release()


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
