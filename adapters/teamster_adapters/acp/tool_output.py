"""Finds what a call gave in its content and `rawOutput`, and takes off the wrappings that are common among agents."""

import re
from dataclasses import replace
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.patterns import lazy_pattern
from teamster.model.tools import ToolKind
from teamster.wire.fields import count, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.acp.tool_input import by_plain_key, first_text, json_object

_PRINTED = ("terminal_output", "terminal_output_delta")
_EXIT_CODE = ("exitcode", "returncode", "exitstatus", "exit")
_WHOLE_OUTPUT = ("aggregatedoutput", "formattedoutput", "output")
_INNER = ("content", "result", "text", "observation", "items", "json", "success", "details", "metadata", "filecontent")
_DEEPEST = 6
_FENCE = lazy_pattern(r"(`{3,})\w*\n(.*?)\n?\1", re.DOTALL)
_REMINDER = lazy_pattern(r"(?<!\n)\n+<system-reminder>(?:(?!<system-reminder>).)*</system-reminder>\s*\Z", re.DOTALL)
_NUMBERED = lazy_pattern(r"( *)(\d{1,9})(?:\t|→| \|(?: |$))(.*)", re.DOTALL)
# opencode and its forks: numbered lines in tags, then a remark on where the read ended.
_TAGGED = lazy_pattern(
    r"(?:<path>[^\n]*</path>\n<type>file</type>\n<content>|<file>)\n?(?P<lines>(?:\d+[:|] [^\n]*\n)*+)"
    r"\n+\([^\n]*\)\n</(?:content|file)>"
)
_NO_OUTPUT = ("Command executed successfully.", "(no output)", "(No output)", "(Bash completed with no output)")
_CODE = r"(?P<code>\d{1,3})"
_REPORTS = (
    # Auggie, and Deep Agents
    rf"Here are the results from executing the command\.\n<return-code>\n{_CODE}\n</return-code>\n"
    r"<output>\n(?P<output>.*?)\n?</output>\s*",
    r"\*\*Command:\*\*\n```bash\n.*?\n```\n\n\*\*Output:\*\*(?: _\(empty\)_|\n```\n(?P<output>.*)\n```)\n\n"
    rf"\*\*Status:\*\* Command \w+ with exit code {_CODE}",
    # Copilot, Hermes, and Qwen Code
    rf"(?P<output>.*)\n<shellId: \S+ completed with exit code {_CODE}>",
    rf"\w+ result\n(?:- \*\*output:\*\* (?P<output>.*)\n)?- \*\*exit_code:\*\* {_CODE}(?:\n- \*\*\w+:\*\* [^\n]*)*",
    r"Command: (?>.*?\nDirectory: [^\n]*\nOutput: )(?:\(empty\)|(?P<output>.*))\nError: \(none\)\n"
    rf"Exit Code: {_CODE}\nSignal: [^\n]*(?:\n(?:Background PIDs|Process Group PGID): [^\n]*)+",
)
_FAILURES = (
    # Claude Code, Cline, and Kimi Code or pi. A command that succeeds may print the same words.
    rf"Exit code {_CODE}(?:\n(?P<output>.*))?",
    rf"\[Command exited with code {_CODE}\]\n*(?P<output>.*)",
    rf"(?:(?P<output>.*)\n)?Command (?:failed with exit code:|exited with code) {_CODE}\.?",
)


@dataclass(frozen=True, slots=True)
class Result:
    output: str | None = None
    exit_code: int | None = None
    failed: bool = False


def block_text(block: Frame) -> str | None:
    """A content block as text: a resource's text or else its address. None for an image or a sound."""
    if block.get("type") == "resource":
        embedded = maybe_text(block, "resource", "text")
        return maybe_text(block, "resource", "uri") if embedded is None else embedded
    return maybe_text(block, "uri" if block.get("type") == "resource_link" else "text")


def content_text(update: Frame) -> str | None:
    blocks = (block_text(mapping(part, "content")) for part in mappings(update, "content"))
    words = [each for each in blocks if each is not None]
    return "\n".join(words) if words else None


def printed_in(update: Frame) -> str:
    """The piece that `update` adds to a command's output. ACP has no field for this, so agents use `_meta`."""
    return next(filter(None, (text(update, "_meta", key, "data") for key in _PRINTED)), "")


def without_printed(update: Frame) -> Frame:
    return update | {"_meta": {key: value for key, value in mapping(update, "_meta").items() if key not in _PRINTED}}


def keeps_output(update: Frame) -> bool:
    """Whether `update` neither ends its call nor replaces the output so far."""
    replaces = content_text(update) is not None or update.get("content") == [] or text(update, "rawOutput")
    return not replaces and update.get("status") not in ("completed", "failed")


def result_of(kind: ToolKind, shown: str | None, raw: Any, failed: bool) -> Result:
    """The result of a call that has ended, from the text `shown` in its content and its `raw` output."""
    found = Result() if shown and raw == "" else _structured(raw, kind, failed, _DEEPEST)
    # For these kinds the content is often a summary, or only the latest part.
    prefers_raw = kind in (ToolKind.EXECUTE, ToolKind.READ, ToolKind.SEARCH)
    if shown is not None and (found.output is None or not prefers_raw):
        fenced = _FENCE.fullmatch(shown) if shown != raw and (prefers_raw or failed) else None
        said = _unwrapped(fenced[2] if fenced else shown, kind, failed and found.exit_code is None)
        found = replace(found, output=said.output, exit_code=_first_code(found, said))
    elif shown and found.output and len(shown) == len(found.output) and sorted(shown) == sorted(found.output):
        found = replace(found, output=shown)  # stdout and stderr, in the order in which they came
    return found


