"""Reads stored data as plain JSON values. The released code and today's both run this, and the results are compared."""

import dataclasses
import json
import os
import stat
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import teamster
from teamster.testing import Script

RELEASED = Path(__file__).parents[2] / "fixtures" / "released"
TENANTS = ("", "acme/é")


def released(name):
    return json.loads((RELEASED / name).read_bytes())


def plain(value):
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
        return {"class": type(value).__name__} | {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Path):
        return (value.relative_to(RELEASED) if value.is_relative_to(RELEASED) else value).as_posix()
    if isinstance(value, teamster.Budget):
        return {"usd": value.usd, "tokens": value.tokens}
    if isinstance(value, teamster.Policy):
        return {name: plain(getattr(value, name)) for name in ("allow", "ask", "deny", "best_effort", "backstop")}
    return value


def without_additions(value, old):
    """`value` without the keys that `old` lacks, since a later release may add fields."""
    if isinstance(value, dict) and isinstance(old, dict):
        return {key: without_additions(inner, old[key]) for key, inner in value.items() if key in old}
    if isinstance(value, list) and isinstance(old, list) and len(value) == len(old):
        return [without_additions(*pair) for pair in zip(value, old, strict=True)]
    return value


def view(store, tenant):
    return store.scoped(tenant) if tenant else store


async def store_contents(store):
    contents = {}
    for tenant in TENANTS:
        own = view(store, tenant)
        sessions = [[await own.load(each.id), await own.history(each.id)] for each in await own.list()]
        contents[tenant] = plain({"sessions": sessions, "memory": await own.memory.list()})
    return contents


def presets():
    return {name: plain(teamster.load_preset(name, RELEASED / "presets.toml")) for name in ("everything", "careful")}


def script_steps():
    return plain(Script.load(RELEASED / "script.json").steps())


def files(project):
    """Each file's text and whether it is executable, and each link's target."""
    return {
        path.relative_to(project).as_posix(): (
            os.readlink(path)
            if path.is_symlink()
            else [path.read_text("utf-8"), bool(path.stat().st_mode & stat.S_IXUSR)]
        )
        for path in sorted(project.rglob("*"))
        if path.is_symlink() or path.is_file()
    }
