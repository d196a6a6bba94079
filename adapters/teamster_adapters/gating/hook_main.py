"""The program that Codex and Copilot run before a tool. It asks the session, and prints the verdict.

Arguments: the session's port on loopback, the file that holds its token, the seconds to wait for a verdict, and
`--check` for a trial run with no call. Uses only the standard library.
"""

import contextlib
import json
import os
import socket
import sys

_TAIL_BYTES = 1 << 20
_BLOCKS_THE_CALL = 2


def arguments_of(id: str, transcript: str) -> object:
    """The call as the model made it. Codex's hook is told a command, but not where and with what rights it is to run.

    None for a call that a script of the model's made, which the transcript does not hold.
    """
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(transcript, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        for line in reversed(file.readlines()):
            if id.encode() in line:
                item = json.loads(line)["payload"]
                if item["type"] == "function_call" and item["call_id"] == id:
                    return json.loads(item["arguments"])
    return None


def main(port: str, token_file: str, seconds: str, *flags: str) -> int:
    try:
        call = json.loads('{"hello": true}' if "--check" in flags else sys.stdin.buffer.read())
        if call.get("tool_name") == "Bash":
            call["arguments"] = arguments_of(call["tool_use_id"], call.get("transcript_path") or "")
        with open(token_file, "rb") as token, socket.socket() as session:
            session.settimeout(float(seconds))
            session.connect(("127.0.0.1", int(port)))
            session.sendall(token.read() + json.dumps(call).encode() + b"\n")
            with session.makefile("rb") as replies:
                verdict = replies.readline()
        refusal = json.loads(verdict).get("block")
    except Exception as error:
        refusal = f"The application could not be asked: {error}"
    if refusal:
        sys.stderr.buffer.write(f"{refusal}\n".encode(errors="replace"))
        return _BLOCKS_THE_CALL
    sys.stdout.buffer.write(verdict)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
