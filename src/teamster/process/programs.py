"""Finds a program by its name, and builds the command line that starts it on Windows."""

import errno
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath

_BATCH = (".cmd", ".bat")
_SUFFIXES = (".exe", ".com", *_BATCH) if sys.platform == "win32" else ("",)
_LONGEST_CMD_LINE = 8191
_NPM_SHIM = re.compile(
    r'CALL :find_dp0\s+(?:IF EXIST .*?SET "_prog=(?P<runner>[^%"]+)".*"%_prog%"(?P<flags>[^"%]*))?'
    r'"%dp0%\\(?P<target>[^"]+)"\s+%\*\s*\Z',
    re.DOTALL,
)


def is_executable(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def folders_of(search_path: str) -> list[str]:
    """The entries of a PATH. On Windows one may be in quotes."""
    return (search_path.replace('"', "") if sys.platform == "win32" else search_path).split(os.pathsep)


def find_program(names: Iterable[str], folders: Iterable[str]) -> str | None:
    """Looks only in `folders`. On Windows, `shutil.which` and the system would first look in the current folder."""
    files = [name + suffix for name in names for suffix in (("",) if name.lower().endswith(_SUFFIXES) else _SUFFIXES)]
    return next(filter(is_executable, (os.path.join(folder, file) for folder in folders for file in files)), None)


def command_for(path: Path) -> list[str]:
    """The argv that starts `path`. For npm's `.cmd` shim, what the shim would start, which spares the limits of cmd."""
    shim = path.suffix.lower() in _BATCH and _NPM_SHIM.search(path.read_text(encoding="utf-8", errors="replace"))
    if not shim:
        return [str(path)]
    target = str(path.parent.joinpath(*shim["target"].split("\\")))
    if not shim["runner"]:
        return [target]
    beside = path.parent / f"{shim['runner']}.exe"
    return [str(beside) if beside.exists() else shim["runner"], *shim["flags"].split(), target]


def agent_variables(argv: Sequence[str]) -> dict[str, str]:
    """cmd would look in the project first for a program that an agent's batch file names, such as `node`."""
    return {"NoDefaultCurrentDirectoryInExePath": "1"} if argv[0].lower().endswith(_BATCH) else {}


def windows_command(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> str:
    """The command line for `argv`, whose program is found as on other systems: from `cwd`, or on the PATH of `env`."""
    on_path = filter(os.path.isabs, folders_of(env.get("PATH", "")))
    program = find_program([argv[0]], [os.path.abspath(cwd)] if os.path.dirname(argv[0]) else on_path)
    if program is None and os.path.dirname(argv[0]) and (cwd / argv[0]).exists():
        raise PermissionError(errno.EACCES, f"it is not a file that ends in {', '.join(_SUFFIXES)}", argv[0])
    if program is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])
    check_limits_of_cmd(program, str(cwd), env)
    return command_line([os.path.normpath(program), *argv[1:]])


def check_limits_of_cmd(program: str, cwd: str, env: Mapping[str, str]) -> None:
    """Refuses what cmd would not: it goes on in the Windows folder instead of a share, and without a long variable."""
    name = PureWindowsPath(program.lower()).name
    if name != "cmd.exe" and not name.endswith(_BATCH):
        return
    if cwd.startswith("\\\\"):
        raise OSError(errno.EINVAL, f"it needs cmd, which cannot run in a network folder such as {cwd}")
    for variable, value in env.items():
        if len(value) > _LONGEST_CMD_LINE and value != os.environ.get(variable):
            raise OSError(
                errno.E2BIG, f"it needs cmd, which ignores {variable}, of over {_LONGEST_CMD_LINE} characters"
            )


def command_line(argv: Sequence[str]) -> str:
    """Most programs split their command line by the rules of C. cmd has its own, and reads a batch file's."""
    program = PureWindowsPath(argv[0].lower())
    if program.suffix in _BATCH:
        cmd = os.path.join(os.environ.get("SYSTEMROOT", ""), "System32", "cmd.exe")
        line = command_line([cmd, "/d", "/e:on", "/v:off", "/c", " ".join(map(_batch_word, argv))])
        if len(line) > _LONGEST_CMD_LINE:
            raise OSError(errno.E2BIG, f"a batch file takes at most {_LONGEST_CMD_LINE} characters of arguments")
        return line
    if program.name == "cmd.exe" and len(argv) > 2 and argv[-2].lower() == "/c":
        if "\n" in (line := argv[-1].strip()):
            raise OSError(errno.EINVAL, "cmd would run nothing after a line break, so join the commands with &&")
        # With /s, cmd drops the outer quotes and takes the rest as it is.
        return f'{subprocess.list2cmdline([*argv[:-2], "/s", "/c"])} "{line}"'
    return subprocess.list2cmdline(argv)


def _batch_word(word: str) -> str:
    """Quoted so that cmd sees only text, and the program that the batch file gives `%*` to reads the same word."""
    if re.search(r"[\r\n]", word):
        raise OSError(errno.EINVAL, "a batch file cannot take an argument with a line break")
    if re.fullmatch(r"[\w./:@+-]+", word):
        return word
    word = re.sub(r'(\\+)("|\Z)', r"\1\1\2", word).replace('"', '""')
    # A percent sign has no escape here. An empty slice of a variable after it keeps it from opening a name.
    return '"' + word.replace("%", "%%cd:~,%") + '"'
