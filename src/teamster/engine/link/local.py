"""The engine's side of `Link`: the processes and files that an adapter asks for."""

import contextlib
import errno
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import anyio.lowlevel

from teamster.control.permissions import Gate
from teamster.engine.binding import Binding
from teamster.engine.buffer import Hub
from teamster.engine.link.command import ChildCommand
from teamster.engine.link.connection import Connection, Lines
from teamster.engine.link.decoding import decode_lines
from teamster.engine.link.recorder import Recorder
from teamster.engine.waiting import Outcome
from teamster.model.errors import (
    InvalidConfiguration,
    NotInstalled,
    ProcessExited,
    SessionClosed,
    SpawnFailed,
    TeamsterError,
    UnsupportedFeature,
)
from teamster.model.events import Diagnostic
from teamster.model.options import Permissions, Purpose
from teamster.model.requests import Answer, PermissionRequest
from teamster.model.tools import ToolCall
from teamster.process import leftovers
from teamster.process.child import Child
from teamster.process.environment import bypass_proxy_for_loopback, changed
from teamster.process.programs import agent_variables, command_for
from teamster.process.table import Process
from teamster.process.watchdog import Watchdog
from teamster.wire import signals
from teamster.wire.adapter import Adapter, EnvChanges, Finished, RunningCommand, ToolResult
from teamster.wire.framing import Frame, encode


class LinkOwner(NamedTuple):
    """What a link needs of its session."""

    hub: Hub
    receive: Callable[[Iterable[signals.Signal], int], None]
    """Takes signals, and the size of the lines that they came from."""
    spawn: Callable[[Callable[[], Awaitable[None]]], None]
    fail: Callable[[TeamsterError], None]
    restart_after: Callable[[Sequence[signals.Signal]], Awaitable[None]]


