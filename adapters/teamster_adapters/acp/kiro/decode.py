"""Where Kiro's frames depart from the ACP specification."""

from collections.abc import Iterator

from teamster.model.events import CompactionStarted, Diagnostic
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame
from teamster.wire.signals import Response, Signal
from teamster_adapters.acp.decode import Decoder

_PREFIX = "_kiro.dev/"
COMPACTION_STATUS = "compaction status"


class KiroDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.compaction = ""
        """The latest status: `started`, `completed` or `failed`."""
        self.compaction_error = ""

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if not method.startswith(_PREFIX):
            yield from super().notification(method, params, frame)
            return
        if self.session_id and params.get("sessionId", self.session_id) != self.session_id:  # a subagent's
            return
        match method.removeprefix(_PREFIX):
            case "commands/available":
                listed = [each | {"name": text(each, "name").lstrip("/")} for each in mappings(params, "commands")]
                yield from self.updates["available_commands_update"]({"availableCommands": listed})
            case "compaction/status":
                yield from self._compaction_status(params)
            case "mcp/server_init_failure":
                reason = text(params, "error") or text(params, "error", "message")
                yield Diagnostic("mcp_failed", f"the MCP server {text(params, 'serverName')!r} did not start: {reason}")
            case "mcp/oauth_request":
                words = f"the MCP server {text(params, 'serverName')!r} needs a login"
                yield Diagnostic("mcp_failed", words, extensions=params)

    def _compaction_status(self, params: Frame) -> Iterator[Signal]:
        self.compaction = text(params, "status", "type")
        if self.compaction == "started" and not self.compacting_on_request:
            yield CompactionStarted(automatic=True)
        elif self.compaction == "completed":
            yield self.compacted(self.context_tokens, None)
        elif self.compaction == "failed":
            self.compaction_error = text(params, "status", "error") or "the compaction failed"
            yield Diagnostic("compaction_failed", self.compaction_error)
        yield Response(COMPACTION_STATUS, params)
