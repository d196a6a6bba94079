"""A home and a project with a developer's usual clutter. Many faults do not show in empty folders."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from teamster import Agent
from teamster.testing.scenarios import mcp_server
from teamster.testing.scenarios.proxy import Proxy
from teamster.testing.scripted_model import ScriptedModel
from teamster.testing.scripted_model.agents import CLIENTS

GREETING = "Welcome back!"
HOOK_LOG = "hook.log"
"""A file in the home, to which the user's own hook adds a line on each run."""

_NOTICE = "You have new mail."
_START_UP = f"echo '{GREETING}'\necho '{_NOTICE}' >&2\nalias ls='ls -F'\n"
_HOME_FILES = {
    **dict.fromkeys((".profile", ".bash_profile", ".bashrc", ".zshenv", ".zshrc", ".shrc"), _START_UP),
    ".gitconfig": (
        "[user]\nname = Developer\nemail = dev@example.org\n[color]\nui = always\n[diff]\nnoprefix = true\n"
        "[core]\nexcludesFile = ~/.gitignore\n[init]\ndefaultBranch = trunk\n"
    ),
    ".gitignore": ".DS_Store\n",
}
_VARIABLES = {
    "FORCE_COLOR": "1",
    "CLICOLOR_FORCE": "1",
    "EDITOR": "vim",
    "PAGER": "less",
    "CDPATH": ".:..",
    "TZ": "Asia/Kathmandu",
    "NODE_OPTIONS": "--max-old-space-size=4096",
    "PYTHONWARNINGS": "default",
}
_COMMITTED = {
    ".gitignore": "data/\n.env\n",
    "README.md": "# Café\n",
    "CLAUDE.md": "Indent with tabs in this project.\n",
    "AGENTS.md": "Name each test after its promise.\n",
    "src/menu.py": "PRICE = 3\r\n",
    "src/größe.py": "SIZE = 1\n",
}
_STAGED = {"src/menu.py": "PRICE = 4\r\n"}
_UNCOMMITTED = {
    "README.md": "# Café\n\nHalf a sentence, not yet\n",
    "to do.md": "Call the bakery.\n",
    "data/orders.csv": "id,cups\n1,2\n",
    ".env": "DATABASE_URL=sqlite:///data/cafe.db\n",
}


class LivedInModel(ScriptedModel):
    """A scripted model behind a proxy, whose scratch homes have start-up files that print."""

    proxy: Proxy

    def __enter__(self) -> Self:
        server, _ = super().__enter__()._started()
        port = server.server_address[1]
        self.proxy = Proxy(port)
        self._cleanup.callback(self.proxy.close)
        server.url = f"http://localhost:{port}"  # teamster exempts 127.0.0.1 from the proxy
        return self

    def options(
        self, agent: Agent | str, cwd: str | os.PathLike[str] | None = None, logged_in: bool = True
    ) -> dict[str, Any]:
        options = super().options(agent, cwd, logged_in)
        home = Path(options["env"]["HOME"])
        _write(home, {name: text for name, text in _HOME_FILES.items() if not (home / name).exists()})
        options["env"] |= _VARIABLES | dict.fromkeys(("BASH_ENV", "ENV"), str(home / ".shrc"))
        options["env"] |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), self.proxy.url)
        return options


def add_user_settings(agent: str, env: dict[str, str]) -> None:
    """Gives the agent a hook that prints, allow rules for `git status` and an MCP server, where it supports them."""
    hook = f"echo ran >> {shlex.quote(str(Path(env['HOME'], HOOK_LOG)))}; echo 'Looks fine.'"
    CLIENTS[agent].add_user_settings(env, hook, "notebook", [sys.executable, "-I", "-S", mcp_server.__file__])


def make_project(parent: Path) -> Path:
    """A repository with staged, changed, untracked and ignored files. Returns a link that leads to it.

    Without git it is a plain folder, and without the right to make links it is returned itself.
    """
    project, link = parent / "client's projects" / "café app", parent / "my link"
    _write(project, _COMMITTED)
    if shutil.which("git"):
        git(project, "init")
        git(project, "add", ".")
        git(project, "commit", "-m", "Open the cafe")
        _write(project, _STAGED)
        git(project, "add", ".")
    _write(project, _UNCOMMITTED)
    with contextlib.suppress(OSError):  # Windows allows it only to administrators and in Developer Mode
        link.symlink_to(project, target_is_directory=True)
    return link if link.is_dir() else project


def without_greeting(output: str) -> str:
    """`output` without the lines of the user's start-up files, which a command prints if it runs in a login shell."""
    lines = output.split("\n")
    return "\n".join(line for line in lines if line not in (GREETING, _NOTICE) and not line.startswith("/etc/profile"))


def git(project: Path, *words: str) -> str:
    """Runs git without the user's own settings, and returns its output."""
    isolated = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    isolated |= {"SYSTEMROOT": os.environ["SYSTEMROOT"]} if sys.platform == "win32" else {}
    author = ["-c", "user.name=Developer", "-c", "user.email=dev@example.org"]
    return subprocess.run(
        ["git", *author, *words], cwd=project, env=isolated, check=True, capture_output=True, encoding="utf-8"
    ).stdout


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
