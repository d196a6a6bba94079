"""Works out a session's `Layout` from its options and the agents' footprints."""

import glob
import os
import re
import stat
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from teamster.model.agents import Agent
from teamster.model.errors import InvalidConfiguration
from teamster.model.mcp import McpStdio
from teamster.model.options import Options
from teamster.sandbox.footprints import expand
from teamster.sandbox.layout import Access, Layout
from teamster.sandbox.project import protect_project
from teamster.sandbox.repositories import open_repository
from teamster.sandbox.search import entries, matches, protect_with_links
from teamster.sandbox.secrets import SECRETS
from teamster.wire.footprint import Footprint

_MAX_ENTRIES_FOR_SECRETS = 40
# What a shell, git or teamster obeys, in case the home itself is writable.
_START_UP = (
    *(f"~/{name}" for name in (".profile", ".bashrc", ".bash_profile", ".zshenv", ".zprofile", ".zshrc", ".gitconfig")),
    "${XDG_CONFIG_HOME:-~/.config}/git/",
    "${XDG_CONFIG_HOME:-~/.config}/teamster/",
)


def plan(agent: Agent, options: Options, env: Mapping[str, str], own: Footprint, others: Sequence[Footprint]) -> Layout:
    """Creates the folders that are to be writable and are missing. Raises `InvalidConfiguration` and `OSError`."""
    planner = _Planner(agent, options, env, own, others)
    for step in (planner.create, planner.replace_temporary, planner.open, planner.hide, planner.show, planner.protect):
        step()
    planner.layout.drop_needless_rules()
    return planner.layout


