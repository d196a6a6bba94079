"""The program that Copilot runs before each tool. It asks the session, and prints the verdict.

Arguments: the session's port on loopback, and the file that holds its token. Uses only the standard library.
"""

import json
import socket
import sys


def main(port: str, token_file: str) -> int:
    try:
        call = json.dumps(json.load(sys.stdin.buffer)).encode()
        with open(token_file, "rb") as token, socket.socket() as session:
            session.connect(("127.0.0.1", int(port)))
            session.sendall(token.read() + call + b"\n")
            with session.makefile("rb") as replies:
                verdict = replies.readline()
        if not verdict.endswith(b"\n"):
            raise ConnectionError("no verdict came")
    except Exception as error:
        print(f"The application could not be asked: {error}", file=sys.stderr)
        return 2  # denies the call
    sys.stdout.buffer.write(verdict)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
