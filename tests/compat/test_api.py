"""A program written against the last release keeps working. Each check is also shown to fail on a planted break."""

import abc
import copy
import importlib

import pytest

import teamster
import teamster.cli
from teamster.wire.adapter import Adapter
from tests.compat import interfaces
from tests.compat.data import RELEASED

MODULES = sorted(path.stem for path in (RELEASED / "api").glob("*.pyi"))


def api_breaks(module):
    from tests.compat import api  # imports griffe

    return api.breaks(module, (RELEASED / "api" / f"{module}.pyi").read_text("utf-8"))


def facts(name):
    return set((RELEASED / name).read_text("utf-8").splitlines())


@pytest.mark.compat
@pytest.mark.parametrize("module", MODULES)
def test_the_python_api(module):
    assert api_breaks(module) == []


def lose_lazy_exports(patch):
    patch.delattr(teamster, "__getattr__")
    patch.delitem(vars(teamster), "SqliteStore", raising=False)


async def async_scoped(self, tenant): ...


@pytest.mark.compat
@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (lose_lazy_exports, "SqliteStore: Public object was removed"),
        (lambda patch: patch.setattr(teamster, "__all__", []), "Runtime: no longer in __all__"),
        (
            lambda patch: patch.delitem(teamster.OpenOptions.__annotations__, "max_steps"),
            "Runtime.open: Parameter was removed: max_steps",
        ),
        (
            lambda patch: patch.setitem(teamster.SessionStore.list.__kwdefaults__, "limit", 10),
            "SqliteStore.list: Parameter default was changed: limit",
        ),
        (
            lambda patch: patch.setattr(teamster.MemoryEntry, "__init__", lambda self, text, key, updated_at: None),
            "MemoryEntry.__init__: Positional parameter was moved: key",
        ),
        (lambda patch: patch.delattr(teamster.Memory, "read"), "Memory.read: Public object was removed"),
        (
            lambda patch: patch.setattr(teamster.SessionStore, "scoped", async_scoped),
            "SessionStore.scoped: changed between blocking and async",
        ),
        (lambda patch: patch.setattr(teamster.TextDelta, "type", "text"), "TextDelta.type: the value 'text_delta'"),
    ],
)
def test_a_break_in_the_python_api_is_found(monkeypatch, plant, expected):
    plant(monkeypatch)
    assert [line for line in api_breaks("teamster") if line.startswith(expected)]


@pytest.mark.compat
def test_a_new_abstract_method_is_found(monkeypatch):
    monkeypatch.setattr(Adapter, "extra", abc.abstractmethod(lambda self: None), raising=False)
    assert api_breaks("teamster.wire.adapter") == ["Adapter.extra: a subclass must now define this method"]


@pytest.mark.compat
def test_a_move_between_private_modules_is_no_break(monkeypatch):
    importlib.import_module("teamster.store.sql")
    monkeypatch.setattr(teamster.StoredSession, "__module__", "teamster.store.sql")
    assert api_breaks("teamster") == []


def test_the_command_line():
    assert interfaces.breaks(facts("command_line.txt"), interfaces.command_line()) == []


def test_a_break_in_the_command_line_is_found(monkeypatch):
    def doctor(new): ...

    commands = {command.name: copy.copy(command) for command in teamster.cli.app.registered_commands}
    del commands["demo"]
    commands["doctor"].callback = doctor
    monkeypatch.setattr(teamster.cli.app, "registered_commands", list(commands.values()))
    found = interfaces.breaks(facts("command_line.txt"), interfaces.command_line())
    assert {"lost teamster demo: command", "lost teamster doctor --json: flag"} <= set(found)
    assert "teamster doctor argument1: required" in found


def test_the_sidecar():
    assert interfaces.breaks(facts("sidecar.txt"), interfaces.sidecar(interfaces.sidecar_schema())) == []


def test_a_break_in_the_sidecar_is_found():
    schema = interfaces.sidecar_schema()
    methods = schema["$defs"]["Methods"]["properties"]
    del methods["session.cancel"]
    params = schema["$defs"][methods["session.rollback"]["properties"]["params"]["$ref"].rpartition("/")[2]]
    del params["properties"]["files"]
    params["required"].append("turns")
    found = interfaces.breaks(facts("sidecar.txt"), interfaces.sidecar(schema))
    assert {"lost session.cancel: object", "lost session.rollback files: boolean"} <= set(found)
    assert "session.rollback turns: required" in found
