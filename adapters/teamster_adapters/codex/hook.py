"""The gate: a PreToolUse hook that asks this session before each command and edit.

Codex's own asking mode will not do. The user's allow rules skip it, and a command that it got approval for is run
again outside the sandbox if the sandbox blocks it.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import secrets
import shlex
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import anyio
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from teamster.wire.adapter import Link
from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame, encode, parse
from teamster_adapters.codex import hook_main

METHOD = "teamster/preToolUse"
_TOOLS = "^(Bash|apply_patch)$"
# A hook that times out lets the call through, and a person may take any time to answer.
_TIMEOUT_SECONDS = 10**9
_HUNG_UP = (anyio.EndOfStream, anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError)


class Hook:
    """Listens on a port, since a command in the sandbox may write to the temporary folder and replace a socket file."""

    def __init__(self, link: Link, max_bytes: int, on_hang_up: Callable[[str], None]) -> None:
        self._on_hang_up = on_hang_up
        self._link = link
        self._max_bytes = max_bytes
        self._token = secrets.token_hex(16).encode()
        self._command = ""
        self._ids = map("hook{}".format, itertools.count(1))
        self._waiting: dict[str, SocketStream] = {}

    async def setting(self) -> str:
        """Listen, and return the `key=value` that installs the hook."""
        if not self._command:
            listener = await anyio.create_tcp_listener(local_host="127.0.0.1")

            async def serve() -> None:
                async with listener:
                    await listener.serve(self._serve)

            self._link.spawn(serve)
            token_file = self._link.private_file("hook-token", self._token.decode())
            port = listener.extra(SocketAttribute.local_port)
            self._command = _shell_line(str(port), str(token_file))
        handler = f'{{type="command",command={toml_string(self._command)},timeout={_TIMEOUT_SECONDS}}}'
        return f'hooks.PreToolUse=[{{matcher="{_TOOLS}",hooks=[{handler}]}}]'

    def trust(self, listing: Frame) -> Frame:
        """The `hooks.state` without which Codex skips the hook in silence. Empty if `hooks/list` does not show it."""
        return {
            text(hook, "key"): {"enabled": True, "trusted_hash": text(hook, "currentHash")}
            for entry in mappings(listing, "data")
            for hook in mappings(entry, "hooks")
            if (hook.get("source"), hook.get("eventName"), hook.get("matcher"))
            == ("sessionFlags", "preToolUse", _TOOLS)
        }

    def reply(self, id: str, refusal: str | None) -> None:
        if stream := self._waiting.pop(id, None):
            denial = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": refusal}
            self._link.spawn(partial(_send, stream, {} if refusal is None else {"hookSpecificOutput": denial}))

    async def _serve(self, stream: SocketStream) -> None:
        id = next(self._ids)
        async with stream:
            with contextlib.suppress(*_HUNG_UP):
                reader = BufferedByteReceiveStream(stream)
                if not secrets.compare_digest(await reader.receive_exactly(len(self._token)), self._token):
                    return
                if call := parse(await reader.receive_until(b"\n", self._max_bytes)):
                    self._waiting[id] = stream
                    self._link.overhear({"id": id, "method": METHOD, "params": call})
                    await stream.receive()  # ends when the hook does
        if self._waiting.pop(id, None):
            self._on_hang_up(id)


def toml_string(value: str) -> str:
    return '"' + "".join(f"\\u{ord(each):04x}" if each in '"\\\x7f' or each < " " else each for each in value) + '"'


def _shell_line(*arguments: str) -> str:
    words = [os.path.realpath(sys.executable), "-I", "-S", hook_main.__file__, *arguments]
    if os.name == "nt":
        return subprocess.list2cmdline(words)
    return f"{shlex.join(words)} || /bin/sh -c 'echo The call was not approved. >&2; exit 2'"


async def _send(stream: SocketStream, verdict: Frame) -> None:
    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        await stream.send(encode(verdict))