def _first_code(*results: Result) -> int | None:
    return next((each.exit_code for each in results if each.exit_code is not None), None)


def _structured(raw: Any, kind: ToolKind, failed: bool, depth: int) -> Result:
    if type(raw) is str:
        envelope = json_object(raw) if failed and raw.startswith('{"error":') and raw.endswith("}") else {}
        return _unwrapped((len(envelope) == 1 and text(envelope, "error")) or raw, kind, failed)
    if not depth or type(raw) not in (list, dict):
        return Result()
    if type(raw) is list:
        parts = [_structured(each, kind, failed, depth - 1) for each in raw]
        outputs = [each.output.rstrip("\r\n") for each in parts if each.output is not None]
        code = next((each.exit_code for each in parts if each.exit_code), _first_code(*parts))
        return Result("\n".join(outputs) if outputs else None, code, any(each.failed for each in parts))
    fields = by_plain_key(raw)
    has_failed = fields.get("success") is False or fields.get("iserror") is True
    failed |= has_failed
    inner = [_structured(fields[key], kind, failed, depth - 1) for key in _INNER if key in fields]
    code = _exit_code(fields)
    whole = first_text(fields, _WHOLE_OUTPUT)
    if whole:
        inner.insert(0, Result(whole) if code is not None else _unwrapped(whole, kind, failed))
    elif "stdout" in fields or "stderr" in fields or whole is not None:
        out, err = text(fields, "stdout"), text(fields, "stderr")
        inner.insert(0, Result(f"{out}\n{err}" if out and err and not out.endswith("\n") else out + err))
    elif kind == ToolKind.READ and (own := first_text(fields, ("rawoutput", "content"))) is not None:
        inner.insert(0, Result(own))  # the file's own text
    output = next((each.output for each in inner if each.output is not None), None)
    code = _first_code(Result(exit_code=_code_within(raw, depth)), *inner)
    if output and kind == ToolKind.EXECUTE and {"result", "success"} <= fields.keys():
        output = _without_stderr_mark(output)
    if failed and not output and code is None:
        output = text(fields, "error") or text(fields, "error", "message") or text(fields, "message") or output
    if code is None and fields.get("success") is True:
        code = 0
    return Result(output, code, has_failed or any(each.failed for each in inner))


def _code_within(raw: Any, depth: int) -> int | None:
    """The status that `raw` states, under whatever keys. Of several, the first that is a failure."""
    if type(raw) is dict and (code := _exit_code(by_plain_key(raw))) is not None:
        return code
    parts = raw.values() if type(raw) is dict else raw
    codes = [_code_within(each, depth - 1) for each in parts if depth and type(each) in (dict, list)]
    return next(filter(None, codes), 0 if 0 in codes else None)


def _exit_code(fields: Frame) -> int | None:
    """A negative status stands for a command that has not run or not ended."""
    keys = (*_EXIT_CODE, "code", "status") if "stdout" in fields else _EXIT_CODE
    stated = re.fullmatch(r"(?:exit status: )?(\d{1,3})", first_text(fields, keys) or "")
    codes = (count(fields, key) for key in keys)
    return int(stated[1]) if stated else next((code for code in codes if code is not None), None)


def _unwrapped(words: str, kind: ToolKind, failed: bool) -> Result:
    if kind == ToolKind.READ and not failed:
        words = _REMINDER.sub("", words)
        if tagged := _TAGGED.fullmatch(words):
            return Result(re.sub(r"(?m)^\d+[:|] ", "", tagged["lines"]))
        return Result(_without_numbers(words))
    if kind == ToolKind.SEARCH:
        return Result(_matching_lines(words))
    if kind != ToolKind.EXECUTE:
        return Result(words)
    for form in (*_REPORTS, *(_FAILURES if failed else ())):
        if found := re.fullmatch(form, words, re.DOTALL):
            output = found["output"] or ""
            return Result("" if output.strip() in _NO_OUTPUT else output, int(found["code"]))
    return Result("" if words in _NO_OUTPUT else words)


def _without_stderr_mark(words: str) -> str:
    """Cline 3.0.76 puts a line break and this mark between the two streams."""
    out, mark, err = f"\n{words}".rpartition("\n[stderr]\n")
    return words if not mark else out[1:] + ("" if out.endswith("\n") or not out else "\n") + err


def _without_numbers(words: str) -> str:
    """The text of a read whose every line has its number in front."""
    lines = words.removesuffix("\n").split("\n")
    found = [each for each in map(_NUMBERED.fullmatch, lines) if each]
    if len(found) < len(lines) or any(int(each[2]) != int(found[0][2]) + at for at, each in enumerate(found)):
        return words
    if words.endswith("\n") and not found[0][1]:  # more likely a table whose rows are numbered
        return words
    return "\n".join(each[3] for each in found)


def _matching_lines(words: str) -> str:
    """Cline 3.0.76 lists each match under `path:line:column`, with the lines around it."""
    if words.startswith("No results found for pattern: "):
        return ""
    if not re.match(r"Found \d+ results? for pattern: ", words):
        return words
    matches = re.findall(r"(?m)^(\S.*):(\d+):\d+\n(?:  .*\n)*> \2: (.*)", words)
    return "\n".join(map(":".join, matches)) or words
