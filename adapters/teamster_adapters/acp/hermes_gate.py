"""The gate of a guarded session. By itself Hermes asks about few calls; a plugin sees them all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from teamster.model.options import Options
from teamster.model.patches import parse_patch
from teamster.model.tools import FileDiff, ToolCall, ToolKind, ToolStatus
from teamster.wire import signals
from teamster.wire.adapter import Link
from teamster.wire.fields import mapping, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.acp.hermes_decode import HermesDecoder
from teamster_adapters.acp.plugin_gate import Held, PluginGate, run_in

PLUGIN = "teamster_gate"

_SOURCE = Path(__file__).with_name("hermes_plugin.py")
_NAMES = {
    ToolKind.READ: ("read_file",),
    ToolKind.SEARCH: ("search_files",),
    ToolKind.EDIT: ("write_file", "patch"),
    ToolKind.EXECUTE: ("terminal", "execute_code", "process", "browser_console", "browser_cdp"),
    ToolKind.FETCH: ("web_search", "web_extract", "browser_navigate"),
    ToolKind.SUBAGENT: ("delegate_task",),
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names}
_ROUTINE_KINDS = (ToolKind.READ, ToolKind.SEARCH, ToolKind.SUBAGENT)
_ROUTINE_NAMES = ("todo", "skills_list", "skill_view", "session_search", "tool_search", "tool_describe")
_WATCHING = ("list", "poll", "log", "wait")


class Gate(PluginGate):
    def __init__(self, link: Link, options: Options, decoder: Callable[[], HermesDecoder]) -> None:
        super().__init__(link, options.max_line_bytes)
        self._cwd = options.cwd
        self._decoder = decoder
        self._nested: dict[tuple[str, str, str], list[tuple[ToolCall, str | None]]] = {}
        """The running calls of subagents and scripts, which ACP does not show, and their parents."""

    async def install(self) -> Path:
        """A folder for Python's path, in which the plugin looks like an installed package."""
        write, package = self._link.private_file, f"gate/{PLUGIN}-1.dist-info"
        write(f"{package}/METADATA", f"Metadata-Version: 2.1\nName: {PLUGIN}\nVersion: 1\n")
        write(f"{package}/entry_points.txt", f"[hermes_agent.plugins]\n{PLUGIN} = {PLUGIN}\n")
        return (await self.place(_SOURCE, f"{PLUGIN}.py")).parent

    async def handle(self, id: str, message: Frame) -> Frame:
        key = text(message, "task"), text(message, "call"), text(message, "tool")
        if "ended" not in message:
            return await self._judge(id, key, mapping(message, "args"))
        if running := self._nested.pop(key, None):
            (tool, parent), *rest = running
            if rest:
                self._nested[key] = rest
            status = ToolStatus.COMPLETED if message["ended"] == "ok" else ToolStatus.FAILED
            self._link.emit(signals.ToolSeen(replace(tool, status=status, output=text(message, "output")), parent))
        return {}

    async def _judge(self, id: str, key: tuple[str, str, str], input: Frame) -> Frame:
        decoder, (task, model_call, name) = self._decoder(), key
        nested = task != decoder.session_id or not model_call
        starter = "execute_code" if task == decoder.session_id else "delegate_task"
        parent = decoder.latest_call.get(starter) if nested else None
        call = Held(partial(described, f"call-{uuid4().hex[:12]}", name, self._cwd), input)
        watches = name == "process" and input.get("action") in _WATCHING
        self._link.emit(*decoder.release_text())
        await self.ask(id, call, parent, watches or call.tool.kind in _ROUTINE_KINDS or name in _ROUTINE_NAMES)
        if call.allowed and nested:
            self._nested.setdefault(key, []).append((call.tool, parent))
        elif call.allowed:
            decoder.passed.append(call.tool)
            decoder.latest_call[name] = call.tool.id
        return call.verdict


def described(id: str, name: str, cwd: Path, input: Frame) -> ToolCall:
    tool = ToolCall(id, _KINDS.get(name, ToolKind.OTHER), name, name=name, input=input)
    path = text(input, "path")
    if name.startswith("mcp__"):
        return replace(tool, kind=ToolKind.MCP, name=name.removeprefix("mcp__").replace("__", "/", 1))
    if name == "terminal":
        command = text(input, "command")
        return run_in(replace(tool, title=command, command=command), text(input, "workdir"), cwd)
    if name == "process" and input.get("action") in _WATCHING:
        return replace(tool, kind=ToolKind.OTHER)
    if name == "vision_analyze":  # of a file or of an address
        image = text(input, "image_url")
        if image.lower().startswith(("http:", "https:")):
            return replace(tool, kind=ToolKind.FETCH, input=input | {"url": image})
        return replace(tool, kind=ToolKind.READ, paths=(image.removeprefix("file://"),))
    if name == "patch" and input.get("mode") == "patch":
        named = (section.path for section in parse_patch(text(input, "patch")))
        ends = (end.strip() for each in named for end in (each, *each.split("->", 1)))
        return replace(tool, paths=tuple(dict.fromkeys(ends)))
    if path and tool.kind == ToolKind.EDIT:
        new_text = text(input, "content") or text(input, "new_string")
        tool = replace(tool, diffs=(FileDiff(path, maybe_text(input, "old_string"), new_text),))
    if path and tool.kind in (ToolKind.READ, ToolKind.SEARCH, ToolKind.EDIT):
        tool = replace(tool, title=f"{name} {path}", paths=(path,))
    return tool
