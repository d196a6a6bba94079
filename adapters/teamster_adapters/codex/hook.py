"""The gate: a PreToolUse hook that asks this session before each command and edit, or before every call.

Codex's own asking mode will not do. The user's allow rules skip it, and a command that it got approval for is run
again outside the sandbox if the sandbox blocks it.
"""

from __future__ import annotations

import os
import shlex
import subprocess

from teamster.model.requests import Allow, Answer, Deny
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame

_MATCHERS = {False: "^(Bash|apply_patch)$", True: "^.*$"}
# A hook that times out lets the call through, and a person may take any time to answer.
_TIMEOUT_SECONDS = 10**9


def setting(command: list[str], guarded: bool) -> str:
    """The `key=value` that installs the hook."""
    handler = f'{{type="command",command={toml_string(_shell_line(command))},timeout={_TIMEOUT_SECONDS}}}'
    return f'hooks.PreToolUse=[{{matcher="{_MATCHERS[guarded]}",hooks=[{handler}]}}]'


def trust(listing: Frame, guarded: bool) -> Frame:
    """The `hooks.state` without which Codex skips the hook in silence. Empty if `hooks/list` does not show it."""
    ours = ("sessionFlags", "preToolUse", _MATCHERS[guarded])
    return {
        text(hook, "key"): {"enabled": True, "trusted_hash": text(hook, "currentHash")}
        for entry in mappings(listing, "data")
        for hook in mappings(entry, "hooks")
        if (hook.get("source"), hook.get("eventName"), hook.get("matcher")) == ours
    }


def verdict(answer: Answer, rewritten: Frame | None) -> Frame:
    if not isinstance(answer, Allow):
        reason = (answer.message.strip() if isinstance(answer, Deny) else "") or "The user did not allow this."
        decision: Frame = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    elif rewritten is not None:
        decision = {"permissionDecision": "allow", "updatedInput": rewritten}
    else:
        return {}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


def toml_string(value: str) -> str:
    return '"' + "".join(f"\\u{ord(each):04x}" if each in '"\\\x7f' or each < " " else each for each in value) + '"'


def _shell_line(words: list[str]) -> str:
    if os.name == "nt":
        return subprocess.list2cmdline(words)
    return f"{shlex.join(words)} || /bin/sh -c 'echo The call was not approved. >&2; exit 2'"
