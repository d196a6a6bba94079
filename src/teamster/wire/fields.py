"""Read a frame's fields without trusting their types. What is missing or mistyped reads as empty."""

from typing import Any

from teamster.wire.framing import Frame


def get(value: Any, *path: str) -> Any:
    """The value at `path` in nested objects, or None."""
    for key in path:
        if type(value) is not dict:
            return None
        value = value.get(key)
    return value


def text(value: Any, *path: str) -> str:
    """The string at `path`, or an empty string."""
    found = get(value, *path)
    return found if type(found) is str else ""


def maybe_text(value: Any, *path: str) -> str | None:
    """The string at `path`, or None."""
    found = get(value, *path)
    return found if type(found) is str else None


def mapping(value: Any, *path: str) -> Frame:
    """The object at `path`, or an empty one."""
    found = get(value, *path)
    return found if type(found) is dict else {}


def mappings(value: Any, *path: str) -> list[Frame]:
    """The objects in the list at `path`. Other entries are left out."""
    found = get(value, *path)
    return [entry for entry in found if type(entry) is dict] if type(found) is list else []


def texts(value: Any, *path: str) -> list[str]:
    """The strings in the list at `path`. Other entries are left out."""
    found = get(value, *path)
    return [entry for entry in found if type(entry) is str] if type(found) is list else []


def count(value: Any, *path: str) -> int | None:
    """The integer at `path`, or None if it is negative or too large for JavaScript."""
    found = get(value, *path)
    return found if type(found) is int and 0 <= found < 1 << 53 else None


def number(value: Any, *path: str) -> float | None:
    """The number at `path` as a float, or None."""
    found = get(value, *path)
    return float(found) if type(found) in (int, float) else None


def is_too_deep(value: Any) -> bool:
    """Whether `value` is nested too deeply to go inside a frame or an event: JSON writers stop at 255 levels."""
    level = [value]
    for _ in range(200):
        holders = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        if not (level := [inner for holder in holders for inner in holder]):
            return False
    return True
