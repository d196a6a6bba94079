"""Writes the public API as stubs, which griffe compares.

The stubs come from the imported objects. So they show lazy exports, inherited members, the values of defaults and the
keywords behind `Unpack[...]`, and they do not show which private module defines a name.
"""

import enum
import functools
import importlib
import inspect
import pkgutil
import re
import typing
from pathlib import Path

import griffe

import teamster
import teamster.wire

MODULES = [
    "teamster",
    "teamster.sync",
    "teamster.testing",
    "teamster.store.base",
    "teamster.testing.store_contract",
    *(module.name for module in pkgutil.iter_modules(teamster.wire.__path__, "teamster.wire.")),
    "teamster_adapters.acp.adapter",
    "teamster_adapters.acp.decode",
    "teamster_adapters.acp.gemini",
]
SPECIAL_METHODS = {
    f"__{name}__"
    for name in ["init", "call", "await", "enter", "exit", "aenter", "aexit", "iter", "next", "aiter", "anext"]
} | {"__contains__", "__len__", "__getitem__", "__add__", "__sub__", "__bool__"}
# Only teamster builds these, from its private parts.
NOT_CONSTRUCTED = {"Session", "Events", "TurnStream", "Subscription", "Opening", "Link"}


def exported_names(module_name):
    """The module's `__all__`, or else the public names that the module itself defines."""
    module = importlib.import_module(module_name)
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    members = _parse_file(module.__file__).members.values()
    return sorted(member.name for member in members if not member.is_alias and not member.name.startswith("_"))


def stub(module_name, names):
    """A stub with those of `names` that the module has."""
    module = importlib.import_module(module_name)
    lines = []
    for name in names:
        if not hasattr(module, name):
            continue
        value = getattr(module, name)
        if inspect.isclass(value) and _is_ours(value):
            lines += _class(name, value)
        elif inspect.isfunction(value):
            lines += _function(name, value)
        else:
            lines.append(f"{name}: ...")
    return "\n".join(lines) + "\n"


def breaks(module_name, released_stub):
    """A line for each change to the module that would break a program written against `released_stub`."""
    old = _parse(released_stub)
    new = _parse(stub(module_name, old.members))
    found = [
        f"{each.obj.path.removeprefix('stub.')}: {each.kind.value}: {getattr(each.old_value, 'name', each.old_value)}"
        for each in griffe.find_breaking_changes(old, new)
    ]
    listed = getattr(importlib.import_module(module_name), "__all__", new.members)
    found += [f"{name}: no longer in __all__" for name in new.members if name not in listed]
    return found + list(_breaks_unknown_to_griffe(old, new))


def _breaks_unknown_to_griffe(old, new):
    for name, member in new.members.items():
        before, path = old.members.get(name), member.path.removeprefix("stub.")
        if "abstractmethod" in member.labels and (before is None or "abstractmethod" not in before.labels):
            yield f"{path}: a subclass must now define this method"
        if before is None or before.kind != member.kind:
            continue
        if member.is_class:
            yield from _breaks_unknown_to_griffe(before, member)
        elif member.is_function and ("async" in member.labels) != ("async" in before.labels):
            yield f"{path}: changed between blocking and async"
        elif member.is_attribute and before.value is not None and str(member.value) != str(before.value):
            yield f"{path}: the value {before.value} changed"


def _parse(code):
    module = griffe.visit("stub", Path("stub.py"), code)
    module.modules_collection.set_member("stub", module)
    return module


@functools.cache
def _parse_file(path):
    return _parse(Path(path).read_text(encoding="utf-8"))


def _is_ours(kind):
    return kind.__module__.startswith("teamster")


def _class(name, kind):
    if typing.is_typeddict(kind):
        return [f"class {name}:", f"    def __init__(self, *, {', '.join(_keywords(kind))}): ..."]
    bases = [base.__name__ for base in kind.__mro__[1:-1] if _is_public(base)]
    lines = []
    for member in sorted(_member_names(kind) - ({"__init__"} if name in NOT_CONSTRUCTED else set())):
        value = getattr(kind, member, None)
        if isinstance(value, enum.Enum) and isinstance(value, kind):
            lines.append(f"{member} = {value.value!r}")
        elif member == "type" and isinstance(value, str):  # the tag in JSON
            lines.append(f"{member} = {value!r}")
        elif inspect.isfunction(value) or inspect.ismethod(value):
            lines += _function(member, value)
        else:
            lines.append(f"{member}: ...")
    if issubclass(kind, tuple):
        lines += _function("__new__", kind.__new__)
    return [f"class {name}({', '.join(f'base.{base}' for base in bases)}):", *_indent(lines or ["..."])]


def _is_public(kind):
    return kind.__module__ == "builtins" or (
        _is_ours(kind) and any(kind.__name__ in _names_in(name) for name in MODULES)
    )


def _names_in(module_name):
    module = importlib.import_module(module_name)
    return getattr(module, "__all__", vars(module))


def _member_names(kind):
    names = set()
    for base in filter(_is_ours, kind.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        # Only the source shows what `__init__` sets on the instance.
        source = _parse_file(inspect.getfile(base)).members.get(base.__name__)
        if source is not None and not source.is_alias:
            names |= {name for name, member in source.members.items() if "instance-attribute" in member.labels}
    return {name for name in names if not name.startswith("_") or name in SPECIAL_METHODS}


def _function(name, function):
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        unpacked = re.search(r"Unpack\[(?:\w+\.)*(\w+)\]", str(parameter.annotation))
        if parameter.kind is parameter.VAR_KEYWORD and unpacked:
            options = inspect.unwrap(function).__globals__.get(unpacked[1]) or getattr(teamster, unpacked[1])
            parameters += [
                inspect.Parameter(key, parameter.KEYWORD_ONLY, default=_default_of_key(options, key))
                for key in options.__annotations__
            ]
        else:
            default = parameter.empty if parameter.default is parameter.empty else _Source(parameter.default)
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    prefix = "async " if inspect.iscoroutinefunction(function) else ""
    decorators = ["@abc.abstractmethod"] if getattr(function, "__isabstractmethod__", False) else []
    return [*decorators, f"{prefix}def {name}{inspect.Signature(parameters)}: ..."]


def _default_of_key(options, key):
    return inspect.Parameter.empty if key in options.__required_keys__ else _Source(...)


def _keywords(options):
    return [key if key in options.__required_keys__ else f"{key}=..." for key in options.__annotations__]


def _indent(lines):
    return [f"    {line}" for line in lines]


class _Source:
    """A default, as a stub shows it: its value if that is a plain one, or else an ellipsis."""

    def __init__(self, value):
        self.value = value.value if isinstance(value, enum.Enum) else value

    def __repr__(self):
        return repr(self.value) if isinstance(self.value, str | int | float | None) else "..."
