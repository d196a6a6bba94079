"""The watchdog process. It waits on stdin and, when the host is gone, ends the families that it was told about.

    MARK PID STARTED                      Watch a family
    hold MARK                             Keep the family's stdin and stdout open. They come over a socket
    close MARK                            Close the family's stdin
    MARK                                  Forget the family
    scan MARK STARTED GRACE START_TIMES   Find the members now, and reply `scan MARK START_TIMES`
    end MARK STARTED GRACE START_TIMES    End the members now, and reply `end MARK START_TIMES`

Nothing is imported until there is work.
"""

import sys

_DESCRIPTOR_BYTES = 4

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main() -> None:
    watched: dict[str, list[str]] = {}
    stdins: dict[str, int] = {}
    stdouts: dict[str, int] = {}
    for line in sys.stdin:
        first, *rest = line.split()
        if first in ("scan", "end"):
            act(first, *rest)
        elif first == "hold":
            for held, descriptor in zip((stdins, stdouts), receive_descriptors(), strict=False):
                held[rest[0]] = descriptor
        elif first == "close":
            close(rest[0], stdins)
        elif rest:
            watched[first] = rest
        else:
            watched.pop(first, None)
            close(first, stdins, stdouts)
    if watched:
        family = load_family()
        family["end"](
            [family["Family"](mark, int(pid) or None, float(started)) for mark, (pid, started) in watched.items()]
        )


def receive_descriptors() -> list[int]:
    import _socket  # importing `socket`, for its `recv_fds`, would double this process's CPU time

    channel = _socket.socket(fileno=int(sys.argv[3]))
    _, messages, _, _ = channel.recvmsg(1, _socket.CMSG_LEN(2 * _DESCRIPTOR_BYTES))
    channel.detach()
    return [descriptor for _, _, data in messages for descriptor in memoryview(data).cast("i")]


def close(mark: str, *tables: dict[str, int]) -> None:
    import os

    for held in tables:
        if mark in held:
            os.close(held.pop(mark))


def act(action: str, mark: str, started: str, grace: str, *start_times: str) -> None:
    import contextlib
    import os

    family = load_family()
    known = family["Family"](mark, None, float(started))
    known.start_times.update(family["parse_start_times"](start_times))
    with contextlib.suppress(OSError):  # the host may have died, and its other families are still to be ended
        if action == "end":
            family["end"]([known], float(grace))
        else:
            known.scan()
        os.write(sys.stdout.fileno(), f"{action} {mark} {family['format_start_times'](known.start_times)}\n".encode())


def load_family() -> "dict[str, Any]":
    import runpy

    family_file, psutil_folder = sys.argv[1:3]
    if psutil_folder not in sys.path:
        sys.path.append(psutil_folder)
    return runpy.run_path(family_file)


if __name__ == "__main__":
    main()
