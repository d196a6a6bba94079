"""What an unfamiliar agent has said of each tool call, and the `ToolCall` that follows from it."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import field, replace
from pathlib import Path
from urllib.parse import unquote

from teamster.model.dataclass import dataclass
from teamster.model.patches import changes_in
from teamster.model.tools import EDITS, FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.wire.fields import count, get, is_too_deep, mapping, mappings, text, texts
from teamster.wire.framing import Frame
from teamster_adapters.acp import tool_command, tool_input
from teamster_adapters.acp.tool_output import content_text, printed_in, result_of
from teamster_adapters.tool_calls import relative_lines, run_in

_LOOKS = (ToolKind.READ, ToolKind.SEARCH)


@dataclass(slots=True)
class Reading:
    """Reads the frames of one call in order. A later frame often leaves out what an earlier one said."""

    cwd: Path
    servers: Collection[str]
    asked: bool = False
    """A permission request has been about this call."""
    reported: bool = False
    """A `session/update` has been about this call."""
    announced: bool = False
    """One of those updates was the `tool_call`."""
    printed: list[str] = field(default_factory=list)
    """Output that the call's snapshot does not have yet. To add each piece at once would copy all the earlier ones."""
    _kind: str = ""
    """The kind as the agent states it."""
    _name_is_stated: bool = False
    _is_terminal: bool = False
    _input: Frame = field(default_factory=dict)
    _shown: Frame = field(default_factory=dict)
    """The arguments of a command that has no input, from its title and content."""
    _located: list[str] = field(default_factory=list)
    _diffs: tuple[FileDiff, ...] = ()
    _named: dict[str, None] = field(default_factory=dict)
    """Every path that the call has had."""

    def read(self, tool: ToolCall, before: ToolCall | None, update: Frame) -> ToolCall:
        """`tool` has the fields that ACP defines, from `before` and `update`. Returns it with the other facts."""
        is_request = "sessionUpdate" not in update and update.get("status") == "pending"
        self.asked |= is_request
        self.reported |= not is_request
        self.announced |= update.get("sessionUpdate") == "tool_call"
        shows_input = self._note(tool, update, is_request)
        arguments = tool_input.arguments_in(self._input)
        tool = self._classified(replace(tool, input=self._input), update, arguments)
        tool = self._with_files(self._with_command(tool, before, arguments), arguments, is_request)
        # The text in a request is the question, unless it is the plan.
        if shows_input or (is_request and self._kind != "switch_mode"):
            tool = replace(tool, output=before.output if before and not is_request else None)
        return self._with_result(tool, update)

    def _note(self, tool: ToolCall, update: Frame, is_request: bool) -> bool:
        """Keep what `update` states. Returns whether its content only repeats the input."""
        if text(update, "kind") not in ("", "other"):
            self._kind = update["kind"]
        self._is_terminal |= bool(get(update, "_meta", "terminal_info"))
        if type(update.get("locations")) is list and not (tool.kind == ToolKind.SEARCH and tool.status.final):
            self._located = [text(place, "path") for place in mappings(update, "locations")]  # at the end, the hits
        if update.get("content") == [] and not is_request:
            self._diffs = ()
        elif any(part.get("type") == "diff" for part in mappings(update, "content")):
            self._diffs = tool.diffs
        has_begun = tool.status.final or (self.asked and not is_request and not self._input)
        words = "" if has_begun else content_text(update) or ""
        raw, shown = update.get("rawInput"), tool_input.json_object(words)
        if type(raw) is str and raw:
            raw = tool_input.json_object(raw) or {"command" if self._kind == "execute" else "input": raw}
        # Kimi streams the arguments as the content, and gives `rawInput` only once the call is allowed.
        given = mapping(raw) or ({} if self._input else shown)
        if given and not is_too_deep(given):
            self._input = self._input | given if is_request else given  # a request may describe only itself
        if not self._input:
            if words and self._kind == "execute" and (is_request or update.get("sessionUpdate") == "tool_call"):
                self._shown = tool_command.arguments_shown(tool.title, words) or self._shown
                if self._shown:
                    return True
            return bool(re.match(r'\{\s*("|$)', words))
        return bool(words) and (shown == self._input or words == self._input.get("description"))

    def _classified(self, tool: ToolCall, update: Frame, arguments: Frame) -> ToolCall:
        if tool.kind in (ToolKind.MCP, ToolKind.SUBAGENT):
            return tool
        server, called = text(tool.input, "server"), text(tool.input, "tool")
        if server and called and "arguments" in tool.input:
            self._input = mapping(tool.input, "arguments")
            return replace(tool, kind=ToolKind.MCP, name=f"{server}/{called}", input=self._input)
        stated = text(update, "name") or tool_input.stated_name(mapping(update, "_meta"))
        self._name_is_stated |= bool(stated)
        name, command = stated or tool.name or "", tool_command.command_in(arguments)
        has_kind = tool.kind != ToolKind.OTHER
        # The model may have written the title, so a title never overrules what the call plainly is.
        is_plain = has_kind and bool(command or self._is_terminal or self._diffs or self._located)
        titled = "" if name or self._kind == "switch_mode" else tool_input.name_in_title(tool.title)
        if mcp := tool_input.mcp_name(name if self._name_is_stated else "" if is_plain else titled, self.servers):
            return replace(tool, kind=ToolKind.MCP, name=mcp)
        if not has_kind or tool_input.kind_named(titled) in (_LOOKS if tool.kind in _LOOKS else (tool.kind,)):
            name = name or ("" if self._is_terminal else titled)
        kind: ToolKind = tool.kind
        named = tool_input.kind_named(name)
        if not has_kind and named:
            kind = ToolKind.READ if named == ToolKind.EDIT and command == "view" else named
        elif not has_kind and (self._diffs or tool_input.patch_in(arguments)[0]):
            kind = ToolKind.EDIT
        elif not has_kind and not self._name_is_stated and "_" not in name:  # one word may be just a heading
            if tool_command.is_only_command(arguments):
                kind = ToolKind.EXECUTE
            elif tool_input.edits_in(arguments)[1]:
                kind = ToolKind.EDIT
        elif kind in _LOOKS and command and (" " in command or type(arguments.get("command")) is list):
            kind = ToolKind.EXECUTE  # codex-acp calls `cat a` a read
        elif kind in _LOOKS and named in (ToolKind.SEARCH, ToolKind.FETCH):
            kind = named
        return replace(tool, kind=kind, name=name or ("think" if self._kind == "think" else None))

    def _with_command(self, tool: ToolCall, before: ToolCall | None, arguments: Frame) -> ToolCall:
        if tool.kind != ToolKind.EXECUTE:
            return replace(tool, command=None)
        arguments = arguments or self._shown
        if command := tool_command.whole_command_in(arguments):
            return run_in(replace(tool, command=command), tool_input.folder_in(arguments), self.cwd)
        if before and before.command and tool_command.leaves_unchanged(arguments, before.command):
            return replace(tool, command=before.command)
        titled = None if arguments else tool_command.command_in_title(tool.title, self._is_terminal)
        return replace(tool, command=titled)

    def _with_files(self, tool: ToolCall, arguments: Frame, is_request: bool) -> ToolCall:
        named: list[str] = []
        diffs: Iterable[FileDiff] = ()
        if tool.kind in EDITS:
            named, diffs = tool_input.edits_in(arguments)
            meant = self._meant(named, arguments)
            named, diffs = [*meant.values()], [replace(diff, path=meant.get(diff.path, diff.path)) for diff in diffs]
        elif tool.command and "*** Begin Patch" in tool.command:  # the agent itself may apply such a patch
            named, diffs = changes_in(tool.command)
        if tool.kind in (*EDITS, *_LOOKS):
            named += tool_input.paths_in(arguments)
        folder = tool_input.folder_in(arguments) if tool.kind != ToolKind.SEARCH else ""
        diffs = tuple(replace(diff, path=self._absolute(diff.path, folder)) for diff in self._diffs or diffs)
        located = [] if tool.kind in (ToolKind.EXECUTE, ToolKind.MCP) else self._located
        paths = [self._absolute(path, folder) for path in (*located, *named)] + [diff.path for diff in diffs]
        self._named |= dict.fromkeys(paths)
        # Rules must see a path even if a later frame has dropped it.
        kept = self._named if is_request else dict.fromkeys(paths)
        tool = replace(tool, paths=tuple(filter(None, kept)), diffs=diffs)
        if tool.kind == ToolKind.SEARCH and (queries := texts(arguments, "queries")):
            return replace(tool, title=f"Search {', '.join(queries)}")
        return tool

    def _meant(self, headers: list[str], arguments: Frame) -> dict[str, str]:
        """The file for each name in a patch. A diff made for display may shorten a path that the call states."""
        changed = [diff.path for diff in self._diffs]
        stated = {*self._located, *self._named, *changed, *tool_input.paths_in(arguments)}
        if len(headers) == len(set(changed)) == 1 and Path(changed[0]).as_posix().endswith(f"/{headers[0]}"):
            return {headers[0]: changed[0]}
        return {name: f"/{name}" if f"/{name}" in stated else name for name in headers}  # `b/` took the first slash

    def _absolute(self, path: str, folder: str) -> str:
        """Empty for a web address, which some agents give as a location."""
        if re.match(r"\w+://", path):
            path = unquote(path.removeprefix("file://")) if path.startswith("file:///") else ""
            path = path[1:] if Path(path[1:]).drive else path  # as in `file:///C:/a`
        if Path(path).drive:  # either slash names the same file
            return str(self.cwd / path)
        if not path or path.startswith("~") or os.path.isabs(path):
            return path
        if self.cwd.is_absolute() or folder:
            return str(self.cwd / folder / path)
        return next((each for each in self._located if each.endswith(f"/{Path(path)}")), path)

    def _with_result(self, tool: ToolCall, update: Frame) -> ToolCall:
        meta, output = mapping(update, "_meta"), tool.output
        if more := printed_in(update):
            output = (output or "") + more
        if not tool.status.final or update.get("status") not in ("completed", "failed"):
            return replace(tool, output=output)
        failed = tool.status == ToolStatus.FAILED
        result = result_of(tool.kind, output, update.get("rawOutput"), failed)
        output, code = result.output, None
        if tool.kind == ToolKind.EXECUTE:
            ended = count(meta, "terminal_exit", "exit_code")
            if self.asked and failed and ended == 1:  # some agents make this up for a call that was refused
                ended = None
            code = next((each for each in (result.exit_code, ended, tool.exit_code) if each is not None), None)
            output = "" if output is None and (code is not None or not failed) else output
        elif tool.kind == ToolKind.SEARCH and output and self.cwd.is_absolute():
            output = relative_lines(output, self.cwd)
        status = ToolStatus.FAILED if result.failed else tool.status
        return replace(tool, status=status, output=output and output.rstrip("\r\n"), exit_code=code)


