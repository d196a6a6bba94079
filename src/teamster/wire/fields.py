"""Read a frame's fields without trusting their types. What is missing or mistyped reads as empty."""

from __future__ import annotations

from typing import Any

from teamster.wire.framing import Frame


def get(value: Any, *path: str) -> Any:
    for key in path:
        if type(value) is not dict:
            return None
        value = value.get(key)
    return value


def text(value: Any, *path: str) -> str:
    found = get(value, *path)
    return found if type(found) is str else ""


def maybe_text(value: Any, *path: str) -> str | None:
    found = get(value, *path)
    return found if type(found) is str else None


def mapping(value: Any, *path: str) -> Frame:
    found = get(value, *path)
    return found if type(found) is dict else {}


def mappings(value: Any, *path: str) -> list[Frame]:
    found = get(value, *path)
    return [entry for entry in found if type(entry) is dict] if type(found) is list else []


def texts(value: Any, *path: str) -> list[str]:
    found = get(value, *path)
    return [entry for entry in found if type(entry) is str] if type(found) is list else []


def count(value: Any, *path: str) -> int | None:
    found = get(value, *path)
    return found if type(found) is int and 0 <= found < 1 << 53 else None


def number(value: Any, *path: str) -> float | None:
    found = get(value, *path)
    return float(found) if type(found) in (int, float) else None


def is_too_deep(value: Any) -> bool:
    """Whether it is nested too deeply to go inside a frame or an event: JSON writers stop at 255 levels."""
    level = [value]
    for _ in range(200):
        holders = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        if not (level := [inner for holder in holders for inner in holder]):
            return False
    return True
