"""Builds the scripts for a launcher. Its argv only starts a shell, which reads everything else from stdin."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from teamster.model.errors import InvalidConfiguration
from teamster.model.launcher import Launcher
from teamster.process import table

# `read` takes nothing past its line, so the rest of the stream is the agent's. In single quotes, this text means the
# same to any login shell.
_FIRST_STAGE = 'IFS= read -r tm_line && eval "$tm_line"'
_DEFINE_NEWLINE = b"""tm_newline=$(printf '\\n.'); tm_newline=${tm_newline%.}; """
_FUNCTIONS = Path(__file__).with_suffix(".sh").read_text(encoding="utf-8")
_TICKS_PER_SECOND = 100  # Linux fixes this for /proc, whatever the kernel's own rate
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def shell_command(launcher: Launcher, mark: str | None = None) -> list[str]:
    words = [*(["env", f"{mark}=1"] if mark else []), "sh", "-c", _FIRST_STAGE]
    return [*launcher.command, *([shlex.join(["exec", *words])] if launcher.shell else words)]


def control_shell_script(tag: str, mark: str, folder_name: str) -> bytes:
    return _first_line(tag, shlex.join(["tm_keep", mark, folder_name]))


def agent_script(
    tag: str,
    mark: str,
    folder: Path,
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str | None],
    files: Mapping[Path, str],
) -> bytes:
    """The script that writes `files` and starts the agent. It uses shell builtins, so no secret shows in any argv."""
    steps = []
    for path, content in files.items():
        escaped = content.replace("\\", "\\\\").replace("\0", "\\0000")
        write = f"printf %b {shlex.quote(escaped)} >{shlex.quote(str(path))}"
        steps.append(f"(umask 077 && mkdir -p {shlex.quote(str(path.parent))} && {write})")
    steps += [shlex.join(["cd", str(cwd)]), "tm_answer </dev/null"]
    for name, value in env.items():
        if _VARIABLE.fullmatch(name):
            steps.append(f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}")
        elif value is not None:
            raise InvalidConfiguration(f"env: a shell cannot set {name!r}, so a launcher cannot", option="env")
    steps.append(shlex.join(["exec", *argv]))
    start = " || exit\n".join(steps)
    return _first_line(tag, f"tm_start() {{\n{start}\n}}\n{shlex.join(['tm_run', mark, str(folder)])}")


def tunnel_script(tag: str, python: str, folder: Path) -> bytes:
    source = Path(__file__).with_name("remote_tunnel.py").read_text(encoding="utf-8")
    return _first_line(tag, shlex.join(["tm_tunnel", python, str(folder), source]))


def as_line(script: str) -> bytes:
    """Packs a script of any number of lines into one line."""
    quoted = "'" + script.replace("'", "'\\''").replace("\n", "'\"$tm_newline\"'") + "'"
    return f"eval {quoted}\n".encode(errors="surrogateescape")


def answer_in(line: bytes | bytearray, tag: str) -> bytes | None:
    found = re.fullmatch(tag.encode() + rb" ((?:[0-9a-f]{2})*)", line)
    return bytes.fromhex(found[1].decode()) if found else None


def members_in(answer: bytes) -> list[table.Process]:
    """The processes that `tm_describe` lists, with their start times in this machine's clock."""
    *stats, uptime = answer.split(b"\0")
    ahead = table.now() - float(uptime.split()[0])
    found = (table.parse_stat(stat, _TICKS_PER_SECOND) for stat in stats if stat)
    return [process._replace(started=process.started + ahead) for process in found]


def _first_line(tag: str, call: str) -> bytes:
    return _DEFINE_NEWLINE + as_line(f"{_FUNCTIONS}\ntm_tag={tag}\n{call}")
