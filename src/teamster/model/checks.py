"""Checks on what callers pass.

Plain functions, because every `open` runs them and loading pydantic would double a short script's CPU time.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from teamster.model.agents import Agent, Capability
from teamster.model.errors import InvalidConfiguration, InvalidRequest
from teamster.model.history import HistoryMessage, Role
from teamster.model.options import (
    AgentOptions,
    GenerateOptions,
    OpenOptions,
    Options,
    Permissions,
    ProcessOptions,
    Purpose,
)
from teamster.model.requests import Allow, Answer, Deny, Reply
from teamster.model.tools import ToolCall, ToolKind
from teamster.model.usage import Price
from teamster.model.values import (
    as_count,
    as_environment,
    as_flag,
    as_folder,
    as_folder_elsewhere,
    as_list,
    as_mapping,
    as_member,
    as_members,
    as_name,
    as_path,
    as_positive,
    as_text,
    as_texts,
    as_words,
    checked,
)

_Value = TypeVar("_Value")
_KEYWORDS = {
    Purpose.SESSION: OpenOptions.__optional_keys__,
    Purpose.GENERATE: GenerateOptions.__optional_keys__,
    Purpose.PROBE: ProcessOptions.__optional_keys__,
}


def check_options(purpose: Purpose, cwd: object, given: Mapping[str, Any]) -> Options:
    elsewhere = given.get("launcher") is not None
    values: dict[str, Any] = {"cwd": check_option("cwd", cwd, elsewhere)}
    for name, value in given.items():
        if name not in _KEYWORDS[purpose]:
            if name in _CHECKS:
                raise InvalidConfiguration(f"the option {name!r} does not apply to {purpose}", option=name)
            raise InvalidConfiguration(f"unknown option {name!r}{suggestion(name, _KEYWORDS[purpose])}", option=name)
        if value is not None:
            values[name] = check_option(name, value, elsewhere)
        elif name == "stall_after":  # None turns it off; elsewhere None is the default
            values[name] = None
    if purpose != Purpose.SESSION:
        values["project_settings"] = values["inherit_mcp"] = False
    elif values.get("policy") or values.get("permissions", Permissions.ASK).forbids_changes:
        values["project_rules"] = "project_settings" not in values
        values.setdefault("project_settings", False)  # a repository's hooks would run past any rule
    if entries := values.get("mcp_servers"):
        from teamster.model.mcp_entries import resolve

        values |= checked("mcp_servers", lambda entries: resolve(entries, values), entries)
    if values.get("tools") or values.get("memory"):
        from teamster.model.host_tools import DEFAULT_RESULT_CHARS

        limits = [tool.max_result_chars for tool in values.get("tools", ())]
        values["max_result_chars"] = max([DEFAULT_RESULT_CHARS, *limits])  # teamster's own tools have the default
    options = Options(purpose=purpose, **values)
    _check_together(options)
    return options


def _check_together(options: Options) -> None:
    if options.resume and options.fork_from:
        raise InvalidConfiguration("give either resume or fork_from, not both", option="fork_from")
    if options.fork_at and not options.fork_from:
        raise InvalidConfiguration("fork_at needs fork_from, the conversation's resume token", option="fork_at")
    for name in ("session_id", "memory"):
        if getattr(options, name) and options.store is None:
            raise InvalidConfiguration(f"{name}: it needs a store, such as Runtime(store=SqliteStore())", option=name)
    for name in ("model", "effort"):
        if getattr(options, name) and name in options.config:
            raise InvalidConfiguration(f"{name} is given both by itself and in config", option=name)


def check_agent_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that go with another agent in the same session."""
    known = AgentOptions.__optional_keys__
    for name in given.keys() - known - {"cwd"}:
        if name in _CHECKS:
            raise InvalidConfiguration(f"{name} belongs to the session, and stays as it is", option=name)
        raise InvalidConfiguration(f"unknown option {name!r}{suggestion(str(name), known)}", option=name)
    return dict(given)


def check_option(name: str, value: object, elsewhere: bool = False) -> Any:
    check = _CHECKS[name]
    return checked(name, as_folder_elsewhere if elsewhere and check is as_folder else check, value)


def check_answer(answer: object) -> Answer:
    if not isinstance(answer, Answer):
        raise InvalidRequest(f"{answer!r} is not an answer; use one such as Allow() or Deny()")
    if isinstance(answer, Deny):
        check_argument("message", as_text, answer.message)
    elif isinstance(answer, Allow):
        check_argument("always", as_flag, answer.always)
    elif isinstance(answer, Reply):
        check_argument("answers", lambda answers: list(map(as_words, answers)), answer.answers)
    return answer


def check_argument(name: str, check: Callable[[Any], _Value], value: object) -> _Value:
    """For an argument of a session's call, where `checked` is for an option."""
    try:
        return check(value)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"{name}: {error}") from None


def as_history(value: object) -> tuple[HistoryMessage, ...]:
    messages = as_list(value, HistoryMessage)
    for message in messages:
        as_text(message.text)
        as_text("" if message.turn_id is None else message.turn_id)
        if not isinstance(message.tool, ToolCall | None):
            raise TypeError(f"a message's tool must be a ToolCall, not {type(message.tool).__name__}")
    return tuple(replace(message, role=Role(as_member(Role)(message.role))) for message in messages)


