"""Gemini CLI, as seen on 0.72.0."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from teamster.model.agents import AuthStatus
from teamster.model.options import Purpose
from teamster.model.tools import ToolCall, ToolKind
from teamster.model.turns import TurnError
from teamster.wire import jsonrpc
from teamster.wire.fields import mapping, text
from teamster.wire.framing import Frame, parse
from teamster.wire.signals import Signal, Text
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.decode import Decoder

_NO_TOOLS = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n'


class GeminiDecoder(Decoder):
    def said(self, words: str, update: Frame) -> Iterable[Signal]:
        # Outside a turn its text is a status line, such as "[MODE_UPDATE] plan".
        return (Text(words),) if words and self.prompts else ()

    def thought(self, words: str, update: Frame) -> Iterable[Signal]:
        # Each is a whole trimmed paragraph, under a bold heading that may be empty.
        return (Text(words.removeprefix("****\n") + "\n\n", reasoning=True),)

    def refine(self, tool: ToolCall, update: Frame) -> ToolCall:
        if server := mapping(update, "_meta", "gemini-cli", "mcp"):
            return replace(tool, kind=ToolKind.MCP, name=text(server, "toolName") or tool.name)
        # It sends no input. A command's title is the command.
        return replace(tool, command=tool.title) if tool.kind == ToolKind.EXECUTE else tool

    def failure(self, error: jsonrpc.RpcError) -> TurnError:
        failure = super().failure(error)
        # The message is the provider's whole response body.
        return replace(failure, message=text(parse(failure.message.encode()), "error", "message") or failure.message)


class GeminiAdapter(AcpAdapter):
    decoder_class = GeminiDecoder
    gated = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.MCP})
    honours = frozenset({"generate", "project_settings"})

    def arguments(self) -> list[str]:
        # The mode is named because the user's default would apply otherwise.
        args = [*super().arguments(), "--approval-mode=default"]
        if self.options.purpose != Purpose.SESSION:
            args += ["--extensions=none", f"--policy={self.link.private_file('no-tools.toml', _NO_TOOLS)}"]
        return args

    def environment(self) -> dict[str, str | None]:
        # It would start a second copy of itself only to raise Node's heap limit.
        env = super().environment() | {"GEMINI_CLI_NO_RELAUNCH": "true"}
        if not self.options.project_settings:  # in a folder that it does not trust, no hook or server starts
            env["GEMINI_CLI_TRUST_WORKSPACE"] = "false"
        return env

    def auth_status(self, session_opened: bool) -> AuthStatus:
        return AuthStatus(session_opened, None, self.profile.login)
