"""Which of the agent's tool calls a service call belongs to, and whether the answer to that call covers it."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.patterns import lazy_pattern
from teamster.model.requests import Allow, Answer
from teamster.model.tools import EDITS, FileDiff, ToolCall, ToolKind
from teamster_adapters.acp.terminals import Invocation

_INSTRUCTIONS = lazy_pattern(
    r"(agents?|claude|gemini|qwen|skill|[\w.-]*instructions)(\.\w+)?\.md|\.\w+(rules|ignore|hints)", re.IGNORECASE
)


@dataclass(slots=True)
class Grant:
    """The answer to a request, and the call as it was shown then."""

    tool: ToolCall
    answer: Answer
    used: list[str] = field(default_factory=list)
    """The commands and files for which the answer has been used. It is good once for each."""


@dataclass(frozen=True, slots=True)
class Match:
    owner: ToolCall | None = None
    """The agent's call that the service call carries out."""
    answer: Answer | None = None
    """The answer that covers the service call, if there is one."""


class Grants:
    def __init__(self, tools: Mapping[str, ToolCall], cwd: Path) -> None:
        """`tools` has the agent's unfinished calls. An answer lapses when its call ends."""
        self.given: dict[str, Grant] = {}
        self._tools = tools
        self._cwd = cwd

    def for_command(self, run: Invocation) -> Match:
        match = self._for_command(run)
        # Rules read a call in the shell that its tool is named for, so a line for cmd is judged as a call of its own.
        in_other_shell = (
            run.in_cmd and match.owner and re.search(r"^Bash$|(?i:powershell|pwsh)", match.owner.name or "")
        )
        return Match() if in_other_shell and isinstance(match.answer, Allow | None) else match

    def _for_command(self, run: Invocation) -> Match:
        shown = run.shown(self._cwd)
        for grant in self._grants():
            tool = grant.tool
            lines = [tool.command, *_listed(tool)] if tool.command else [*_strings(tool.input), *_titled(tool)]
            lines = [each.strip() for each in lines if tool.kind in (ToolKind.EXECUTE, ToolKind.OTHER)]
            folders = {self._real(each) for each in (".", *_strings(tool.input)) if each != tool.command}
            line = next(
                (each for each in lines if each == shown or (run.folder in folders and run.is_spelt(each))), None
            )
            if line and grant.used.count(line) < max(1, _listed(tool).count(line)):
                return self._use(grant, line)
        named = (each for each in self._unjudged() if each.command and each.command.strip() in shown)
        vague = (each for each in self._unjudged() if each.kind == ToolKind.EXECUTE and not each.command)
        return Match(next(named, None) or next(vague, None))

    def for_write(self, path: str, before: str, content: str) -> Match:
        """`before` is the file's text now."""
        real, differing = self._real(path), None
        for grant in self._grants():
            tool = grant.tool
            if tool.kind in (*EDITS, ToolKind.OTHER) and real in self._paths(tool) and real not in grant.used:
                shown = [diff for diff in tool.diffs if self._real(diff.path) == real]
                if not shown or not isinstance(grant.answer, Allow) or _gives(shown, before, content):
                    return self._use(grant, real)
                differing = differing or self._tools[tool.id]
        unjudged = [each for each in self._unjudged() if each.kind in (*EDITS, ToolKind.OTHER)]
        return Match(differing or self._owner(real, unjudged))

    def for_read(self, path: str) -> Match:
        """The owner may be a call of any kind, since an edit or a search reads files too."""
        real = self._real(path)
        for grant in self._grants():
            if real in self._paths(grant.tool):
                return Match(self._tools[grant.tool.id], grant.answer)
        kinds = () if is_instructions(path) else (ToolKind.READ, *EDITS)
        owner = self._owner(real, list(self._tools.values()), kinds)
        return Match(owner or next((each for each in self._tools.values() if each.kind == ToolKind.SEARCH), None))

    def _grants(self) -> list[Grant]:
        """Those that allow come first, since a call that was refused may have been tried again."""
        current = (self.given[id] for id in self._tools if id in self.given)
        return sorted(current, key=lambda grant: not isinstance(grant.answer, Allow))

    def _use(self, grant: Grant, subject: str) -> Match:
        grant.used.append(subject)
        return Match(self._tools[grant.tool.id], grant.answer)

    def _unjudged(self) -> Iterator[ToolCall]:
        """The calls that have no answer, and those that were allowed without saying what they would do."""
        for id, tool in self._tools.items():
            grant = self.given.get(id)
            if grant is None or (isinstance(grant.answer, Allow) and not (grant.used or _is_specific(grant.tool))):
                yield tool

    def _owner(self, real: str, calls: list[ToolCall], kinds: tuple[ToolKind, ...] = EDITS) -> ToolCall | None:
        named = (each for each in calls if real in self._paths(each))
        vague = (each for each in calls if each.kind in kinds and not _is_specific(each))
        return next(named, None) or next(vague, None)

    def _paths(self, tool: ToolCall) -> set[str]:
        named = [*tool.paths, *(diff.path for diff in tool.diffs)] or [*_strings(tool.input), *_titled(tool)]
        return set(map(self._real, named))

    def _real(self, path: str) -> str:
        try:
            return os.path.realpath(self._cwd / os.path.expanduser(path)) if len(path) < 4096 else ""
        except ValueError:
            return ""


def is_instructions(path: str) -> bool:
    """Whether agents read such a file by themselves. Kimi Code 2.1.0 looks for several after each tool call."""
    return bool(_INSTRUCTIONS.fullmatch(os.path.basename(path)))


def _gives(diffs: list[FileDiff], before: str, after: str) -> bool:
    """Whether `diffs` turn `before` into `after`, if each replaces its first match or each replaces all."""
    for times in (1, -1):
        text = _plain(before)
        for diff in diffs:
            old, new = _plain(diff.old_text or ""), _plain(diff.new_text)
            text = text.replace(old, new, times) if old else new
        if text.removesuffix("\n") == _plain(after).removesuffix("\n"):
            return True
    return False


def _plain(text: str) -> str:
    """Agents show a change without the file's byte order mark and CRLF, and keep them when they write."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _is_specific(tool: ToolCall) -> bool:
    return bool(tool.command or tool.paths or tool.diffs)


def _strings(input: Mapping[str, Any]) -> list[str]:
    values = (each for value in input.values() for each in (value if type(value) is list else [value]))
    return [each for each in values if type(each) is str]


def _listed(tool: ToolCall) -> list[str]:
    """The commands of a call that has several."""
    return [each.strip() for each in _strings({"": tool.input.get("commands")})]


def _titled(tool: ToolCall) -> list[str]:
    """What a title such as "Run: ls" or "Write `a.txt`" may name."""
    title = tool.title
    return [title, title.partition(": ")[2] or title, *title.split("`")[1:-1:2]]
