"""The `terminal` service's commands: what each one runs, and what it has printed."""

import codecs
import os
import re
import shlex
import signal
from collections.abc import Callable, Mapping
from pathlib import Path

from teamster.model.dataclass import dataclass
from teamster.model.patterns import lazy_pattern
from teamster.wire.adapter import RunningCommand
from teamster.wire.fields import mappings, text, texts
from teamster.wire.framing import Frame

_DEFAULT_OUTPUT_BYTES, _MAX_OUTPUT_BYTES = 1 << 20, 16 << 20
_SHELL = lazy_pattern(
    r"((/usr|/usr/local|/opt/homebrew)?/bin/)?(ba|z|da)?sh|[A-Z]:\\Program Files\\Git\\(usr\\)?bin\\bash\.exe"
)
_CD = lazy_pattern(r"""cd ((?:'[^']*'|"[^"$`\\]*"|\\'|[\w/.+-])+) && """)
_RUNS_CODE = lazy_pattern(
    r"PATH|CDPATH|HOME|ENV|IFS|PS4|ZDOTDIR|SHELLOPTS|BASH\w*|BASH_FUNC_.*|(LD|DYLD)_\w+|NODE_(OPTIONS|PATH)"
    r"|PYTHON(PATH|HOME|STARTUP)|PERL5\w+|RUBY(OPT|LIB)|GIT_(SSH|EXTERNAL|CONFIG|EXEC|DIR|WORK|PROXY)\w*"
    r"|\w*(PAGER|EDITOR|ASKPASS)|VISUAL|PATHEXT|COMSPEC|PSMODULEPATH"
)
_DOES_NOTHING = ("cat", "true", ":", "")


@dataclass(frozen=True, slots=True)
class Invocation:
    """What a `terminal/create` would run."""

    argv: list[str]
    cwd: Path
    env: dict[str, str]
    line: str
    """The command without the shell and the `cd` that the agent has put round it."""
    folder: str
    """Where `line` runs."""
    in_shell: bool
    altered: bool
    """`env` changes what the command does, and is a part of `line`."""
    in_cmd: bool
    """teamster gives the line to cmd, whichever shell the agent had in mind."""

    @classmethod
    def of(cls, params: Frame, project: Path, inherited: Mapping[str, str]) -> "Invocation":
        """Raises `ValueError` if the parameters name no command."""
        program, args = text(params, "command"), texts(params, "args")
        if not program or args != (params.get("args") or []):
            raise ValueError("command must be a string, and args a list of strings")
        cwd = project / text(params, "cwd")
        env = {text(each, "name"): text(each, "value") for each in mappings(params, "env")}
        argv, folder = [program, *args], os.path.realpath(cwd)
        # Some agents give a whole line as the command.
        if is_line := not args and shlex.quote(program) != program and not os.path.isfile(cwd / program):
            argv = _in_shell(program)
        in_cmd = is_line and os.name == "nt"
        in_shell = len(argv) >= 3 and _SHELL.fullmatch(argv[0]) and argv[1:-1] in (["-c"], ["-lc"], ["-l", "-c"])
        line = argv[-1] if in_shell or in_cmd else shlex.join(argv)
        changed = {name: value for name, value in env.items() if value != inherited.get(name)}
        if telling := [f"{name}={value}" for name, value in changed.items() if _alters(name, value, line)]:
            line = shlex.join(["env", *telling, *argv])
        elif in_shell and (cd := _CD.match(line)) and _is_folder(target := shlex.split(cd[1])[0]):
            line, folder = line[cd.end() :], os.path.realpath(os.path.normpath(target))
        return cls(argv, cwd, env, line, folder, bool(in_shell), bool(telling), in_cmd)

    def is_spelt(self, command: str) -> bool:
        """Whether `command` is a way to write this one, with or without its shell."""
        if command == self.line.strip():
            return True
        try:
            words = shlex.split(command)
        except ValueError:
            return False
        return not self.altered and (words == self.argv or (self.in_shell and command == self.argv[-1].strip()))

    def shown(self, project: Path) -> str:
        """The command as the rules and the user see it, who take it to run in the project's folder."""
        if self.folder == os.path.realpath(project):
            return self.line
        return f"cd {shlex.quote(self.folder)} && {self.line}"


def _is_folder(path: str) -> bool:
    """After a `cd` that fails, what follows a `;` would run elsewhere."""
    return os.path.isabs(path) and os.path.isdir(path)


def _in_shell(line: str) -> list[str]:
    if os.name == "nt":
        return [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/c", line]
    return ["/bin/bash" if os.access("/bin/bash", os.X_OK) else "/bin/sh", "-c", line]


def _alters(name: str, value: str, line: str) -> bool:
    """Whether a variable changes what the line does, so that it must be judged with the line."""
    if re.search(rf"\$\{{?{re.escape(name)}\b", line):
        return True
    return bool(_RUNS_CODE.fullmatch(name.upper() if os.name == "nt" else name)) and value not in _DOES_NOTHING


class Terminal:
    """One command's output and exit status."""

    command: RunningCommand

    def __init__(self, tool_id: str, limit: int | None, on_text: Callable[[str], None]) -> None:
        self.tool_id = tool_id
        self.status: int | None = None
        self.killed = False
        self._limit = min(_DEFAULT_OUTPUT_BYTES if limit is None else limit, _MAX_OUTPUT_BYTES)
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._kept = bytearray()
        self._size = 0

    def add(self, data: bytes, final: bool = False) -> None:
        words = self._decoder.decode(data, final)
        if words and self._size < _DEFAULT_OUTPUT_BYTES:  # events would otherwise pile up without bound
            self._on_text(words)
        encoded = words.encode()
        self._size += len(encoded)
        self._kept += encoded
        del self._kept[: max(0, len(self._kept) - self._limit)]

    @property
    def output(self) -> str:
        return self._kept.decode(errors="ignore")  # drops the rest of a character that the limit cut

    async def wait(self) -> Frame:
        """Wait for the exit, and return the `exitStatus`."""
        status = await self.command.wait()
        if self.status is None:
            self.add(b"", final=True)
            self.status = status
        return _exit_status(status)

    def kill(self) -> None:
        self.killed |= self.status is None
        self.command.kill()

    def report(self) -> Frame:
        """The result of `terminal/output`."""
        report: Frame = {"output": self.output, "truncated": self._size > self._limit}
        return report if self.status is None else report | {"exitStatus": _exit_status(self.status)}


def _exit_status(status: int) -> Frame:
    if status >= 0:
        return {"exitCode": status, "signal": None}
    return {"exitCode": None, "signal": next((each.name for each in signal.Signals if each == -status), str(-status))}
