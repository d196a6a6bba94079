"""Rules that allow, ask about or deny a tool call, and mean the same on every agent."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from teamster.control import shell
from teamster.control.backstop import dangers
from teamster.control.command_patterns import Match, covers_command, touches_command
from teamster.control.harmless_tools import is_harmless
from teamster.control.paths import PathPattern, is_elsewhere, matches_name
from teamster.control.rules import PATH_KINDS, Rule, host_of, matches_host, names_call, parse_rule
from teamster.control.shell import Command, Line
from teamster.control.windows_shells import shells_of
from teamster.model.errors import InvalidConfiguration, InvalidRequest
from teamster.model.patches import parse_patch, parse_unified
from teamster.model.policy import Decision, Verdict
from teamster.model.tools import EDITS, ToolCall, ToolKind, edited_paths

_BROADER = {ToolKind.DELETE: ToolKind.EDIT, ToolKind.MOVE: ToolKind.EDIT, ToolKind.SEARCH: ToolKind.READ}
_MAX_PATH = 4096


@dataclass(frozen=True, slots=True)
class _Action:
    """One effect of a call, such as running a command or editing a file."""

    kind: ToolKind
    subject: str | Command | None
    """The path, host, tool name or command. None if the call does not say."""
    set_by_shell: bool = False
    """True if the subject is missing because only the running shell will know it."""

    def falls_under(self, rule: Rule) -> bool:
        return rule.kind in (self.kind, _BROADER.get(self.kind, self.kind))


@dataclass(frozen=True, slots=True, init=False)
class Policy:
    """Rules that allow, ask about or deny tool calls. Deny beats ask, and ask beats allow.

    A rule is a tool kind, a kind with a pattern such as `execute(git status *)` or `edit(src/**)`, or a tool's name.
    Rules judge the calls that an agent reports, and are not a sandbox. Raises `InvalidConfiguration` for a malformed
    rule.
    """

    allow: tuple[str, ...]
    """The rules for calls that run without a request."""
    ask: tuple[str, ...]
    """The rules for calls that need an answer, even under `allow_all`."""
    deny: tuple[str, ...]
    """The rules for calls that are refused."""
    best_effort: bool
    """Open a session even if the agent does not let teamster check every tool kind that a deny rule names."""
    backstop: bool
    """Ask before plainly destructive commands, such as `git reset --hard`."""
    _rules: dict[Decision, tuple[Rule, ...]] = field(repr=False, compare=False)

    def __init__(
        self,
        allow: Iterable[str] = (),
        ask: Iterable[str] = (),
        deny: Iterable[str] = (),
        best_effort: bool = False,
        backstop: bool = True,
    ) -> None:
        rules = {}
        for decision, given in ((Decision.ALLOW, allow), (Decision.ASK, ask), (Decision.DENY, deny)):
            texts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else None
            if texts is None or not all(isinstance(text, str) for text in texts):
                raise InvalidConfiguration(f"{decision} must be a list of strings, not {given!r}", option="policy")
            rules[decision] = tuple(parse_rule(text) for text in texts)
            object.__setattr__(self, decision.value, texts)
        for name, flag in (("best_effort", best_effort), ("backstop", backstop)):
            if not isinstance(flag, bool):
                raise InvalidConfiguration(f"{name} must be True or False, not {flag!r}", option="policy")
            object.__setattr__(self, name, flag)
        object.__setattr__(self, "_rules", rules)

    @property
    def denied_kinds(self) -> frozenset[ToolKind]:
        """The tool kinds that teamster must be able to check for the deny rules to hold. OTHER means every call."""
        kinds = frozenset(rule.kind or ToolKind.OTHER for rule in self._rules[Decision.DENY])
        return kinds | {ToolKind.SEARCH} if ToolKind.READ in kinds else kinds

    def check(self, tool: ToolCall | str, cwd: str | os.PathLike[str] = ".") -> Verdict:
        """The verdict on a call, or on a short form such as `execute(git status)`, in the folder `cwd`. Runs nothing.

        Raises `InvalidRequest` or `InvalidConfiguration` for a malformed short form.
        """
        call = _from_short_form(tool) if isinstance(tool, str) else tool
        root = os.path.abspath(os.path.expanduser(cwd))
        line = shell.parse(call.command, root, shells_of(call)) if call.command else Line()
        actions = list(dict.fromkeys(_actions(call, line)))
        # A short form such as `edit` or `WebFetch` stands for a sort of call, which leaves out no detail.
        vague_call = not isinstance(tool, str) or tool.partition("(")[0] == ToolKind.OTHER
        doubt = ""
        for decision in (Decision.DENY, Decision.ASK):
            for rule in self._rules[decision]:
                if rule.kind is None and names_call(rule.text, call, loosely=True):
                    return Verdict(decision, rule.text, f"the call matches {rule.text}")
                for action in actions:
                    match = _touches(rule, action, root)
                    if match == Match.YES:
                        vague = rule.pattern and action.subject is None
                        reason = "the call does not give the detail needed by" if vague else "the call matches"
                        return Verdict(decision, rule.text, f"{reason} {rule.text}")
                    if match == Match.MAYBE:
                        doubt = doubt or f"{rule.text} may apply to part of this call"
                if line.unclear and rule.kind in (ToolKind.EXECUTE, ToolKind.EDIT, ToolKind.READ):
                    doubt = doubt or f"{rule.text} may apply to this line, as {line.unclear}"
            if decision == Decision.DENY and vague_call and (verdict := self._unclassified(call, root)):
                return verdict
        if reason := doubt or self._backstop(line, root):
            return Verdict(Decision.ASK, reason=reason)
        return self._allowed(call, line, actions, root)

    def _unclassified(self, call: ToolCall, root: str) -> Verdict | None:
        """A call that does not say what it does might do anything, unless an allow rule names its tool."""
        unknown, kinds = _possible_kinds(call)
        for rule in self._rules[Decision.ALLOW] if kinds else ():
            if rule.text == call.name or (rule.pattern and _covers(rule, _Action(ToolKind.OTHER, call.name), root)):
                return None
        for rule in self._rules[Decision.DENY]:
            if rule.kind in kinds:
                remedy = f" (an allow rule for {call.name} would exempt this tool)" if call.name else ""
                return Verdict(Decision.DENY, rule.text, f"{unknown}, so {rule.text} may apply to it{remedy}")
        return None

    def _backstop(self, line: Line, root: str) -> str:
        if not self.backstop:
            return ""
        if line.too_big:
            return f"the line cannot be checked, as {line.unclear}"
        patterns = [rule.pattern for rule in self._rules[Decision.ALLOW] if rule.kind == ToolKind.EXECUTE]
        for command, danger in dangers(line, root):
            if line.unclear or not any(pattern and covers_command(pattern, command) for pattern in patterns):
                return f"the command {danger}"
        return ""

    def _allowed(self, call: ToolCall, line: Line, actions: list[_Action], root: str) -> Verdict:
        rules = self._rules[Decision.ALLOW]
        used = [rule for rule in rules if rule.kind is None and names_call(rule.text, call, loosely=False)][:1]
        if not used:
            if line.unclear or line.indirect:
                rules = tuple(rule for rule in rules if rule.pattern is None)
            for action in actions:
                if isinstance(action.subject, Command) and action.subject.neutral and len(line.commands) > 1:
                    continue
                rule = next((rule for rule in rules if _covers(rule, action, root)), None)
                if rule is None:
                    return Verdict(None)
                used.append(rule)
        if not used:
            return Verdict(None)
        texts = ", ".join(dict.fromkeys(rule.text for rule in used))
        return Verdict(Decision.ALLOW, used[0].text, f"the call is covered by {texts}")


def _possible_kinds(call: ToolCall) -> tuple[str, set[ToolKind | None]]:
    """What the call does not say, and the kinds of rule that could therefore cover it. None is a rule by name."""
    if call.kind == ToolKind.OTHER and not is_harmless(call):
        by_name: set[ToolKind | None] = set() if call.name else {None}
        return "teamster cannot tell what this call does", by_name | set(ToolKind) - {ToolKind.OTHER}
    if call.kind == ToolKind.EXECUTE and not call.command:
        return "the call does not give its command", {ToolKind.EDIT, ToolKind.READ}  # as a redirection would
    if call.kind == ToolKind.EDIT and not any(edited_paths(call)):
        return "the call does not name its files", {ToolKind.DELETE, ToolKind.MOVE}  # as a patch would
    return "", set()


def _actions(call: ToolCall, line: Line) -> Iterator[_Action]:
    yield from (_Action(ToolKind.EXECUTE, command) for command in line.commands)
    for redirection in line.redirections:
        kind, target = ToolKind.EDIT if redirection.writes else ToolKind.READ, redirection.target
        for folder in redirection.folders:
            if target.known and (folder or os.path.isabs(target.text)):
                yield _path_action(kind, os.path.join(folder or "", target.text))
            else:
                yield _Action(kind, None, set_by_shell=True)
    changed = [diff.path for diff in call.diffs]
    if call.kind in PATH_KINDS:
        # A search with input but no path looks through the project.
        paths = [*call.paths, *changed] or ["." if call.kind == ToolKind.SEARCH and call.input else ""]
        yield from (_path_action(call.kind, path) for path in paths)
    elif call.kind == ToolKind.FETCH:
        given = call.input.get("url") or call.input.get("urls")
        for url in given if isinstance(given, list) and given else [given]:
            yield _Action(call.kind, host_of(url) if isinstance(url, str) else None)
    elif call.kind != ToolKind.EXECUTE:
        yield _Action(call.kind, call.name if call.kind != ToolKind.MCP or "/" in (call.name or "") else None)
    elif not line.commands:
        yield _Action(call.kind, None if not call.command else "")
    if call.kind not in EDITS:
        yield from (_path_action(ToolKind.EDIT, path) for path in changed)
    patched = dict.fromkeys(_deletes_and_moves(call))
    yield from (_path_action(kind, path) for kind, path in patched)
    gone = (diff.path for diff in call.diffs if diff.deleted and (ToolKind.MOVE, diff.path) not in patched)
    yield from (_path_action(ToolKind.DELETE, path) for path in gone if call.kind != ToolKind.MOVE)


def _deletes_and_moves(call: ToolCall) -> Iterator[tuple[ToolKind, str]]:
    """The deletes and moves in a patch. Only the call's own files count, so a patch quoted in a file has no effect."""
    changed: dict[str, list[str]] = {}
    for file in {*call.paths, *(diff.path for diff in call.diffs)}:
        changed.setdefault(os.path.basename(file), []).append(file)
    for text in (call.command, *call.input.values()) if changed else ():
        previous = ""
        for action, path, _ in (*parse_patch(text), *parse_unified(text)) if isinstance(text, str) else ():
            named = {"Delete File": [path], "Move to": [previous, path], "Move File": path.split("->")}.get(action, [])
            names = {os.path.basename(each.strip()) for each in named}
            kind = ToolKind.DELETE if action == "Delete File" else ToolKind.MOVE
            yield from ((kind, file) for name in names for file in changed.get(name, ()))
            previous = path


