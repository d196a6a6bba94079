"""The host's handle on a sandbox's first process, `init_main`, and on the processes that it starts."""

import contextlib
import errno
import marshal
import os
import signal
import socket
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import anyio

from teamster.process import family, table
from teamster.process.child import Child
from teamster.process.pipes import open_pipe
from teamster.process.watchdog import Watchdog

SCRIPT = os.path.join(os.path.dirname(os.path.realpath(__file__)), "init_main.py")
_SEND_SECONDS = 5.0
_REPLY_BYTES = 16


class Init:
    """The process has no more rights than the agent, so its replies are trusted no further than the agent's."""

    def __init__(
        self, sandbox_command: Sequence[str], python: str, watchdog: Watchdog, fds: Iterable[int] = ()
    ) -> None:
        """`fds` are for `sandbox_command`."""
        self._watchdog = watchdog
        self._control, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as undo:
            undo.enter_context(self._control).settimeout(_SEND_SECONDS)
            passed = [theirs.fileno(), *fds]
            argv = [*sandbox_command, python, "-I", "-S", SCRIPT, str(passed[0]), str(max(passed))]
            self._process = Child(argv, Path("/"), {}, watchdog, pass_fds=passed)
            undo.pop_all()

    async def failure(self) -> str:
        """Once a request has found the process gone: what it said."""
        await self._process.wait()
        return self._process.stderr.read_nowait().decode(errors="replace").strip()

    def request(self, *words: object, pipes: Sequence[int] = ()) -> socket.socket:
        """Returns the socket on which the reply comes."""
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as undo:
            undo.enter_context(ours).settimeout(_SEND_SECONDS)
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno(), *pipes])
            message = marshal.dumps(words)  # type: ignore[arg-type]
            ours.sendall(len(message).to_bytes(4, "big") + message)
            ours.setblocking(False)
            undo.pop_all()
        return ours

    async def open(self, *words: object) -> int:
        """Have it open a file or a socket. Raises `OSError`: a `BrokenPipeError` if the process is gone."""
        with self.request(*words) as replies:
            await anyio.wait_readable(replies)
            number, descriptors, _, _ = socket.recv_fds(replies, _REPLY_BYTES, 1)
        if descriptors:
            os.set_inheritable(descriptors[0], False)
            return descriptors[0]
        code = int(number) if number.isdigit() else errno.EPIPE
        raise OSError(code, os.strerror(code))

    def start(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], one_output: bool) -> Child:
        return _SandboxedChild(self, self._process.started, argv, cwd, env, self._watchdog, one_output)

    def release(self) -> None:
        """Ends the sandbox, with all that is in it."""
        self._control.close()
        self._process.release()


class _SandboxedChild(Child):
    """The host does not know its process id, so it finds the process and its descendants by their mark alone."""

    def __init__(
        self,
        init: Init,
        not_before: float,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        watchdog: Watchdog,
        one_output: bool,
    ) -> None:
        mark = family.new_mark()
        self._watchdog = watchdog
        self._ended = False
        self._status: int | None = None
        self._family = family.Family(mark, None, not_before, table.counters())
        with contextlib.ExitStack() as undo, contextlib.ExitStack() as theirs:
            watchdog.watch(self._family)
            undo.callback(watchdog.forget, mark)
            ours, passed = [], []
            for mode in ("wb", "rb") if one_output else ("wb", "rb", "rb"):
                own, other = os.pipe()[:: 1 if mode == "rb" else -1]
                theirs.callback(os.close, other)
                passed.append(other)
                ours.append(undo.enter_context(open(own, mode, buffering=0)))
            variables = {os.fsencode(name): os.fsencode(value) for name, value in {**env, mark: "1"}.items()}
            words = ("start", list(map(os.fsencode, argv)), os.fsencode(cwd), variables)
            replies = init.request(*words, pipes=[*passed[:2], passed[-1]])
            self._replies = open_pipe(undo.enter_context(open(replies.detach(), "rb", buffering=0)))
            watchdog.hold_pipes(mark, ours[0].fileno(), ours[1].fileno())
            self.stdin, self.stdout = open_pipe(ours[0]), open_pipe(ours[1])
            self.stderr = self.stdout if one_output else open_pipe(ours[2])
            for pipe in (self.stdin, self.stdout, self.stderr, self._replies):
                undo.callback(pipe.close)
            self._release = undo.pop_all()

    @property
    def running(self) -> bool:
        with contextlib.suppress(ConnectionResetError):
            if self._status is None and (reply := self._replies.read_nowait()):
                self._note(reply)
        return self._status is None

    async def wait(self) -> int:
        if self.running:
            try:
                self._note(await self._replies.read())
            except ConnectionResetError:  # the sandbox ended before it read the request
                self._note(b"")
        assert self._status is not None
        return self._status

    async def end(self) -> None:
        await super().end()
        if self.running:  # the process has dropped its mark
            self._replies.close()

    def _note(self, reply: bytes) -> None:
        if self._status is None:
            self._status = int(reply) if reply.removeprefix(b"-")[:_REPLY_BYTES].isdigit() else -signal.SIGKILL
