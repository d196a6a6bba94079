"""The watchdog process. It waits on stdin and, when the host is gone, ends the families that it was told about.

    MARK PID STARTED                      Watch a family
    hold MARK                             Keep the family's stdin and stdout open. They come over a socket
    close MARK                            Close the family's stdin
    MARK                                  Forget the family
    scan MARK STARTED GRACE START_TIMES   Find the members now, and reply `scan MARK START_TIMES`
    end MARK STARTED GRACE START_TIMES    End the members now, and reply `end MARK START_TIMES`

While nothing happens, the process turns into a shell, which needs a fraction of Python's memory. It keeps its id and
descriptors, and what it knows is in its arguments. Each line follows an empty one, at which the shell turns back.

Nothing is imported until there is work.
"""

import posix  # `os` takes a fifth as long to import as Python does to start
import select
import sys

_DESCRIPTOR_BYTES = 4
_IDLE_SECONDS = 0.1
_READ_BYTES = 1 << 16
_WAIT = ["/bin/sh", "-c", 'read -r line; exec "$@"', "teamster-watchdog"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

watched: dict[str, list[str]] = {}
held: dict[str, dict[str, int]] = {"stdin": {}, "stdout": {}}


def main() -> None:
    for line in sys.argv[3:]:
        handle(*line.split())
    unread = b""
    while True:
        if not (unread or select.select([0], [], [], _IDLE_SECONDS)[0]):
            wait_as_shell()
        if not (chunk := posix.read(0, _READ_BYTES)):
            break
        *lines, unread = (unread + chunk).split(b"\n")
        for words in filter(None, lines):
            handle(*words.decode().split())
    if watched:
        family = load_family()
        family.end([family.Family(mark, int(pid) or None, float(started)) for mark, (pid, started) in watched.items()])


def handle(first: str, *rest: str) -> None:
    if first in ("scan", "end"):
        act(first, *rest)
    elif first == "hold":
        for by_mark, descriptor in zip(held.values(), receive_descriptors(), strict=False):
            by_mark[rest[0]] = descriptor
    elif first in held:  # from `wait_as_shell`
        held[first][rest[0]] = int(rest[1])
    elif first == "close":
        close(rest[0], "stdin")
    elif rest:
        watched[first] = list(rest)
    else:
        watched.pop(first, None)
        close(first, *held)


def wait_as_shell() -> None:
    lines = [" ".join((mark, *words)) for mark, words in watched.items()]
    lines += [f"{pipe} {mark} {descriptor}" for pipe, by_mark in held.items() for mark, descriptor in by_mark.items()]
    try:
        posix.execv(_WAIT[0], [*_WAIT, sys.executable, "-I", "-S", *sys.argv[:3], *lines])
    except OSError:  # a minimal container has no shell
        return


def receive_descriptors() -> list[int]:
    import _socket  # importing `socket`, for its `recv_fds`, would double this process's CPU time

    channel = _socket.socket(fileno=int(sys.argv[2]))
    _, messages, _, _ = channel.recvmsg(1, _socket.CMSG_LEN(2 * _DESCRIPTOR_BYTES))
    channel.detach()
    return [descriptor for _, _, data in messages for descriptor in memoryview(data).cast("i")]


def close(mark: str, *pipes: str) -> None:
    for pipe in pipes:
        if mark in held[pipe]:
            posix.close(held[pipe].pop(mark))


def act(action: str, mark: str, started: str, grace: str, *start_times: str) -> None:
    import contextlib

    family = load_family()
    known = family.Family(mark, None, float(started))
    known.start_times.update(family.parse_start_times(start_times))
    with contextlib.suppress(OSError):  # the host may have died, and its other families are still to be ended
        if action == "end":
            known.end(float(grace))
        else:
            known.scan()
        posix.write(1, f"{action} {mark} {family.format_start_times(known.start_times)}\n".encode())


def load_family() -> "ModuleType":
    """Under an empty stand-in for the package, whose own imports may not be found from here."""
    import importlib
    import os
    import types

    if "teamster" not in sys.modules:
        sys.path.append(sys.argv[1])  # for psutil
        package = sys.modules["teamster"] = types.ModuleType("teamster")
        package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    return importlib.import_module("teamster.process.family")


if __name__ == "__main__":
    main()
