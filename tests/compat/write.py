"""Writes the fixtures. `regenerate` runs this module with the released code on the import path."""

import asyncio
import dataclasses
import enum
import json
import os
import re
import shutil
import socket
import sys
import tarfile
import tempfile
import types
import typing
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import teamster as t
from teamster.testing import Ask, CallMcp, RunCommand, Subagent, Think, UpdatePlan, Use, WriteFile
from tests.compat import api, data, interfaces
from tests.compat.data import RELEASED

SCALARS = {
    str: "é\n",
    int: 7,
    float: 1.5,
    bool: True,
    datetime: datetime(2026, 1, 2, 3, 4, 5, 6, UTC),
    Path: Path("p"),
    timedelta: timedelta(hours=5),
}


def save(name, lines):
    (RELEASED / name).parent.mkdir(exist_ok=True)
    (RELEASED / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def samples(hint):
    """Values of a type which, between them, set every field and use every member of each enum and union."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is typing.Any:
        return [{"key": [1, None]}]
    if hint in SCALARS:
        return [SCALARS[hint]]
    if origin in (typing.Union, types.UnionType):
        return [each for member in arguments if member is not types.NoneType for each in samples(member)]
    if origin is typing.Literal:
        return list(arguments)
    if origin and issubclass(origin, Mapping):
        return [dict(zip(samples(arguments[0]), samples(arguments[1]), strict=False))]
    if origin is frozenset:  # one member, since a set has no order in JSON
        return [frozenset(samples(arguments[0])[:1])]
    if origin:
        return [tuple(samples(arguments[0]))]
    if issubclass(hint, enum.Enum):
        return list(hint)
    if hint is t.Reply:  # its constructor does not take its fields
        return [t.Reply("Yes", ["A", "B"])]
    hints = typing.get_type_hints(hint)
    fields = {field.name: samples(hints[field.name]) for field in dataclasses.fields(hint) if field.init}
    count = max(map(len, fields.values()), default=1)
    return [hint(**{name: each[n % len(each)] for name, each in fields.items()}) for n in range(count)]


def write_interfaces(release):
    shutil.rmtree(RELEASED / "api", ignore_errors=True)
    for module in api.MODULES:
        save(f"api/{module}.pyi", api.stub(module, api.exported_names(module)).splitlines())
    save("command_line.txt", sorted(interfaces.command_line()))
    save("sidecar.txt", sorted(interfaces.sidecar(interfaces.sidecar_schema())))
    shutil.copy(release / "docs/examples/add_agent.py", RELEASED)
    blocks = re.findall(r"```python\n(.*?)```", (release / "docs/stores.md").read_text("utf-8"), re.DOTALL)
    save("dict_store.py", next(block for block in blocks if "(SessionStore)" in block).splitlines())


def write_events():
    kinds = [kind for name in t.__all__ if t.Event in getattr(kind := getattr(t, name), "__bases__", ())]
    save("events.jsonl", [event.to_json() for kind in kinds for event in samples(kind)])


async def write_sessions(store, project):
    """Returns the resume tokens: one of the agent's own, and one that stands for a replay."""
    busy_turn = [
        Think("Let me look."),
        UpdatePlan({"Read": "completed", "Fix": "in_progress"}),
        RunCommand("ls", "parser.py"),
        Subagent("Check it", [CallMcp("docs", "search", {"for": "é"}, "found")]),
        Ask("Go on?"),
        WriteFile("parser.py", "fixed\n"),
        Use(100, 20, 0.5),
        "The parser is fixed.",
    ]

    def answer(request):
        return t.Reply("Yes") if isinstance(request, t.QuestionRequest) else t.Allow()

    async with t.Runtime.with_mock({"parser": busy_turn, "": "Noted."}, store=store) as runtime:
        async with runtime.open("claude", cwd=project, session_id="worked", on_request=answer) as session:
            await session.run("Fix the parser")
            await session.run("Forget this")
            await session.rollback()
            await session.compact()
            await session.run("The code word is heron")
            native = session.info.resume_token
        async with runtime.open("claude", cwd=project, session_id="handed over") as session:
            await session.run("The code word is otter")
            await session.handoff("codex")
            replayed = session.info.resume_token
    await store.rename("worked", 'A "title" with \\, \0 and é')
    await store.fork("worked", "forked")
    await store.memory.write("style", 'Be "brief".\n')
    tenant = data.view(store, data.TENANTS[1])
    cut_short = [t.TurnStarted(sequence=1, turn_id="t"), t.TextDelta("Hal", "m", sequence=2, turn_id="t")]
    await tenant.append(t.StoredSession("killed"), cut_short)
    await tenant.memory.write("é", "The tenant's own.")
    return {"native": native, "replayed": replayed}


async def copy_store(source, target):
    for tenant in data.TENANTS:
        old, new = data.view(source, tenant), data.view(target, tenant)
        for session in await old.list():
            await new.append(session, [event async for event in old.events(session.id)])
        for entry in await old.memory.list():
            await new._set_entry(entry.key, entry)  # `memory.write` would set a new time


async def write_checkpoints(folder):
    """Two turns that change files. Returns the files before each turn, and the diff of both."""
    project = folder / "project"
    (project / "sub").mkdir(parents=True)
    for name in ("edited", "deleted", "sub/moved é", "script"):
        (project / name).write_text(f"{name}\n", encoding="utf-8")
    (project / "script").chmod(0o755)
    (project / "link").symlink_to("edited")
    commands = [
        "echo first >> edited; rm deleted link; chmod -x script",
        "echo second >> edited; mv sub/* moved; mkdir new; echo new > new/file",
    ]

    @t.tool
    def work() -> int:
        """Changes the project's files."""
        return os.system(f"cd {project} && {commands.pop(0)}")

    before = []
    options = {"session_id": "s", "checkpoints": folder / "checkpoints", "tools": [work], "permissions": "allow_all"}
    async with (
        t.SqliteStore(folder / "store.sqlite3") as store,
        t.Runtime.with_mock({"": [CallMcp("host", "work")]}, store=store) as runtime,
        runtime.open("claude", cwd=project, **options) as session,
    ):
        while commands:
            before.append(data.files(project))
            await session.run("Work")
        diff = await session.diff()
    with tarfile.open(RELEASED / "checkpoints.tar.gz", "w:gz") as archive:
        for name in ("project", "checkpoints", "store.sqlite3"):
            archive.add(folder / name, name, filter=without_owner)
    return {"before": before, "diff": diff}


def without_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


async def main(release, conninfo):
    assert Path(t.__file__).is_relative_to(release)
    socket.gethostname = lambda: "released"
    write_interfaces(Path(release))
    write_events()
    with tempfile.TemporaryDirectory(prefix="teamster-released-") as scratch:
        folder = Path(scratch)
        async with t.SqliteStore(folder / "sessions.sqlite3") as sqlite, t.PostgresStore(conninfo) as postgres:
            tokens = await write_sessions(sqlite, folder)
            await copy_store(sqlite, postgres)
            contents = await data.store_contents(sqlite)
            assert await data.store_contents(postgres) == contents
        shutil.copy(folder / "sessions.sqlite3", RELEASED)
        read = {"store": contents, "tokens": tokens, "checkpoints": await write_checkpoints(folder)}
    read |= {"presets": data.presets(), "script": data.script_steps()}
    for name, value in read.items():
        save(f"expected/{name}.json", [json.dumps(value, indent=None if name == "store" else 1)])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