def _path_action(kind: ToolKind, path: str) -> _Action:
    usable = 0 < len(path) <= _MAX_PATH and not any(char == "\0" or "\ud800" <= char <= "\udfff" for char in path)
    return _Action(kind, os.path.expanduser(path) if usable else None)


def _touches(rule: Rule, action: _Action, root: str) -> Match:
    if not action.falls_under(rule):
        return Match.NO
    subject = action.subject
    if rule.pattern is None:
        return Match.YES
    if subject is None:
        return Match.MAYBE if action.set_by_shell else Match.YES
    if isinstance(subject, Command):
        return touches_command(rule.pattern, subject)
    if action.kind not in PATH_KINDS:
        return Match.YES if _covers(rule, action, root) else Match.NO
    pattern = PathPattern(rule.pattern, root)
    if pattern.touches(subject) or (action.kind in (ToolKind.DELETE, ToolKind.MOVE) and pattern.lies_under(subject)):
        return Match.YES
    may_match = is_elsewhere(subject, root) or (action.kind in _BROADER and pattern.may_lie_under(subject))
    return Match.MAYBE if may_match else Match.NO


def _covers(rule: Rule, action: _Action, root: str) -> bool:
    subject = action.subject
    if not action.falls_under(rule):
        return False
    if rule.pattern is None or not subject:
        return rule.pattern is None
    if isinstance(subject, Command):
        return covers_command(rule.pattern, subject)
    if action.kind in PATH_KINDS:
        return PathPattern(rule.pattern, root).covers(subject)
    if action.kind == ToolKind.FETCH:
        return matches_host(rule.pattern, subject)
    return matches_name(rule.pattern, subject)


def _from_short_form(text: str) -> ToolCall:
    name, bracket, rest = text.partition("(")
    if not bracket:
        kind = parse_rule(text).kind
        return ToolCall("", kind or ToolKind.OTHER, name=None if kind else text)
    if name not in list(ToolKind) or not rest.endswith(")"):
        raise InvalidRequest(f"Cannot check {text!r}. Give a ToolCall, or a form such as 'execute(git status)'.")
    kind, detail = ToolKind(name), rest[:-1]
    if kind == ToolKind.EXECUTE:
        return ToolCall("", kind, command=detail)
    if kind == ToolKind.FETCH:
        return ToolCall("", kind, input={"url": detail})
    return ToolCall("", kind, paths=(detail,)) if kind in PATH_KINDS else ToolCall("", kind, name=detail)
