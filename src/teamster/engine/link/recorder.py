"""`record_wire`: both directions of the wire, in a file that only this user can read."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from teamster.model.errors import InvalidConfiguration
from teamster.wire.framing import encode, parse

_HIDDEN = "[redacted]"
_SECRET_KEYS = ("headers", "http_headers", "env", "experimental_bearer_token")
_MAX_DEPTH = 200  # orjson reads deeper values than it writes


class Recorder:
    """Appends one JSON object for each line: `{"sent": frame}`, `{"received": frame}` or `{"received_text": str}`."""

    def __init__(self, path: Path, redact_text: Callable[[str], str] = str) -> None:
        self._redact_text = redact_text
        try:
            self._file = open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
            if path.is_file():
                path.chmod(0o600)  # it may have been there already
        except OSError as error:
            raise InvalidConfiguration(f"record_wire: {error}", option="record_wire") from error

    def write(self, direction: str, line: bytes | bytearray) -> None:
        frame = parse(line)
        entry = {f"{direction}_text": line.decode(errors="replace")} if frame is None else {direction: frame}
        self._file.write(encode(_redact(entry, self._redact_text)))
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def _redact(value: Any, redact_text: Callable[[str], str], depth: int = -1) -> Any:
    """Hide the values of a server's headers and environment, as a dict or as a list of names and values."""
    if depth > _MAX_DEPTH:
        return "[too deep]"
    if isinstance(value, list):
        return [_redact(entry, redact_text, depth + 1) for entry in value]
    if not isinstance(value, dict):
        return redact_text(value) if isinstance(value, str) else value
    hidden = {key: _hide(entry) if key in _SECRET_KEYS else entry for key, entry in value.items()}
    return {key: _redact(entry, redact_text, depth + 1) for key, entry in hidden.items()}


def _hide(value: Any) -> Any:
    if isinstance(value, list):
        return [entry | {"value": _HIDDEN} if isinstance(entry, dict) else _HIDDEN for entry in value]
    if isinstance(value, str):
        return _HIDDEN
    return dict.fromkeys(value, _HIDDEN) if isinstance(value, dict) else value
