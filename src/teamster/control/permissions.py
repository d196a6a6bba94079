"""The requests that teamster answers without asking the application."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from teamster.model.options import Options, Permissions, Purpose
from teamster.model.requests import Allow, Answer, AnswerKind, Deny, PermissionRequest, Request
from teamster.model.tools import EDITS, ToolCall, ToolKind, edited_paths

if TYPE_CHECKING:
    from teamster.control.users_checkout import UsersCheckout
    from teamster.model.host_tools import Tool
    from teamster.model.policy import PolicyLike, Verdict

_READ_ONLY_KINDS = (ToolKind.READ, ToolKind.SEARCH, ToolKind.FETCH, ToolKind.SUBAGENT)


class Gate:
    """Applies the policy and the permission mode to each request.

    The agent itself always runs in its asking mode, which is why `allow_all` works as root.
    """

    def __init__(self, options: Options, checkout: UsersCheckout | None = None) -> None:
        self.mode = options.permissions
        self.host_tools: Mapping[str, Tool] = {}
        """The session's host tools, by the name in a `ToolCall`."""
        self.grants: set[str] = set()
        """What `Allow(always=True)` has covered. A store keeps them, so their form must not change."""
        self._options = options
        self._cwd = options.cwd
        self._checkout = checkout
        self._project_policy: PolicyLike | None = None

    def enforce(self, project_denials: Sequence[str]) -> None:
        """Enforce those deny rules of the project that the current agent cannot enforce itself."""
        self._project_policy = None
        if project_denials:
            from teamster.control.policy import Policy

            self._project_policy = Policy(deny=project_denials, backstop=False)

    def decide(self, request: Request, routine: bool = False) -> Answer | None:
        """The answer to a request, or None if the application must be asked."""
        if self._options.purpose != Purpose.SESSION:
            return Deny("Tools are off for this request. Answer in text.")
        if request.tool is None:
            return None
        try:
            if self._checkout and (refusal := self._checkout.refusal(request.tool)):
                return Deny(refusal)
            verdict = self._verdict(request.tool)
            if verdict and verdict.decision == "deny":
                return Deny(f"Denied by the application's policy: {verdict.reason}.")
            project_verdict = self._project_policy.check(request.tool, self._cwd) if self._project_policy else None
            if project_verdict and project_verdict.decision == "deny":
                return Deny(f"Denied by the project's rules: {project_verdict.reason}.")
            if not isinstance(request, PermissionRequest) or request.plan is not None:
                return None
            answer = self._decide(request.tool, verdict, routine)
            # The project's rules ask only about a shell line that they cannot understand.
            if project_verdict and project_verdict.decision == "ask" and isinstance(answer, Allow):
                return answer if _approval_key(request.tool) in self.grants else None
        except Exception as error:
            return Deny(f"Denied, since the application's policy failed on this call: {error}")
        if isinstance(answer, Allow) and AnswerKind.ALLOW not in request.options:
            widens = self.mode == Permissions.ALLOW_ALL and AnswerKind.ALLOW_ALWAYS in request.options
            return Allow(always=True) if widens else None  # only `allow_all` already covers all that "always" does
        return answer

    def _decide(self, tool: ToolCall, verdict: Verdict | None, routine: bool) -> Answer | None:
        decision = verdict.decision if verdict else None
        if decision == "allow":
            return Allow()
        if self.mode.forbids_changes and not (verdict and verdict.rule) and not self._is_harmless(tool, routine):
            until = " until your plan is approved" if self.mode == Permissions.PLAN else ""
            return Deny(f"Denied: this session is read-only{until}.")
        if _approval_key(tool) in self.grants:
            return Allow()
        if decision == "ask":
            return None
        if routine or self.mode == Permissions.ALLOW_ALL:
            return Allow()
        if self.mode.forbids_changes:
            return None if tool.kind == ToolKind.FETCH else Allow()
        if self.mode == Permissions.ACCEPT_EDITS and tool.kind in EDITS and self._is_ordinary_edit(tool):
            return Allow()
        return None

    def _verdict(self, tool: ToolCall) -> Verdict | None:
        policy = self._options.policy
        if policy is None and tool.command and self.mode == Permissions.ALLOW_ALL:
            from teamster.control.policy import Policy

            policy = Policy()  # no rules, only the backstop
        if policy and self._checkout:
            return self._checkout.verdict(policy, tool)
        return policy.check(tool, self._cwd) if policy else None

    def _is_harmless(self, tool: ToolCall, routine: bool) -> bool:
        if tool.kind == ToolKind.EXECUTE:
            from teamster.control.read_only import is_read_only
            from teamster.control.windows_shells import shells_of

            return is_read_only(tool.command or "", None if self._options.launcher else str(self._cwd), shells_of(tool))
        if tool.kind == ToolKind.MCP:
            own = self.host_tools.get(tool.name or "")
            return own is not None and own.read_only
        return tool.kind in _READ_ONLY_KINDS or (routine and tool.kind == ToolKind.OTHER)

    def denies_reading(self, path: str) -> bool:
        """Whether a rule keeps the agent from reading this file."""
        return isinstance(self.decide(PermissionRequest("", ToolCall("", ToolKind.READ, paths=(path,))), True), Deny)

    def is_checked_later(self, request: Request) -> bool:
        """True for a host tool, which is checked when it is called, whether or not the agent asks first."""
        return request.tool is not None and request.tool.kind == ToolKind.MCP and request.tool.name in self.host_tools

    def allowed(self, request: Request, always: bool) -> None:
        """Records that the application allowed a request, which may end plan mode or allow such calls from now on."""
        if isinstance(request, PermissionRequest) and request.plan is not None:
            self.mode = Permissions.ASK if self.mode == Permissions.PLAN else self.mode
        elif always and request.tool:
            self.grants.add(_approval_key(request.tool))

    def _is_ordinary_edit(self, tool: ToolCall) -> bool:
        from teamster.control.protected_files import may_edit_unasked

        paths = set(edited_paths(tool))
        env = {**os.environ, **self._options.env}
        return bool(paths) and all(may_edit_unasked(path, self._cwd, self._options.config_home, env) for path in paths)


def _approval_key(tool: ToolCall) -> str:
    """What `Allow(always=True)` covers: the same command, files or MCP tool, or else the identical call."""
    if tool.kind == ToolKind.EXECUTE and tool.command:
        from teamster.control.windows_shells import Shell, shells_of

        # The same text may do something else in another shell.
        shell = "" if shells_of(tool) == (Shell.BASH,) else f" {tool.name!r} {tool.input.get('shell')!r}"
        return f"{tool.kind} {tool.command!r}{shell}"
    if tool.kind in (*EDITS, ToolKind.READ) and tool.paths:
        return f"{tool.kind} {tool.paths!r}"
    if tool.kind == ToolKind.MCP and tool.name:
        return f"{tool.kind} {tool.name!r}"
    return f"{tool.kind} {tool.name!r} {tool.title!r} {tool.input!r}"