class ProcessLink:
    """The `Link` of an agent on this machine. `wire/adapter.py` documents the methods that adapters call."""

    adapter: Adapter

    def __init__(self, owner: LinkOwner, binding: Binding, watchdog: Watchdog) -> None:
        self.env = binding.env
        self.host_tools: Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]] | None = None
        self._in_use = False
        """Whether losing the process fails the session. During the handshake, the adapter gets the error instead."""
        self._preparing = False
        """Whether the adapter is getting ready for a launch, which the loss of an earlier process must not stop."""
        self._owner = owner
        self._binding = binding
        self._profile = binding.profile
        self._agent = binding.agent
        self._options = binding.options
        self._scopes: set[anyio.CancelScope] = set()
        self._released = False
        self._watchdog = watchdog
        self._connection: Connection | None = None
        self._side_commands: list[Connection] = []
        self._commands: set[ChildCommand] = set()
        self._lost: TeamsterError | None = None
        self._calls: dict[int | str, Outcome[Frame]] = {}
        self._folder: Path | None = None
        self._recorder: Recorder | None = None

    @property
    def stderr(self) -> str:
        return self._connection.stderr if self._connection else ""

    @property
    def alive(self) -> bool:
        """Asks the operating system, which knows of an exit before the event loop does."""
        return self._connection is None or self._connection.alive

    def opening(self) -> None:
        """Call when a handshake begins."""
        self._preparing = True

    def opened(self) -> None:
        """Call when the handshake is done. Raises if the process was lost during it."""
        if self._lost:
            raise self._lost
        self._in_use = True

    async def resolve(self) -> Binding:
        """The binding, with its paths as they are where the agent runs."""
        return self._binding

    def shows(self, path: str | Path) -> bool:
        """Whether the agent sees this machine's file at `path`."""
        return not self._options.launcher

    async def launch(self, args: Sequence[str], env: EnvChanges) -> None:
        await self.stop()
        self._start_agent(args, env)

    def _start_agent(self, args: Sequence[str], env: EnvChanges) -> None:
        if self._options.record_wire and not self._recorder:
            self._recorder = Recorder(self._options.record_wire, self._options.redact)
        if earlier := self._connection:
            self._connection = None
            earlier.release()
        self._lost, self._preparing = None, False
        if self._options.purpose == Purpose.GENERATE:
            args = [*args, *self._profile.generate_args]
        self._connection = self._connect(args, env, self._on_lines, self._on_lost)
        self._connection.may_pause = self.adapter.waits_for_reader

    async def run(self, args: Sequence[str], env: EnvChanges) -> Finished:
        lines: Lines = []
        ended: Outcome[TeamsterError] = Outcome()
        connection = self._connect(args, env, lines.extend, ended.succeed)
        self._side_commands.append(connection)
        outcome = await ended.get()
        await connection.stop(anyio.lowlevel.checkpoint)
        self._side_commands.remove(connection)
        connection.release()
        if not isinstance(outcome, ProcessExited):
            raise outcome
        return Finished(outcome.status, b"\n".join(lines).decode(errors="replace"), outcome.stderr)

    def start_command(
        self, argv: Sequence[str], cwd: Path, env: EnvChanges, on_output: Callable[[bytes], None]
    ) -> RunningCommand:
        if self._options.launcher:
            raise UnsupportedFeature(self._agent.id, "commands behind a launcher")
        if self._lost and (self._released or not self._preparing):
            raise self._lost
        child = self._start(argv, cwd, changed(self.env, env), one_output=True)
        self._commands.add(command := ChildCommand(child, on_output))

        async def run() -> None:
            try:
                await command.run()
            finally:
                self._commands.discard(command)

        self._owner.spawn(run)
        return command

    async def check(self, tool: ToolCall) -> Answer | None:
        gate = Gate(self._options, self._binding.users_checkout)
        gate.mode = Permissions.ASK  # only the rules count here, since the session's mode may have changed
        gate.enforce(await self.adapter.project_denials())
        return gate.decide(PermissionRequest("", tool), routine=True)

    def _kill_commands(self) -> None:
        for command in self._commands:
            command.kill()

    def _connect(
        self,
        args: Sequence[str],
        env: EnvChanges,
        on_lines: Callable[[Lines], None],
        on_lost: Callable[[TeamsterError], None],
    ) -> Connection:
        agent, options = self._agent, self._options
        try:
            argv = [*command_for(agent.path), *args]
            environment = bypass_proxy_for_loopback(changed(self.env, {**agent_variables(argv), **env}))
            child = self._start(argv, options.cwd, environment)
        except OSError as error:
            raise self._spawn_error(error) from error
        return self._start_pumps(child, on_lines, on_lost)

    def _start(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], one_output: bool = False) -> Child:
        return Child(argv, cwd, env, self._watchdog, one_output)

    def _start_pumps(
        self, child: Child, on_lines: Callable[[Lines], None], on_lost: Callable[[TeamsterError], None]
    ) -> Connection:
        if self._released:  # nothing would ever end the process
            child.release()
            raise SessionClosed("the session is closed")
        connection = Connection(self._agent.id, child, self._owner.hub, self._options.max_line_bytes, on_lines, on_lost)
        self._owner.spawn(connection.run)
        return connection

    def _spawn_error(self, error: OSError) -> TeamsterError:
        agent, cwd = self._agent, self._options.cwd
        if not cwd.is_dir():
            return InvalidConfiguration(f"cwd: the folder {cwd} does not exist", option="cwd")
        if error.errno != errno.ENOENT:
            return SpawnFailed(agent.id, str(agent.path), error.strerror or str(error))
        if agent.path.exists():
            return SpawnFailed(agent.id, str(agent.path), "the interpreter that it names does not exist")
        return NotInstalled(agent.id, self._profile.install, [str(agent.path)], f"there is no {agent.path}")

    def send(self, frame: Frame) -> None:
        if self._connection:
            line = encode(frame)
            if self._recorder:
                self._recorder.write("sent", line)
            self._connection.send(line)

    async def call(self, key: int | str, frame: Frame) -> Frame:
        self.send(frame)
        return await self.expect(key)

    async def expect(self, key: int | str) -> Frame:
        if self._lost:
            raise self._lost
        response = self._calls[key] = Outcome()
        try:
            with self._owner.hub.waiting():
                return await response.get()
        finally:
            del self._calls[key]

    def respond(self, response: signals.Response) -> None:
        if waiting := self._calls.get(response.key):
            waiting.succeed(response.frame)

    def overhear(self, frame: Frame) -> None:
        self._on_lines([encode(frame)])

    def emit(self, *batch: signals.Signal) -> None:
        if not self._released:
            self._owner.receive(self._without_secrets(batch), 0)

    def restart(self, *last: signals.Signal) -> None:
        if self._in_use:  # otherwise the process is being ended already
            self._owner.spawn(partial(self._owner.restart_after, last))

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def until_released() -> None:
            try:
                with scope:
                    await work()
            finally:
                self._scopes.discard(scope)

        if not self._released:
            self._scopes.add(scope := anyio.CancelScope())
            self._owner.spawn(until_released)

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        return await self.host_tools(name, arguments) if self.host_tools else ToolResult("There are no tools.", True)

    async def read_file(self, path: str, limit: int) -> bytes | None:
        if os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                return file.read(limit)
        return None

    async def list_files(self, path: str) -> list[str]:
        if os.path.isfile(path):
            return [path]
        files, seen = [], set()
        for folder, inner, names in os.walk(path, followlinks=True):
            if (place := os.path.realpath(folder)) in seen:  # a link may lead in a circle
                inner.clear()
            else:
                seen.add(place)
                files += [os.path.join(folder, name) for name in names]
        return sorted(filter(os.path.isfile, files))

    async def real_folder(self, path: str) -> Path | None:
        return Path(os.path.realpath(path)) if os.path.isdir(path) else None

    async def open_file(self, path: str, flags: int) -> int:
        if self._options.launcher:
            raise UnsupportedFeature(self._agent.id, "files behind a launcher")
        if flags & os.O_CREAT:
            os.makedirs(os.path.dirname(os.path.realpath(path)), exist_ok=True)
        return os.open(path, flags | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0), 0o666)

    async def expose(self, port: int) -> int:
        return port

    async def reserve_port(self) -> tuple[int, int]:
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        return port, port

    async def python(self) -> str:
        python = os.path.realpath(sys.executable or "")
        if getattr(sys, "frozen", False) or not os.path.isfile(python):
            reason = f"its hook needs a Python interpreter, and {python} is none"
            raise UnsupportedFeature(self._agent.id, "permissions", reason)
        return python

    def _private_folder(self) -> Path:
        if self._folder is None:
            import tempfile

            self._folder = Path(tempfile.mkdtemp(prefix="teamster-")).resolve()
        return self._folder

    def private_file(self, name: str, content: str) -> Path:
        path = self._private_folder() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content.encode())
        return path

    async def left_running(self, commands: Sequence[leftovers.Span]) -> list[Process]:
        """What the agent's commands, which ran at these times, have left running."""
        found = [process for command in list(self._commands) for process in await command.members()]
        return found + leftovers.left_by(commands, await self._members()) if commands else found

    async def _members(self) -> list[Process]:
        return await self._connection.members() if self._connection else []

    async def stop(self) -> None:
        """End the agent's process and all that it started."""
        self._in_use = False
        self._kill_commands()
        if self._connection:
            await self._connection.stop(self._farewell)
        for command in list(self._commands):
            await command.end()

    async def close(self) -> None:
        """Like `stop`, when no launch will follow."""
        await self.stop()

    async def _farewell(self) -> bool | None:
        with contextlib.suppress(TeamsterError):  # it may exit, or refuse, instead of answering
            return await self.adapter.farewell()
        return None

    def release(self) -> None:
        """Free everything, without waiting. Call once the agent has been stopped."""
        self._released = True
        for scope in self._scopes:
            scope.cancel()
        self._lost = self._lost or SessionClosed("the session is closed")
        with contextlib.ExitStack() as steps:  # each step runs even if another fails
            if self._folder:
                import shutil

                steps.callback(shutil.rmtree, self._folder, ignore_errors=True)
            if self._recorder:
                steps.callback(self._recorder.close)
            for connection in filter(None, [self._connection, *self._side_commands]):
                steps.callback(connection.release)
            for command in self._commands:
                steps.callback(command.release)
            self._connection = None

    def _on_lost(self, error: TeamsterError) -> None:
        self._lost = self._lost or error
        for waiting in self._calls.values():
            waiting.fail(error)
        self._kill_commands()
        if self._in_use:
            if held := list(self.adapter.flush()):
                self.emit(*held)
            self._owner.fail(error)

    def _on_lines(self, lines: Lines) -> None:
        if self._released:
            return
        if self._recorder:
            for line in filter(None, lines):
                self._recorder.write("received", line)
        wire_bytes = sum(map(len, lines))
        self._owner.receive(self._without_secrets(decode_lines(self.adapter, lines)), wire_bytes)

    def _without_secrets(self, batch: Sequence[signals.Signal]) -> Sequence[signals.Signal]:
        """An agent's report on a server that failed may quote the server's URL or arguments."""
        if not self._options.mcp_secrets:
            return batch
        redact = self._options.redact
        return [replace(each, message=redact(each.message)) if isinstance(each, Diagnostic) else each for each in batch]