def is_same_work(one: ToolCall, other: ToolCall) -> bool:
    """Whether two reports with different ids state the same command, files or input."""
    if one.kind != other.kind and ToolKind.OTHER not in (one.kind, other.kind):
        return False
    if one.command and other.command:
        return one.command == other.command
    if one.paths and other.paths:
        return set(one.paths) <= set(other.paths) or set(other.paths) <= set(one.paths)
    return bool(one.input) and one.input == other.input


def call_asked_about(request: ToolCall, tools: Mapping[str, ToolCall], readings: Mapping[str, Reading]) -> str | None:
    """The id of the open call that a request with an id of its own is about. None if that is in doubt."""
    reported = [tools[id] for id, reading in readings.items() if reading.reported and id in tools]
    waiting = [tool for tool in reported if not readings[tool.id].asked]
    if same := [tool for tool in (*waiting, *reported) if is_same_work(request, tool)]:
        return same[0].id
    possible = [tool for tool in waiting if _may_be_about(request, tool)]
    titled = [tool for tool in possible if tool.title and tool.title == request.title]
    found = titled or possible
    # A read seldom asks, so one that happens to be open is no reason to take a request for harmless.
    is_sure = len(found) == 1 and (titled or request.kind in _LOOKS or found[0].kind not in _LOOKS)
    return found[0].id if is_sure else None


def _may_be_about(request: ToolCall, tool: ToolCall) -> bool:
    if tool.kind == ToolKind.SUBAGENT or request.kind not in (ToolKind.OTHER, tool.kind):
        return False
    states_work = request.command or request.paths or tool_command.command_in(tool_input.arguments_in(request.input))
    return not (states_work and (tool.command or tool.paths or tool.input))
