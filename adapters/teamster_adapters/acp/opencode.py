"""opencode, as seen on 1.19.5."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from teamster.model.errors import InvalidConfiguration
from teamster.model.options import Purpose
from teamster.model.tools import ToolKind
from teamster.wire import jsonrpc, signals
from teamster.wire.fields import count, mapping, texts
from teamster.wire.framing import Frame, encode, parse
from teamster.wire.signals import Signal
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.decode import Decoder, usage_from

# As installed it asks nothing. `bash` and `edit` are named because a project's rules can beat a bare "*".
# A subagent's requests, and questions, never reach an ACP client, so either would hang the turn.
_ASKING = {"*": "ask", "bash": "ask", "edit": "ask", "task": "deny", "question": "deny"}
_READING = {"read": "allow", "glob": "allow", "grep": "allow", "todowrite": "allow"}


class OpencodeDecoder(Decoder):
    def request(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method == "fs/write_text_file":  # sent after each approved write, which it then does itself
            yield signals.Send(jsonrpc.refusal(frame["id"], method))
        else:
            yield from super().request(method, params, frame)

    def used(self, result: Frame) -> Iterator[Signal]:
        if reported := mapping(result, "usage"):  # its `inputTokens` leaves out the cached ones
            yield signals.Used(replace(usage_from(reported), input_tokens=count(reported, "inputTokens")))


class OpencodeAdapter(AcpAdapter):
    decoder_class = OpencodeDecoder
    gated = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.FETCH, ToolKind.MCP})
    honours = frozenset({"generate", "project_settings", "instructions"})

    def environment(self) -> dict[str, str | None]:
        options = self.options
        in_session = options.purpose == Purpose.SESSION
        env = super().environment()
        # `opencode acp` also serves its whole HTTP API on loopback, by default with no password.
        env["OPENCODE_SERVER_PASSWORD"] = os.urandom(24).hex()
        env["OPENCODE_PERMISSION"] = encode(_ASKING | _READING if in_session else {"*": "deny"}).decode()
        if options.instructions:
            config = self._inline_config()
            file = self.link.private_file("instructions.md", options.instructions)
            config["instructions"] = [*texts(config, "instructions"), str(file)]
            env["OPENCODE_CONFIG_CONTENT"] = encode(config).decode()
        if not options.project_settings:
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        if not in_session:
            env["OPENCODE_DB"] = ":memory:"
        return env

    def _inline_config(self) -> Frame:
        config = parse((self.link.env.get("OPENCODE_CONFIG_CONTENT") or "{}").encode())
        if config is None:
            raise InvalidConfiguration("OPENCODE_CONFIG_CONTENT is not a plain JSON object", option="env")
        return config
