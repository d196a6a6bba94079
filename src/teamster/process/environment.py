"""The environment that an agent gets."""

import os
from collections.abc import Collection, Mapping

from teamster.model.options import Options
from teamster.process.family import MARK_PREFIX
from teamster.wire.adapter import EnvChanges

# What a program needs to run at all. It is all that the host passes on under `inherit_env=False`.
_BASICS = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TERM", "TZ", "TMPDIR"}
    | {"SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"}
    | {"SYSTEMDRIVE", "WINDIR", "PROGRAMFILES", "PROGRAMDATA", "USERNAME", "HOMEDRIVE", "HOMEPATH"}
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def agent_environment(options: Options, search_path: str, markers: Collection[str]) -> dict[str, str]:
    kept = inherited(os.environ, options, markers)
    return changed(kept | {"PATH": search_path, "PWD": str(options.cwd)}, options.env)


def launcher_environment(search_path: str) -> dict[str, str]:
    """The host's environment, in which a launcher finds its keys and daemon. The options apply at the remote end."""
    return {**os.environ, "PATH": search_path}


def inherited(found: Mapping[str, str], options: Options, markers: Collection[str]) -> dict[str, str]:
    """The variables of `found` that an agent inherits.

    `markers` are left out. An agent sets those for its own commands, and the host may be such a command.
    """
    return {
        name: value
        for name, value in found.items()
        # An outer teamster's mark stays, so that it can still find what descends from its agent.
        if name not in markers and (options.inherit_env or name in _BASICS or name.startswith(MARK_PREFIX))
    }


def bypass_proxy_for_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """Exempts 127.0.0.1 from any proxy, which must not see the calls to teamster's own servers or their tokens."""
    if not any(value for name, value in environment.items() if name.lower() in _PROXIES):
        return dict(environment)
    # Programs differ in which spelling they read first, so both are set.
    lower, upper = environment.get("no_proxy"), environment.get("NO_PROXY")
    hosts = {"no_proxy": _with_loopback(lower or upper), "NO_PROXY": _with_loopback(upper or lower)}
    return changed(environment, hosts)


def _with_loopback(hosts: str | None) -> str:
    return "*" if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))  # a star counts only by itself


def changed(environment: Mapping[str, str], changes: EnvChanges) -> dict[str, str]:
    if os.name == "nt":  # where `Path` and `PATH` are one variable, which `os.environ` gives in capitals
        changes = {name.upper(): value for name, value in changes.items()}
    return {name: value for name, value in {**environment, **changes}.items() if value is not None}
