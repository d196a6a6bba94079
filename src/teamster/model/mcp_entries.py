"""Turns the `mcp_servers` option into servers that any adapter can start.

A dict may be in the shape of any client's settings file, since servers' READMEs give all of those. `parse` checks the
shape, and `resolve` fills in what depends on the session: variables and folders.
"""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from teamster.model.mcp import McpHttp, McpServer, McpSse, McpStdio
from teamster.model.values import (
    as_flag,
    as_list,
    as_mapping,
    as_name,
    as_positive,
    as_text,
    as_texts,
    as_words,
    suggestion,
)

_SYNONYMS = {
    **dict.fromkeys(("transport", "transportType"), "type"),
    **dict.fromkeys(("httpUrl", "serverUrl"), "url"),
    **dict.fromkeys(("alwaysAllow", "trust"), "autoApprove"),
    "environment": "env",
    "http_headers": "headers",
}
_TYPES: dict[str, type[McpServer]] = {
    **dict.fromkeys(("stdio", "local"), McpStdio),
    **dict.fromkeys(("http", "streamablehttp", "remote"), McpHttp),
    "sse": McpSse,
}
_STDIO_KEYS = ("command", "args", "env", "cwd")
_URL_KEYS = ("url", "headers")
_LABELS = ("name", "description", "$comment")
_FILTERS = ("tools", "disabledTools", "includeTools", "excludeTools")
_KEYS = {
    *("type", "timeout", "disabled", "enabled", "autoApprove"),
    *(*_STDIO_KEYS, *_URL_KEYS, *_LABELS, *_FILTERS, *_SYNONYMS),
}
# Some clients count `timeout` in seconds, up to an hour, and the others in milliseconds.
_LONG_TIMEOUTS_IN_SECONDS = (1200, 1800, 2400, 3600)
_LONGEST_SECONDS = 2_000_000  # a timer in JavaScript overflows a little above this
_VARIABLE = re.compile(r"\$(\$?)\{(?:env:)?(input:[^}]*|[A-Za-z_]\w*)(?::-([^}]*))?\}")
_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|node|bun|python[\d.]*")
_SCRIPT_FLAG = re.compile(r"-[a-z]*c|-e|--eval")
_SHORTEST_SECRET = 4


@dataclass(frozen=True, slots=True)
class Entry:
    server: McpServer
    expands: bool = False
    """True if the server was given as a dict, so that `${NAME}` in it is a variable."""
    auto_approve: bool = False


def parse(value: object) -> dict[str, Entry]:
    """Check the shape of each server, and leave out the disabled ones."""
    entries = {}
    for name, given in as_mapping(value).items():
        with _errors_prefixed(repr(name)):
            if entry := Entry(_checked(given)) if isinstance(given, McpServer) else _from_dict(as_mapping(given)):
                # Agents build tool names from it, and join the parts with "__".
                if not re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", as_text(name)):
                    raise ValueError("a name may hold letters, digits, '-' and single '_'")
                entries[name] = entry
    return entries