def suggestion(word: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _prices(value: object) -> dict[str, Price]:
    for model, price in as_mapping(value).items():
        if not isinstance(price, Price):
            raise TypeError(f"{model} must be a Price, not {type(price).__name__}")
        for name in ("input", "output", "cache_read", "cache_write"):
            dollars = getattr(price, name)
            left_out = dollars is None and name.startswith("cache")
            if not (left_out or (type(dollars) in (int, float) and 0 <= dollars < float("inf"))):
                raise ValueError(f"{model}: {name} must be a number, 0 or above")
    return dict(as_mapping(value))


def _mcp_servers(value: object) -> object:
    from teamster.model.mcp_entries import parse

    return parse(value)


def _handler(value: object) -> object:
    if value != "manual" and not callable(value):
        raise TypeError(f"expected a function or 'manual', not {value!r}")
    return value


def _share(value: object) -> float:
    if as_positive(value) >= 1:
        raise ValueError(f"expected a share of the context window, between 0 and 1, not {value!r}")
    return as_positive(value)


def _fallback(value: object) -> tuple[tuple[Agent | str, Mapping[str, Any]], ...]:
    entries = []
    for entry in as_list(value, object):
        match (entry, {}) if isinstance(entry, Agent | str) else entry:
            case [Agent() | str() as agent, Mapping() as options]:
                entries.append((agent, check_agent_options(options)))
            case _:
                raise TypeError("each entry is an agent, or a pair of an agent and a dict of its options")
    return tuple(entries)


def _hooks(value: object) -> dict[str, tuple[Callable[[Any], Any], ...]]:
    from teamster.model.hooks import Hooks

    known = Hooks.__optional_keys__
    for name, functions in as_mapping(value).items():
        if name not in known:
            raise ValueError(f"unknown hook {name!r}{suggestion(str(name), known)}")
        if not isinstance(functions, Sequence) or not all(map(callable, functions)):
            raise TypeError(f"{name} takes a list of functions, not {functions!r}")
    return {name: tuple(functions) for name, functions in as_mapping(value).items() if functions}


def _as_tools(value: object) -> tuple[object, ...]:
    try:
        return as_list(value, _public("Tool"))
    except TypeError as error:
        raise TypeError(f"{error}; @tool makes one of a function, and builtin_tools chooses the agent's own") from None


def _instance(name: str) -> Callable[[object], object]:
    def check(value: object) -> object:
        if not isinstance(value, _public(name)):
            raise TypeError(f"expected a {name}, not {type(value).__name__}")
        return value

    return check


def _public(name: str) -> Any:
    """One of the package's classes that are loaded on first use."""
    return getattr(sys.modules["teamster"], name)


_CHECKS: dict[str, Callable[[object], object]] = {
    "cwd": as_folder,
    "env": as_environment,
    "inherit_env": as_flag,
    "args": as_words,
    "config_home": as_folder,
    "launcher": _instance("Launcher"),
    "record_wire": as_path,
    "handshake_timeout": as_positive,
    "max_line_bytes": as_positive,
    "model": as_name,
    "instructions": as_text,
    "project_settings": as_flag,
    "resume": as_name,
    "permissions": as_member(Permissions),
    "effort": as_name,
    "config": as_texts,
    "system_prompt": as_text,
    "fork_from": as_name,
    "fork_at": as_name,
    "require": as_members(Capability),
    "builtin_tools": as_members(ToolKind),
    "mcp_servers": _mcp_servers,
    "inherit_mcp": as_flag,
    "prices": _prices,
    "on_request": _handler,
    "turn_timeout": as_positive,
    "stall_after": as_positive,
    "store": _instance("SessionStore"),
    "session_id": as_name,
    "checkpoints": lambda value: value if isinstance(value, bool) else as_path(value),
    "auto_compact": _share,
    "context_limit": as_count,
    "fallback": _fallback,
    "budget": _instance("Budget"),
    "max_steps": as_count,
    "tools": _as_tools,
    "skills": lambda value: value if isinstance(value, bool) else as_list(value, _public("Skill")),
    "memory": as_flag,
    "commands": lambda value: as_list(value, _public("Command")),
    "policy": _instance("Policy"),
    "hooks": _hooks,
    "hook_timeout": as_positive,
}


def check_timeout(value: object) -> None:
    if value is not None:
        checked("timeout", as_positive, value)


def check_warming(size: object, only: object, idle: object, cwd: object, given: Mapping[str, Any]) -> list[Purpose]:
    """The calls that processes with these options can serve."""
    if type(size) is not int or not 0 <= size <= 64:
        raise InvalidConfiguration(f"size: expected a whole number from 0 to 64, not {size!r}", option="size")
    checked("idle_timeout", as_positive, idle)
    for name in ("resume", "fork_from", "session_id", "memory"):
        if given.get(name):
            raise InvalidConfiguration(f"{name} differs from call to call, so it cannot be warmed", option=name)
    if only not in (None, "generate", "open"):
        raise InvalidConfiguration(f"only: expected 'generate' or 'open', not {only!r}", option="only")
    generates = only == "generate" or (only is None and given.keys() <= _KEYWORDS[Purpose.GENERATE])
    opens = only == "open" or (only is None and (cwd is not None or not generates))
    if opens and cwd is None:
        check_options(Purpose.SESSION, "/", given)  # a misspelt option is the likelier mistake
        check_option("cwd", cwd)
    return [Purpose.GENERATE] * generates + [Purpose.SESSION] * opens
