"""Checks on what callers pass.

Plain functions, because every `open` runs them and loading pydantic would double a short script's CPU time.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from teamster.model.errors import InvalidConfiguration, InvalidRequest
from teamster.model.options import GenerateOptions, OpenOptions, Options, Permissions, ProcessOptions, Purpose
from teamster.model.requests import Allow, Answer, Deny

_KEYWORDS = {
    Purpose.SESSION: OpenOptions.__optional_keys__,
    Purpose.GENERATE: GenerateOptions.__optional_keys__,
    Purpose.PROBE: ProcessOptions.__optional_keys__,
}


def check_options(purpose: Purpose, cwd: object, given: Mapping[str, Any]) -> Options:
    values: dict[str, Any] = {"cwd": check_option("cwd", cwd)}
    for name, value in given.items():
        if name not in _KEYWORDS[purpose]:
            if name in _CHECKS:
                raise InvalidConfiguration(f"the option {name!r} does not apply to {purpose}", option=name)
            raise InvalidConfiguration(f"unknown option {name!r}{suggestion(name, _KEYWORDS[purpose])}", option=name)
        if value is not None:
            values[name] = check_option(name, value)
        elif name == "stall_after":  # None turns it off; elsewhere None is the default
            values[name] = None
    if purpose != Purpose.SESSION:
        values["project_settings"] = False
    return Options(purpose=purpose, **values)


def check_option(name: str, value: object) -> Any:
    try:
        return _CHECKS[name](value)
    except (TypeError, ValueError, OSError) as error:
        raise InvalidConfiguration(f"{name}: {error}", option=name) from None


def check_answer(answer: object) -> Answer:
    if not isinstance(answer, Answer):
        raise InvalidRequest(f"{answer!r} is not an answer; use one such as Allow() or Deny()")
    try:
        if isinstance(answer, Deny):
            text(answer.message)
        elif isinstance(answer, Allow):
            _flag(answer.always)
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"{'message' if isinstance(answer, Deny) else 'always'}: {error}") from None
    return answer


def check_path(value: object) -> Path:
    try:
        return _path(value)
    except (TypeError, ValueError) as error:
        raise InvalidConfiguration(f"path: {error}", option="path") from None


def suggestion(word: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    value.encode()  # a lone surrogate cannot be sent as JSON
    return value


def _word(value: object) -> str:
    """A string that may travel in argv or the environment."""
    word = text(os.fspath(value) if isinstance(value, os.PathLike) else value)
    if "\0" in word:
        raise ValueError("it contains a NUL character")
    return word


def _name(value: object) -> str:
    name = _word(value)
    if not name.strip():
        raise ValueError("it is empty")
    if len(name) > 4096:
        raise ValueError("it is longer than 4096 characters")
    return name


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"expected True or False, not {value!r}")
    return value


def _positive(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise ValueError(f"expected a number above 0, not {value!r}")
    return value


def _path(value: object) -> Path:
    try:
        return Path(_name(value)).expanduser().absolute()
    except RuntimeError:
        raise ValueError(f"{value} starts with an unknown home folder") from None


def _folder(value: object) -> Path:
    if value is None:
        raise ValueError("it is required: give the folder that the agent works in")
    path = _path(value)
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder" if path.exists() else f"the folder {path} does not exist")
    return path.resolve()


def _words(value: object) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise TypeError(f"expected a list of strings, not {type(value).__name__}")
    return tuple(map(_word, value))


def _mapping(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a dict, not {type(value).__name__}")
    return value


def _environment(value: object) -> dict[str, str | None]:
    variables = _mapping(value)
    for name, content in variables.items():
        if "=" in _name(name):
            raise ValueError(f"{name!r} cannot name a variable")
        if not isinstance(content, str | os.PathLike | None):
            raise TypeError(f"{name} must be a string or None, not {type(content).__name__}")
    return {name: None if content is None else _word(content) for name, content in variables.items()}


def _permissions(value: object) -> Permissions:
    if value not in list(Permissions):
        raise ValueError(f"{value!r} is not one of {', '.join(Permissions)}")
    return Permissions(str(value))


def _handler(value: object) -> object:
    if value != "manual" and not callable(value):
        raise TypeError(f"expected a function or 'manual', not {value!r}")
    return value


_CHECKS: dict[str, Callable[[object], object]] = {
    "cwd": _folder,
    "env": _environment,
    "inherit_env": _flag,
    "args": _words,
    "config_home": _folder,
    "record_wire": _path,
    "handshake_timeout": _positive,
    "max_line_bytes": _positive,
    "model": _name,
    "instructions": text,
    "project_settings": _flag,
    "resume": _name,
    "permissions": _permissions,
    "on_request": _handler,
    "turn_timeout": _positive,
    "stall_after": _positive,
}


def check_timeout(value: object) -> None:
    try:
        if value is not None:
            _positive(value)
    except ValueError as error:
        raise InvalidConfiguration(f"timeout: {error}", option="timeout") from None
