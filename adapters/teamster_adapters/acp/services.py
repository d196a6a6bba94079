"""ACP's `fs` and `terminal` services. Each call is judged as a tool call before teamster carries it out."""

import itertools
import os
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import anyio.lowlevel

from teamster.model.errors import TeamsterError
from teamster.model.events import ToolOutputDelta
from teamster.model.requests import Allow, Answer, Deny, PermissionRequest, Withdraw
from teamster.model.tools import FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.wire import jsonrpc
from teamster.wire.adapter import EnvChanges, Link
from teamster.wire.fields import count, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Asked, Retracted, Signal, ToolSeen
from teamster_adapters.acp import files
from teamster_adapters.acp.decode import Decoder
from teamster_adapters.acp.grants import Grant, Grants, Match, is_instructions
from teamster_adapters.acp.terminals import Invocation, Terminal
from teamster_adapters.gating.decision import denial_reason

_INVALID_PARAMS, _FAILED, _NOT_FOUND, _CANCELLED = -32602, -32603, -32002, -32800
_OWN_PREFIX = "teamster-"


class _Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Services:
    """Serves one process of the agent's."""

    def __init__(self, link: Link, decoder: Decoder, cwd: Path, env: EnvChanges, offered: Frame) -> None:
        """`offered` is the `clientCapabilities`, and `env` the adapter's changes to the agent's environment."""
        self.grants = Grants(decoder.tools, cwd)
        self.agent_name = ""
        """What the agent calls itself."""
        self.methods: dict[str, Callable[[Frame], Awaitable[Frame]]] = {}
        if mapping(offered, "fs").get("readTextFile"):
            self.methods["fs/read_text_file"] = self._read
        if mapping(offered, "fs").get("writeTextFile"):
            self.methods["fs/write_text_file"] = self._write
        if offered.get("terminal"):
            self.methods |= {
                "terminal/create": self._create,
                "terminal/output": self._output,
                "terminal/wait_for_exit": self._wait,
                "terminal/kill": self._kill,
                "terminal/release": self._release,
            }
        self._link, self._decoder, self._cwd, self._env = link, decoder, cwd, env
        self._numbers = itertools.count(1)
        self._closed = False
        self._serving: dict[anyio.CancelScope, Any] = {}
        """The wire id of each request that has no response yet."""
        self._waiting: dict[str, Callable[[Answer], None]] = {}
        self._terminals: dict[str, Terminal] = {}
        self._started: dict[str, list[Terminal]] = {}
        """This turn's terminals, released ones included, by the id of their call."""
        self._own: dict[str, ToolCall] = {}
        """This turn's service calls that belong to no call of the agent's."""
        self._unclaimed: dict[str, ToolCall] = {}
        """Those of them that the agent has not announced since."""
        self._outcomes: dict[str, ToolCall] = {}
        """How the service call ended, for each call of the agent's that had one in this turn."""
        self._aliases: dict[str, str] = {}

    # Requests and answers

    def serve(self, frame: Frame) -> None:
        id, scope = frame["id"], anyio.CancelScope()

        async def respond() -> None:
            reply = jsonrpc.error(id, _CANCELLED, "Request cancelled")
            with scope:
                try:
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    reply = jsonrpc.response(id, await self.methods[frame["method"]](mapping(frame, "params")))
                except FileNotFoundError as error:
                    reply = self._not_found(id, error.filename)
                except (_Refused, OSError, ValueError, TeamsterError) as error:
                    reply = jsonrpc.error(id, error.code if isinstance(error, _Refused) else _FAILED, str(error))
            del self._serving[scope]
            if not self._closed:
                self._link.send(reply)

        self._serving[scope] = id
        self._link.spawn(respond)

    def _not_found(self, id: Any, path: str) -> Frame:
        """Some agents know a missing file by the code, and others by one of these phrases."""
        words = f"Resource not found: {path} (ENOENT: No such file or directory)"
        reply = jsonrpc.error(id, _NOT_FOUND, words)
        # Gemini CLI 0.72.0 looks for them in `String(error)`, which for an object is "[object Object]".
        return reply | {"error": words} if self.agent_name == "gemini-cli" else reply

    def cancel(self, wire_id: Any) -> None:
        for scope, id in self._serving.items():
            if id == wire_id:
                scope.cancel()

    def close(self) -> None:
        """Call when the process is replaced, since the next one numbers its requests from the start."""
        self._closed = True
        for scope in self._serving:
            scope.cancel()

    def answer(self, request_id: str, answer: Answer) -> None:
        if waiting := self._waiting.pop(request_id, None):
            waiting(answer)

    def interrupt(self) -> None:
        self.grants.given.clear()
        for terminal in itertools.chain(*self._started.values()):
            terminal.kill()

    def end_turn(self) -> Iterator[Signal]:
        """Report what is known of the calls that are still open. Kimi Code 2.1.0 never ends a subagent's."""
        tools = self._decoder.tools
        started = itertools.chain(*self._started.values())
        running = {each.tool_id: each for each in started if each.status is None and not each.killed}
        for id in running:
            if tool := self._own.get(id) or tools.get(id):
                yield ToolSeen(replace(tool, status=ToolStatus.BACKGROUND))
        for id, outcome in self._outcomes.items():
            if id in tools and id not in running:
                yield ToolSeen(self.with_results(replace(tools[id], status=outcome.status, output=outcome.output)))
        for each in (self.grants.given, self._started, self._own, self._unclaimed, self._outcomes, self._aliases):
            each.clear()

    async def _permit(
        self, params: Frame, step: ToolCall, match: Match, subject: str, routine: bool = False
    ) -> ToolCall:
        """Return the call under which `step` may be carried out. Raises `_Refused`."""
        owner, answer = match.owner, match.answer
        if owner:
            diffs = (*(diff for diff in owner.diffs if diff.path not in step.paths), *step.diffs)
            paths = tuple(dict.fromkeys((*owner.paths, *step.paths))) if owner.kind == step.kind else step.paths
            tool = replace(owner, kind=step.kind, command=step.command, paths=paths, diffs=diffs, status=step.status)
        else:
            tool = replace(step, id=f"{_OWN_PREFIX}{os.urandom(6).hex()}")
        if answer is None or (isinstance(answer, Allow) and isinstance(await self._link.check(step), Deny)):
            if owner:
                self._decoder.tools[tool.id] = tool
            else:
                self._own[tool.id] = self._unclaimed[tool.id] = tool
            grant = self.grants.given[tool.id] = Grant(tool, Withdraw(), [subject])  # no other step may claim the call
            answer = grant.answer = await self._ask(tool, self._parent(params), routine)
        if not isinstance(answer, Allow):
            raise _Refused(_FAILED if isinstance(answer, Deny) else _CANCELLED, denial_reason(answer))
        return tool

    async def _ask(self, tool: ToolCall, parent: str | None, routine: bool) -> Answer:
        id, answers, answered = next(self._decoder.request_ids), list[Answer](), anyio.Event()

        def take(answer: Answer) -> None:
            answers.append(answer)
            answered.set()

        self._waiting[id] = take
        self._link.emit(*self._decoder.release_text(), Asked(PermissionRequest(id, tool), parent, routine))
        try:
            await answered.wait()
        finally:
            if self._waiting.pop(id, None) and not self._closed:
                self._link.emit(Retracted(id))
        return answers[0]

    def _parent(self, params: Frame) -> str | None:
        return self._decoder.subagents.get(text(params, "sessionId"))

    def _report(self, tool: ToolCall, status: ToolStatus, output: str | None) -> None:
        """Report the end of a service call, unless it is the agent's call, which the agent reports."""
        tool = replace(tool, status=status, output=output and output.rstrip("\r\n"))
        if tool.id.startswith(_OWN_PREFIX) and not self._closed:
            self._link.emit(ToolSeen(tool))
        elif tool.id in self._decoder.tools and tool.id in self.grants.given:
            self._outcomes[tool.id] = tool

    async def _do(self, tool: ToolCall, work: Callable[[], Awaitable[str | None]]) -> str | None:
        try:
            output = await work()
        except (OSError, ValueError) as error:
            self._report(tool, ToolStatus.FAILED, str(error))
            raise
        self._report(tool, ToolStatus.COMPLETED, output)
        return output

    # Files

    def _path(self, params: Frame) -> str:
        if not (path := text(params, "path")) or "\0" in path:
            raise _Refused(_INVALID_PARAMS, "path must be the path of a file")
        return str(self._cwd / path)

    async def _read(self, params: Frame) -> Frame:
        path = self._path(params)
        tool = ToolCall("", ToolKind.READ, name="fs/read_text_file", input=_arguments(params), paths=(path,))
        match, inside = self.grants.for_read(path), files.is_inside(path, str(self._cwd))
        if match.answer is None and match.owner and match.owner.kind != ToolKind.READ and not inside:
            match = Match()  # a search or an edit that nobody has allowed is no reason to leave the project
        is_own_business = is_instructions(path if inside else os.path.realpath(path)) or not os.path.lexists(path)
        is_work = self._decoder.prompts and not is_own_business
        if match.answer is None and (match.owner.kind == ToolKind.READ if match.owner else is_work):
            tool = await self._permit(params, tool, match, path, inside)
        elif (verdict := await self._link.check(tool)) is None and not isinstance(match.answer, Allow):
            tool = await self._permit(params, tool, Match(), path)
        elif isinstance(refusal := verdict if isinstance(verdict, Deny) else match.answer, Deny | Withdraw):
            raise _Refused(_FAILED, denial_reason(refusal))
        read = partial(files.read_text, self._link, path, count(params, "line"), count(params, "limit"))
        return {"content": await self._do(tool, read)}

    async def _write(self, params: Frame) -> Frame:
        path, content = self._path(params), maybe_text(params, "content")
        if content is None:
            raise _Refused(_INVALID_PARAMS, "content must be a string")
        step = ToolCall("", ToolKind.EDIT, name="fs/write_text_file", input=_arguments(params), paths=(path,))
        step = replace(step, diffs=(FileDiff(path, None, content),))
        try:
            before = await files.read_text(self._link, path, None, None)
        except (OSError, ValueError):
            before = ""
        tool = await self._permit(params, step, self.grants.for_write(path, before, content), os.path.realpath(path))
        await self._do(tool, partial(files.write_text, self._link, path, content))
        return {}

    # Terminals

    async def _create(self, params: Frame) -> Frame:
        inherited = {name: value for name, value in {**self._link.env, **self._env}.items() if value is not None}
        try:
            run = Invocation.of(params, self._cwd, inherited)
        except ValueError as error:
            raise _Refused(_INVALID_PARAMS, str(error)) from error
        shown = run.shown(self._cwd)
        step = ToolCall("", ToolKind.EXECUTE, name="terminal/create", input={"command": shown}, command=shown)
        tool = await self._permit(params, step, self.grants.for_command(run), shown)
        terminal = Terminal(tool.id, count(params, "outputByteLimit"), partial(self._printed, tool.id))
        try:
            env = {**self._env, "PWD": str(run.cwd), **run.env}
            terminal.command = self._link.start_command(run.argv, run.cwd, env, terminal.add)
        except (OSError, ValueError) as error:
            self._report(tool, ToolStatus.FAILED, str(error))
            raise
        self._terminals[id := f"terminal-{next(self._numbers)}"] = terminal
        self._started.setdefault(tool.id, []).append(terminal)
        self._link.spawn(partial(self._watch, tool, terminal))
        return {"terminalId": id}

    def _printed(self, tool_id: str, words: str) -> None:
        if not self._closed and (tool_id in self._decoder.tools or tool_id in self._own):
            self._link.emit(ToolOutputDelta(tool_id, words))

    async def _watch(self, tool: ToolCall, terminal: Terminal) -> None:
        code = (await terminal.wait())["exitCode"]
        status = ToolStatus.COMPLETED if code == 0 else ToolStatus.CANCELLED if terminal.killed else ToolStatus.FAILED
        self._report(replace(tool, exit_code=code), status, terminal.output)

    def _terminal(self, params: Frame) -> Terminal:
        if terminal := self._terminals.get(text(params, "terminalId")):
            return terminal
        raise _Refused(_NOT_FOUND, f"there is no terminal {text(params, 'terminalId')!r}")

    async def _output(self, params: Frame) -> Frame:
        return self._terminal(params).report()

    async def _wait(self, params: Frame) -> Frame:
        return await self._terminal(params).wait()

    async def _kill(self, params: Frame) -> Frame:
        terminal = self._terminal(params)
        terminal.kill()
        await terminal.command.end()
        await terminal.wait()
        return {}

    async def _release(self, params: Frame) -> Frame:
        await self._kill(params)
        self._terminals.pop(text(params, "terminalId"), None)
        return {}

    # The agent's own reports

    def own_id(self, update: Frame) -> str | None:
        """The id of the service call that a tool update is about, if the agent announced its call only afterwards."""
        id, content = text(update, "toolCallId"), mappings(update, "content")
        if self._unclaimed and id not in self._aliases and id not in self._decoder.tools:
            embedded = (self._terminals.get(text(part, "terminalId")) for part in content)
            ids = [terminal.tool_id for terminal in embedded if terminal]
            if update.get("status") in ("completed", "failed"):
                paths = {text(part, "path") for part in (*content, *mappings(update, "locations"))}
                command, kind = text(update, "rawInput", "command"), update.get("kind")
                alike = (own for own in self._unclaimed.values() if own.kind == kind)
                ids += [own.id for own in alike if own.command == command or paths.intersection(own.paths)]
            if found := next((each for each in ids if each in self._unclaimed), None):
                self._aliases[id], self._decoder.tools[found] = found, self._unclaimed.pop(found)
        return self._aliases.get(id)

    def runs_for(self, tool_id: str) -> list[Terminal]:
        return self._started.get(tool_id, [])

    def with_results(self, tool: ToolCall) -> ToolCall:
        """An agent need not repeat what its terminal printed, so the call gets that from the terminal."""
        runs = self.runs_for(tool.id)
        if (grant := self.grants.given.get(tool.id)) and grant.used:  # it may never say what its service call did
            tool = replace(tool, command=tool.command or grant.tool.command, paths=tool.paths or grant.tool.paths)
        if not (runs and tool.status.final):
            return tool
        tool = replace(tool, output="".join(each.output for each in runs).rstrip("\r\n"))
        if any(each.status is None for each in runs):
            return tool
        status = next((each.status for each in runs if each.status), 0)
        if status >= 0:
            return replace(tool, exit_code=status)
        return replace(tool, exit_code=None, status=ToolStatus.FAILED if tool.status == "completed" else tool.status)


def _arguments(params: Frame) -> Frame:
    return {name: value for name, value in params.items() if name not in ("sessionId", "_meta")}
