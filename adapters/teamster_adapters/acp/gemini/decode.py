"""Where Gemini CLI's frames depart from the ACP specification."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath

from teamster.model.events import Retrying
from teamster.model.requests import PermissionRequest, Request
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.model.turns import ErrorKind, TurnError
from teamster.model.usage import Usage
from teamster.wire import jsonrpc, signals
from teamster.wire.fields import count, get, mapping, mappings, text
from teamster.wire.framing import Frame, parse
from teamster.wire.signals import Signal, Text
from teamster_adapters.acp.decode import Decoder, usage_from
from teamster_adapters.acp.gemini.gate import KINDS
from teamster_adapters.acp.permissions import Pending
from teamster_adapters.acp.prompts import Author
from teamster_adapters.tool_calls import run_in

_MODE_UPDATES = {f"[MODE_UPDATE] {mode}": mode for mode in ("default", "autoEdit", "yolo", "plan")}
_RETRY = r"\[Retry (\d{1,9})/(\d{1,9})\] (.*)\. Retrying in (\d{1,9})s\.\.\."
_FOLDER = r"\[in (.*?)\](?: \(| \[background\]|$)"
_PLAN_APPROVAL = "Requesting plan approval for: "


class GeminiDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.guarded_in: Path | None = None
        """The session's folder if the session is guarded, and otherwise None."""
        self._plans: dict[str, str] = {}
        self._retry_reported = False

    def said(self, words: str, update: Frame) -> Iterable[Signal]:
        if words in _MODE_UPDATES:
            self.settings.note_mode(_MODE_UPDATES[words])
            return (self.settings.as_signal(),)
        self._retry_reported = False
        return (Text(words),) if words else ()

    def thought(self, words: str, update: Frame) -> Iterable[Signal]:
        if get(update, "_meta", "retry"):
            # A broken stream gets this notice as well as the numbered one.
            reported, self._retry_reported = self._retry_reported, False
            retrying = Retrying(TurnError(ErrorKind.PROVIDER, "the stream was interrupted"))
            return () if reported else (signals.MessageDone(discarded=True), retrying)
        if found := re.fullmatch(_RETRY, words):
            self._retry_reported = True
            retrying = Retrying(_retry_error(found[3]), int(found[1]), int(found[2]), float(found[4]))
            return (signals.MessageDone(discarded=True), retrying)
        self._retry_reported = False
        # Each is a whole trimmed paragraph, under a bold heading that may be empty.
        return (Text(words.removeprefix("****\n") + "\n\n", reasoning=True),)

    def refine(self, tool: ToolCall, update: Frame) -> ToolCall:
        if mcp := mapping(update, "_meta", "gemini-cli", "mcp"):
            return replace(tool, kind=ToolKind.MCP, name=f"{text(mcp, 'server_name')}/{text(mcp, 'tool_name')}")
        if tool.name is None and "__" in tool.id:
            tool = _named(tool, tool.id.partition("__")[0])
        if tool.name == "google_web_search":  # Gemini's kind for this is `search`
            tool = replace(tool, kind=ToolKind.FETCH)
        if tool.status == ToolStatus.COMPLETED and self.settings.value("mode") == "plan":
            # The request to approve a plan names only its file, which was written earlier.
            self._plans |= {PurePath(diff.path).name: diff.new_text for diff in tool.diffs}
        # Gemini sends no input. A command's title is the command.
        return replace(tool, command=tool.title) if tool.kind == ToolKind.EXECUTE else tool

    def ask(self, request: Request, pending: Pending, params: Frame) -> Iterator[Signal]:
        if self.guarded_in and isinstance(request, PermissionRequest):
            found = re.match(_FOLDER, request.tool.output or "", re.DOTALL)
            request = replace(request, tool=run_in(request.tool, found[1] if found else "", self.guarded_in))
        return super().ask(request, pending, params)

    def is_routine(self, request: Request) -> bool:
        if not self.guarded_in or (tool := request.tool) is None:
            return False
        if tool.kind in (ToolKind.READ, ToolKind.SEARCH):  # Gemini keeps these inside its workspace
            return True
        return KINDS.get(tool.name or "") == ToolKind.OTHER and tool.name != "activate_skill"

    def proposed_plan(self, tool: ToolCall, update: Frame) -> str | None:
        if tool.name != "exit_plan_mode":
            return None
        path = tool.title.removeprefix(_PLAN_APPROVAL)
        return self._plans.get(PurePath(path).name, f"The plan is in {path}")

    def command_author(self, name: str) -> Author:
        return Author.AGENT  # over ACP it has no command that calls a model

    def failure(self, error: jsonrpc.RpcError) -> TurnError:
        failure = super().failure(error)
        # The message is the provider's whole response body.
        return replace(failure, message=text(parse(failure.message.encode()), "error", "message") or failure.message)

    def used(self, result: Frame) -> Iterator[Signal]:
        """Cached and reasoning tokens come only as totals, so several models share them in proportion."""
        total = mapping(result, "usage")
        models = mappings(result, "_meta", "quota", "model_usage")
        inputs = [count(each, "token_count", "input_tokens") or 0 for each in models]
        outputs = [count(each, "token_count", "output_tokens") or 0 for each in models]
        cached = _shares(count(total, "cachedReadTokens") or 0, inputs)
        thoughts = _shares(count(total, "thoughtTokens") or 0, outputs)
        for each, input, output, read, thought in zip(models, inputs, outputs, cached, thoughts, strict=True):
            yield signals.Used(Usage(max(0, input - read), output + thought, read), text(each, "model") or None)
        if not models and self.used_model(result):
            yield signals.Used(usage_from(total))


def _named(tool: ToolCall, name: str) -> ToolCall:
    """`tool` with the name that its id begins with."""
    if name.startswith("mcp_"):  # a guess if the server's name has a `_`, until a permission request tells
        return replace(tool, kind=ToolKind.MCP, name=name.removeprefix("mcp_").replace("_", "/", 1))
    return replace(tool, kind=ToolKind.SUBAGENT if name == "invoke_agent" else tool.kind, name=name)


def _shares(amount: int, weights: list[int]) -> list[int]:
    shares = [amount * weight // (sum(weights) or 1) for weight in weights]
    return [amount - sum(shares[1:]), *shares[1:]] if shares else []


def _retry_error(cause: str) -> TurnError:
    if found := re.fullmatch(r"HTTP_(\d{3})", cause):
        return TurnError.from_status(int(found[1]), cause)
    return TurnError.from_status(429 if cause == "QUOTA_EXCEEDED" else None, cause)
