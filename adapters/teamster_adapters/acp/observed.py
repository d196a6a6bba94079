"""Decodes the reports of `node_observer.js`, and what else Gemini CLI and its fork Qwen Code have in common."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath

from teamster.model.errors import UnsupportedFeature
from teamster.model.events import Diagnostic
from teamster.model.tools import ToolCall, ToolStatus
from teamster.model.turns import ErrorKind, LimitKind, StopReason, TurnError
from teamster.model.usage import Usage
from teamster.wire import jsonrpc, signals
from teamster.wire.fields import count, get, mapping, mappings, text
from teamster.wire.framing import Frame, parse
from teamster.wire.signals import Signal
from teamster_adapters.acp.decode import Decoder
from teamster_adapters.tool_calls import relative_path, text_of

_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_BROKEN_ANSWERS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
_ANY_429 = "Rate limit exceeded. Try again later."
_MCP_ERROR = r"MCP tool '.*?' reported tool error for function call: \{.*\} with response: (\[\{\"functionResponse\".*)"


class ObservedDecoder(Decoder):
    def __init__(self) -> None:
        super().__init__()
        self.observing = False
        """Whether the script has found what it needs in the agent, and so reports each model call."""
        self.last_call: Frame = {}
        """The report of the latest model call that the running prompt itself made."""
        self.inputs: dict[str, Frame] = {}
        """By id, the input that the model gave for each tool call of the running prompt."""
        self._provided: dict[str, bool] = {}

    def require_provider(self, agent: str) -> None:
        """Raise unless `provider.js` has taken hold, since the calls could go to the user's own account."""
        if self._provided.get("settings") is False:
            raise UnsupportedFeature(agent, "provider", "security.auth.enforcedType in its settings forbids it")
        if not (self._provided.get("settings") and self._provided.get("calls")):
            reason = "this build did not take teamster's script, which needs Node 22.15 or later"
            raise UnsupportedFeature(agent, "provider", reason)

    def notification(self, method: str, params: Frame, frame: Frame) -> Iterator[Signal]:
        if method.startswith("_teamster/"):
            yield from self.report(method.removeprefix("_teamster/"), params)
        else:
            yield from super().notification(method, params, frame)

    def report(self, name: str, params: Frame) -> Iterator[Signal]:
        if name == "observing":
            self.observing = True
        elif name == "provided":
            self._provided[text(params, "part")] = params.get("done") is True
        elif name == "own_sandbox_off":
            yield Diagnostic("own_sandbox_off", "the agent's own sandbox cannot start inside teamster's, so it is off")
        elif name == "tool_input":
            self.inputs[text(params, "toolCallId")] = mapping(params, "input")
        elif name == "model_call":
            if self.is_main(params):
                self.last_call = params
            if reported := mapping(params, "usage"):
                yield signals.Used(_usage(reported), self.settings.only_model or self.model_of(params))

    def is_main(self, call: Frame) -> bool:
        """Whether the conversation itself made the call, and no subagent or helper."""
        return call.get("role") == "main"

    def model_of(self, call: Frame) -> str | None:
        return text(call, "model") or None

    def prompt_answered(self, prompt_id: str, frame: Frame) -> Iterator[Signal]:
        for signal in super().prompt_answered(prompt_id, frame):
            yield self._with_cause(signal) if isinstance(signal, signals.TurnDone) else signal
        self.last_call, self.inputs = {}, {}

    def _with_cause(self, done: signals.TurnDone) -> signals.TurnDone:
        if done.limit == LimitKind.OUTPUT:  # both say `max_tokens` only of a conversation that is too long to send
            return replace(done, limit=LimitKind.CONTEXT)
        if done.stop != StopReason.COMPLETED:
            return done
        reason = text(self.last_call, "finishReason")
        if reason == "MAX_TOKENS":
            return replace(done, stop=StopReason.LIMIT, limit=LimitKind.OUTPUT)
        if reason in _REFUSALS or text(self.last_call, "blockReason"):
            return replace(done, stop=StopReason.REFUSED)
        if reason in _BROKEN_ANSWERS:
            error = TurnError(ErrorKind.PROVIDER, f"the model's answer ended with {reason}")
            return replace(done, stop=StopReason.FAILED, error=error)
        return done

    def failure(self, error: jsonrpc.RpcError) -> TurnError:
        """The agent's error may have lost the provider's status, or its words."""
        stated = super().failure(error)
        stated = self.classified(replace(stated, message=_message(stated.message)))
        cause = self.call_error(self.last_call)
        if cause is None:
            return stated
        kind = stated.kind if cause.kind == ErrorKind.PROVIDER else cause.kind
        return TurnError(kind, cause.message if stated.message == _ANY_429 else stated.message, cause.status)

    def call_error(self, call: Frame) -> TurnError | None:
        if not (error := mapping(call, "error")):
            return None
        message, code = _message(text(error, "message")), text(error, "code")
        message += "" if code in message else f" ({code})"
        return self.classified(TurnError.from_status(count(error, "status"), message))

    def classified(self, error: TurnError) -> TurnError:
        """`error` with the kind that follows from the words of the agent, or of its vendor's service."""
        return error

    def tool_update(self, update: Frame) -> Iterator[Signal]:
        for signal in super().tool_update(update):
            if isinstance(signal, signals.ToolSeen) and signal.tool.status.final:
                raw = "\n".join(text(part, "content", "text") for part in mappings(update, "content"))
                tool = self.finished(signal.tool, raw, update)
                kept = {"raw_output": raw} if raw and raw != tool.output else {}
                yield replace(signal, tool=tool, extensions=signal.extensions | kept)
            else:
                yield signal

    def finished(self, tool: ToolCall, raw: str, update: Frame) -> ToolCall:
        """The call that has ended, with its output unwrapped. `raw` is the text of its last `update`."""
        if tool.status == ToolStatus.FAILED and (found := re.fullmatch(_MCP_ERROR, raw, re.DOTALL)):
            parts = mappings(parse(f'{{"parts":{found[1]}}}'.encode()), "parts")
            response = get(parts[0], "functionResponse", "response") if parts else None
            raw = text_of(response) or text_of(get(response, "error")) or raw
            return replace(tool, output=raw.rstrip("\r\n"))
        return replace(tool, output=tool.output and tool.output.rstrip("\r\n"))

    def relative(self, path: str | PurePath) -> str:
        return relative_path(path, self.cwd)

    def listed(self, paths: Iterable[str]) -> str:
        return "\n".join(self.relative(path) for path in paths if path)


def ended(tool: ToolCall, result: Frame) -> ToolCall:
    """A command with its `result`. The agents give the exit code 0 for one that a signal ended."""
    killed = bool(result.get("signal") or result.get("aborted"))
    status = ToolStatus.FAILED if killed and tool.status == ToolStatus.COMPLETED else tool.status
    exit_code = None if killed or result.get("backgrounded") else count(result, "exitCode")
    return replace(tool, status=status, exit_code=exit_code, output=text(result, "output").rstrip("\r\n"))


def _message(words: str) -> str:
    """Google's clients give the whole response body as the message."""
    return text(parse(words.strip().removeprefix("[").removesuffix("]").encode()), "error", "message") or words


def _usage(reported: Frame) -> Usage:
    prompt, cached, output, thoughts, total = (
        count(reported, f"{name}TokenCount") or 0
        for name in ("prompt", "cachedContent", "candidates", "thoughts", "total")
    )
    # Google counts the reasoning apart from the output, and the others as a part of it.
    if total >= prompt + output + thoughts:
        output += thoughts
    return Usage(max(0, prompt - cached), output, cached)