class _Planner:
    """Each step builds on the rules of those before it."""

    def __init__(
        self, agent: Agent, options: Options, env: Mapping[str, str], own: Footprint, others: Sequence[Footprint]
    ) -> None:
        assert options.sandbox is not None
        self.layout = Layout()
        self._agent, self._options, self._env, self._own, self._others = agent, options, env, own, others
        self._sandbox, self._cwd = options.sandbox, options.cwd
        self._home = env.get("HOME") or os.path.expanduser("~")
        self._homes = {self._home, os.path.expanduser("~")}
        self._state, self._settings, self._logins = (
            list(expand(paths, env)) for paths in (own.state, own.settings, own.logins)
        )
        self._programs = list(dict.fromkeys(_programs(agent, options, env)))
        self._writable = {os.path.realpath(_given("write", path, self._cwd)) for path in self._sandbox.write}

    def create(self) -> None:
        """First, since the layout remembers what it has seen of the disk."""
        for path in self._state:
            if path.endswith("/") and not os.path.exists(path):
                os.makedirs(path, 0o700, exist_ok=True)
        for path in self._writable:
            if not os.path.exists(path):
                os.makedirs(path, exist_ok=True)
        self._own_files = list(_own_files(self._options))

    def replace_temporary(self) -> None:
        for folder in filter(os.path.isdir, {"/tmp", "/var/tmp", tempfile.gettempdir()} - self._homes):
            self.layout.set(folder, Access.TEMPORARY)
        arguments = _arguments(self._agent, self._options)
        for path in (*self._programs, *arguments, str(self._cwd), self._home, *self._state, *self._settings):
            _show_in_temporary(self.layout, path)

    def open(self) -> None:
        for path in filter(self.layout.exists, self._state):
            self.layout.set(path, Access.WRITE)
        access = Access.READ if self._options.has_read_only_sandbox else Access.WRITE
        self.layout.set(str(self._cwd), access)
        open_repository(self.layout, self._cwd, self._home, access)
        for path in self._writable:
            self.layout.set(path, Access.WRITE)

    def hide(self) -> None:
        layout, own_paths = self.layout, (*self._homes, *self._state, *self._settings, *self._logins)
        kept = {*self._writable, str(self._cwd), *map(layout.real, own_paths)}
        secrets = (*SECRETS, *(path for each in self._others for path in (*each.state, *each.logins)))
        # The agent may have another home, and a variable may have moved a secret only lately.
        named = set(re.findall(r"\$\{(\w+)", "".join(secrets))) | {"HOME"}
        views = [self._env, os.environ, *({"HOME": each} for each in self._homes)]
        distinct = {frozenset((name, view[name]) for name in named if name in view) for view in views}
        for path in sorted({path for view in distinct for path in expand(secrets, dict(view))}):
            if path.endswith(("/", "/.ssh")) and layout.is_writable(path):
                real = layout.real(path)
                if not any(f"{each}/".startswith(f"{real}/") for each in kept):
                    layout.protect(os.path.join(path, ""))  # in a writable home, it must not be created either
            if (layout.exists(path) or layout.real(path) in layout.reserved) and layout.real(path) not in kept:
                layout.set(path, Access.HIDDEN)
                if not path.endswith("/") and path.startswith(tuple(self._homes)) and layout.is_folder(path):
                    _hide_linked(layout, path, self._homes)
        for path in (*self._own_files, *_sockets()):
            layout.hide(path)
        for path in filter(os.path.exists, self._logins if self._options.provider else ()):
            if os.path.isdir(path) or os.path.getsize(path):  # an empty file may be a placeholder, as of `.env`
                layout.hide(path)
        layout.emptied = {layout.real(path) for path in self._logins if path.endswith(".json")}
        for pattern in self._sandbox.hide:
            _hide_given(layout, pattern, self._cwd)

    def show(self) -> None:
        layout = self.layout
        for path in (*self._programs, *self._settings):
            _show_in_hidden(layout, path)
        for path in (_given("read", path, self._cwd) for path in self._sandbox.read):
            if os.path.exists(path) and layout.real(path) not in (str(self._cwd), *self._writable):
                layout.shown_links |= layout.links_on(path, Access.HIDDEN)
                layout.set(path, Access.READ)

    def protect(self) -> None:
        layout, env = self.layout, self._env
        for path in self._settings:
            protect_with_links(layout, path)
        for path in expand(self._own.scratch, env):
            layout.protect(path)
            if layout.real(path) in layout.reserved:
                layout.set(path, Access.TEMPORARY)
        for folder, name in map(os.path.split, expand(self._own.forbidden, env)):
            layout.forbid(os.path.join(glob.escape(folder), name))
        for path in _own_code():
            layout.protect(path, reserve=False)
        # Most of these are in folders that do not exist. One that does may hold a link into the project.
        matters = cache(lambda folder: layout.exists(folder) or layout.is_writable(folder))
        for path in expand((*_START_UP, *(path for each in self._others for path in each.settings)), env):
            if matters(path.rstrip("/").rpartition("/")[0]):
                layout.protect(path, reserve=path.endswith(("/", ".json", ".toml", ".yaml", ".gitconfig")))
        protect_project(layout, self._cwd, (self._own, *self._others), self._homes)
        for path in self._writable:  # the caller's word holds, even for a protected path
            if layout.rules[path] != Access.HIDDEN:
                layout.rules[path] = Access.WRITE
            layout.reserved.pop(path, None)


def _given(field: str, given: str, cwd: Path) -> str:
    path = os.path.join(cwd, os.path.expanduser(given))
    real = os.path.realpath(path)
    if Path(os.path.abspath(path)).is_relative_to(cwd) and not Path(real).is_relative_to(cwd):
        message = f"sandbox: {field} has {given}, which a link leads out of the project; if you mean that, give {real}"
        raise InvalidConfiguration(message, option="sandbox")  # an earlier agent may have made the link
    return path


def _hide_given(layout: Layout, given: str, cwd: Path) -> None:
    path = cwd / os.path.expanduser(given)
    if os.path.realpath(path) == str(cwd):
        raise InvalidConfiguration(f"sandbox: hide has {given}, which is the agent's own folder", option="sandbox")
    pattern = Path(glob.escape(str(cwd)), os.path.expanduser(given))
    for each in [str(path)] if os.path.lexists(path) else matches(layout, pattern):
        if layout.real(each) != str(cwd):
            layout.hide(each)
            layout.closed.add(layout.real(each))


