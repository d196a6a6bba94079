"""The rules that Gemini CLI is given with `--policy`."""

from __future__ import annotations

import json

from teamster.model.options import Options, Purpose
from teamster.model.tools import ToolKind

_TRACKER = ("create_task", "update_task", "get_task", "list_tasks", "add_dependency", "visualize")
_TOOLS = {
    ToolKind.READ: ["read_file", "read_many_files"],
    ToolKind.SEARCH: ["glob", "grep_search", "list_directory"],
    ToolKind.EDIT: ["write_file", "replace"],
    ToolKind.EXECUTE: ["run_shell_command", "list_background_processes", "read_background_output"],
    ToolKind.FETCH: ["web_fetch", "google_web_search"],
    ToolKind.SUBAGENT: ["invoke_agent"],
    ToolKind.OTHER: [
        *("activate_skill", "write_todos", "update_topic", "enter_plan_mode", "get_internal_docs"),
        *(f"tracker_{name}" for name in _TRACKER),
    ],
}
_HIGHEST = 999
_ABOVE_ALLOWED_SERVERS = 101


def rules(options: Options) -> str:
    """As TOML. Empty if the session needs none."""
    if options.purpose != Purpose.SESSION:
        return _rule(toolName="*", decision="deny", priority=_HIGHEST)
    found = []
    if options.builtin_tools is not None:
        denied = [name for kind, names in _TOOLS.items() if kind not in options.builtin_tools for name in names]
        found += [_rule(toolName=name, decision="deny", priority=_HIGHEST) for name in denied]
    if options.mcp_servers and not options.inherit_mcp:
        # `--allowed-mcp-server-names` also lets those servers' tools run without asking.
        found.append(
            _rule(toolName="*", mcpName="*", modes=["default"], decision="ask_user", priority=_ABOVE_ALLOWED_SERVERS)
        )
    return "".join(found)


def _rule(**fields: object) -> str:
    return "[[rule]]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items())