def resolve(entries: Mapping[str, Entry], options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Options` that come from `entries`. `options` holds the other checked keywords."""
    cwd, remote = options["cwd"], "launcher" in options
    places = {"workspaceFolder": str(cwd)} | ({} if remote else {"userHome": os.path.expanduser("~")})
    variables = {**places, **os.environ, **options.get("env", {})}
    servers, seen = {}, dict[str, str | None]()
    for name, entry in entries.items():
        with _errors_prefixed(repr(name)):
            server = _checked(_expanded(entry.server, variables, seen)) if entry.expands else entry.server
            servers[name] = _with_cwd_applied(server, cwd, remote) if isinstance(server, McpStdio) else server
    secrets = {name: value for name, value in seen.items() if value and len(value) >= _SHORTEST_SECRET}
    return {
        "mcp_servers": servers,
        "mcp_secrets": {name: value for name, value in secrets.items() if not (name in places or os.path.isdir(value))},
        "mcp_unset": tuple(f"${{{name}}} in mcp_servers is not set" for name, value in seen.items() if value is None),
        "mcp_auto_approve": tuple(name for name, entry in entries.items() if entry.auto_approve),
    }


@contextlib.contextmanager
def _errors_prefixed(part: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{part}: {error}") from None


def _from_dict(given: Mapping[Any, Any]) -> Entry | None:
    fields: dict[str, Any] = {}
    for key, value in given.items():
        if value not in (None, "", [], (), {}):
            name = _SYNONYMS.get(key, key)
            if fields.setdefault(name, value) != value and name != "autoApprove":
                raise ValueError(f"{key!r} contradicts another key that gives the {name}")
            fields[name] = fields[name] or value

    def read(key: str, check: Callable[[Any], Any], default: object = None) -> Any:
        with _errors_prefixed(key):
            return check(fields[key]) if key in fields else default

    if read("disabled", as_flag) or not read("enabled", as_flag, True):
        return None
    for key in given:
        if key not in _KEYS:
            raise ValueError(f"unknown key {key!r}{suggestion(str(key), _KEYS)}")
        if key in _FILTERS and key in fields and (key, fields[key]) != ("tools", ["*"]):
            raise ValueError(f"{key!r} is not supported; to take tools away, use Policy(deny=['mcp(SERVER/TOOL)'])")
    kind = read("type", _as_type, McpHttp if "url" in fields else McpStdio)
    own, foreign = (_STDIO_KEYS, _URL_KEYS) if kind is McpStdio else (_URL_KEYS, _STDIO_KEYS)
    if own[0] not in fields:
        raise ValueError(f"the key {own[0]!r} is missing")
    for key in fields.keys() & foreign:
        raise ValueError(f"{key!r} does not apply to a server of the type {kind.transport}")
    timeout = read("timeout", _as_seconds)
    server: McpServer
    if issubclass(kind, McpStdio):
        command, *args = read("command", lambda value: as_words(value if isinstance(value, list) else [value]))
        args += read("args", lambda value: as_words(list(map(_json_text, as_list(value, object)))), ())
        server = McpStdio(command, args, read("env", _as_table, {}), fields.get("cwd"), timeout)
    else:
        server = kind(read("url", as_name), read("headers", _as_table, {}), timeout)
    approves = read("autoApprove", lambda value: value if isinstance(value, bool) else as_words(value))
    return Entry(_checked(server, template=True), expands=True, auto_approve=bool(approves))


def _as_type(value: object) -> type[McpServer]:
    if kind := _TYPES.get(re.sub(r"[-_]", "", as_text(value).lower())):
        return kind
    raise ValueError(f"{value!r} is not one of stdio, http, streamable-http, sse")


def _as_seconds(value: object) -> float:
    number = as_positive(value)
    return number if number < 1000 or number in _LONG_TIMEOUTS_IN_SECONDS else number / 1000


def _as_table(value: object) -> dict[str, str]:
    return as_texts({name: _json_text(each) for name, each in as_mapping(value).items() if each is not None})


def _json_text(value: object) -> object:
    """A number or a boolean as its JSON text. Any other value is returned unchanged."""
    return str(value).lower() if isinstance(value, int | float) else value


def _checked(server: McpServer, template: bool = False) -> McpServer:
    """Check a server's fields. In a `template`, variables have yet to be expanded."""
    if server.timeout is not None:
        with _errors_prefixed("timeout"):
            server = replace(server, timeout=min(as_positive(server.timeout), _LONGEST_SECONDS))
    if isinstance(server, McpStdio):
        with _errors_prefixed("cwd"):
            cwd = None if server.cwd is None else as_name(server.cwd)
        return McpStdio(as_name(server.command), as_words(server.args), as_texts(server.env), cwd, server.timeout)
    if not as_name(server.url).startswith(("http://", "https://")) and not (template and "${" in server.url):
        raise ValueError("the url must begin with http:// or https://")
    return replace(server, headers=as_texts(server.headers))


def _expanded(server: McpServer, variables: Mapping[str, str | None], seen: dict[str, str | None]) -> McpServer:
    """Expand the server's variables, and record each in `seen`. A variable that is not set stays as written."""

    def expand(text: str, own: Collection[str] = ()) -> str:
        def value_of(found: re.Match[str]) -> str:
            escaped, name, default = found.groups()
            value = variables.get(name)
            if escaped:
                return found[0][1:]
            if name in own:
                return found[0]
            if default is not None and not value:
                return default
            seen[name] = value
            return found[0] if value is None else value

        return _VARIABLE.sub(value_of, text)

    if not isinstance(server, McpStdio):
        headers = {name: expand(value) for name, value in server.headers.items()}
        return replace(server, url=expand(server.url), headers=headers)
    env = {name: expand(value) for name, value in server.env.items()}
    # A server such as mcp-remote expands its own `env` in its arguments, to keep a token out of argv.
    own = [name for name, value in env.items() if value != variables.get(name)]
    words = [server.command, *server.args]
    command, *args = (word if _is_script(words[:at]) else expand(word, own) for at, word in enumerate(words))
    return replace(server, command=command, args=args, env=env, cwd=server.cwd and expand(str(server.cwd)))


def _is_script(before: Sequence[str]) -> bool:
    """Whether the argument that follows `before` is source code, where `${` has that language's meaning."""
    names = (os.path.basename(word) for word in before[:-1])
    return any(map(_INTERPRETER.fullmatch, names)) and bool(_SCRIPT_FLAG.fullmatch(before[-1]))


def _with_cwd_applied(server: McpStdio, cwd: Path, remote: bool) -> McpStdio:
    """Wrap the command in a shell that changes to `server.cwd` first, since few agents take a folder for a server."""
    if server.cwd is None:
        return server
    if sys.platform == "win32":
        raise ValueError("cwd: it is not supported on Windows")
    if remote and str(server.cwd).startswith("~"):
        raise ValueError("cwd: with a launcher, give the full path on that machine")
    folder = cwd / os.path.expanduser(server.cwd)
    if not remote and not folder.is_dir():
        raise ValueError(f"cwd: there is no folder {folder}")
    args = ("-c", 'cd "$0" && exec "$@"', str(folder), server.command, *server.args)
    return replace(server, command="/bin/sh", args=args, cwd=None)