def _hide_linked(layout: Layout, folder: str, homes: Collection[str]) -> None:
    """A manager of dotfiles keeps the files of a folder such as `~/.ssh` elsewhere, and links them one by one."""
    for entry in entries(layout, folder, _MAX_ENTRIES_FOR_SECRETS):
        if entry.is_symlink() and entry.is_file() and not os.access(entry, os.X_OK):
            real = Path(layout.real(entry.path))
            if any(real.is_relative_to(layout.real(home)) for home in homes):
                layout.hide(entry.path)


def _programs(agent: Agent, options: Options, env: Mapping[str, str]) -> Iterator[str]:
    """The places without which the agent, its servers or teamster's hooks would not start."""
    commands = (server.command for server in options.mcp_servers.values() if isinstance(server, McpStdio))
    yield from filter(os.path.isabs, (str(agent.path), *commands, *env.get("PATH", "").split(os.pathsep)))
    yield from (sys.executable, sys.base_prefix, *_own_code())


def _own_code() -> Iterator[str]:
    """What this process imports from, also after the agent has started."""
    yield sys.prefix
    for name in ("teamster", "teamster_adapters"):
        yield from getattr(sys.modules.get(name), "__path__", ())


def _arguments(agent: Agent, options: Options) -> Iterator[str]:
    words = [*agent.args, *options.args]
    for server in options.mcp_servers.values():
        words += [*server.args, str(server.cwd)] if isinstance(server, McpStdio) else []
    return filter(os.path.isabs, words)


def _show_in_temporary(layout: Layout, path: str) -> None:
    """Shows all of the temporary folder's entry that holds `path`, since a program needs the files around it."""
    links = layout.links_on(path, Access.TEMPORARY)
    for place in (*links, layout.real(path)):
        if layout.rules[root := layout.rule_for(place)] == Access.TEMPORARY and place != root:
            entry = os.path.join(root, place[len(root) + 1 :].partition("/")[0])
            if entry in links:
                layout.shown_links[entry] = links[entry]
            elif os.path.exists(entry):
                layout.rules[entry] = Access.READ


def _show_in_hidden(layout: Layout, path: str) -> None:
    """Shows a program with its installation, such as a version manager's under `/run`, but no whole hidden folder."""
    if not layout.exists(path) or layout.links_on(path, Access.WRITE):  # an agent could have made such a link
        return
    layout.shown_links |= layout.links_on(path, Access.HIDDEN)
    real = Path(layout.real(path))
    if layout.rules[hidden := layout.rule_for(str(real))] == Access.HIDDEN and str(real) != hidden:
        inside = [each for each in (real, *real.parents) if each.parent.is_relative_to(hidden)]
        shown = next((each for each in reversed(inside) if each.name in ("bin", "node_modules")), real)
        beside = ("lib", "lib64", "libexec", "pyvenv.cfg") if shown.name == "bin" else ()
        for each in map(str, (shown, *(shown.parent / name for name in beside))):
            if os.path.exists(each) and not os.path.islink(each):
                layout.rules.setdefault(each, Access.READ)


def _own_files(options: Options) -> Iterator[str]:
    if database := getattr(options.store, "path", None):
        yield from glob.glob(glob.escape(str(database)) + "*")  # with its journal and its locks
    # Only what exists can be hidden. An agent that made the checkpoints' folder could give its repository a hook.
    if isinstance(options.checkpoints, Path):
        options.checkpoints.mkdir(0o700, parents=True, exist_ok=True)
        yield str(options.checkpoints)
    if options.record_wire:
        if not options.record_wire.exists():
            options.record_wire.touch(0o600)
        yield str(options.record_wire)


def _sockets() -> Iterator[str]:
    """A read-only mount does not stop a connection to a socket on it."""
    with suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        for path in {line[start:-1] for line in table if (start := line.find(" /") + 1)}:
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    yield path
