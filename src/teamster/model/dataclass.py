"""`dataclasses.dataclass` with slots, for the classes that every program loads.

The standard decorator compiles up to six methods for each class, which would be a third of a short program's time.
This one makes the same class, but compiles only `__init__`, and only when that is first used.
"""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, fields
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass"]

if TYPE_CHECKING:
    from dataclasses import dataclass
else:

    def dataclass(*, slots, init=True, eq=True, frozen=False, kw_only=False):
        if not slots:
            raise TypeError("for a class without slots, use dataclasses.dataclass")
        return lambda declared: _build(declared, init=init, eq=eq, frozen=frozen, kw_only=kw_only)


def _build(declared: type, **options: bool) -> type:
    body = {name: value for name, value in vars(declared).items() if name not in ("__dict__", "__weakref__")}
    annotations = declared.__annotations__
    # The standard decorator reads the fields, from a class with no base: a frozen one would make it compile methods.
    # With no docstring, it would work out a signature.
    header = {"__module__": declared.__module__, "__annotations__": annotations, "__doc__": "-", "__slots__": ()}
    outline: Any = type("outline", (), header | {name: body[name] for name in annotations if name in body})
    dataclasses.dataclass(outline, init=False, repr=False, eq=False, match_args=False, kw_only=options["kw_only"])
    own = [each.name for each in fields(outline)]
    inherited = getattr(declared, "__dataclass_fields__", {})
    outline.__dataclass_fields__ = inherited | outline.__dataclass_fields__
    for name, value in {"repr": True, "match_args": True, "slots": True, **options}.items():
        if hasattr(outline.__dataclass_params__, name):  # later versions of Python record more of them
            setattr(outline.__dataclass_params__, name, value)

    every = fields(outline)
    made = {name: value for name, value in vars(outline).items() if name not in header and name not in annotations}
    made["__qualname__"] = declared.__qualname__
    made["__slots__"] = tuple(name for name in own if name not in inherited)
    made["__match_args__"] = tuple(each.name for each in every if each.init and not each.kw_only)
    made["__repr__"] = _repr_of(every)
    if options["init"]:
        made["__init__"] = _LazyInit()
    if options["eq"]:
        made["__eq__"], made["__hash__"] = _eq_of(every), _hash_of(every) if options["frozen"] else None
    if options["frozen"]:
        made |= {"__getstate__": _get_state, "__setstate__": _set_state}
    kind = type(declared.__name__, declared.__bases__, made | {name: body[name] for name in body if name not in own})
    if options["frozen"]:
        _freeze(kind)
    return kind


class _LazyInit:
    """Stands in for `__init__` until that is looked up."""

    def __set_name__(self, owner: Any, name: str) -> None:
        self._owner = owner

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        self._owner.__init__ = init = _init_of(self._owner)
        return init.__get__(instance, owner)


class _Factory:
    def __repr__(self) -> str:
        return "<factory>"


_FACTORY = _Factory()


def _init_of(kind: Any) -> Any:
    scope: dict[str, Any] = {"_FACTORY": _FACTORY, "_set": object.__setattr__}
    taken = sorted(fields(kind), key=lambda each: bool(each.kw_only))
    parameters, lines = ["self"], []
    for each in taken:
        name = value = each.name
        if each.kw_only and "*" not in parameters:
            parameters.append("*")
        if each.default_factory is not MISSING:
            scope[f"_new_{name}"], value = each.default_factory, f"_new_{name}() if {name} is _FACTORY else {name}"
        scope[f"_default_{name}"] = default = each.default if each.default_factory is MISSING else _FACTORY
        parameters.append(name if default is MISSING else f"{name}=_default_{name}")
        lines.append(f"_set(self, {name!r}, {value})" if kind.__dataclass_params__.frozen else f"self.{name} = {value}")
    lines.append("self.__post_init__()" if hasattr(kind, "__post_init__") else "pass")
    source = f"def __init__({', '.join(parameters)}): {'; '.join(lines)}"
    source = f"def make({', '.join(scope)}):\n {source}\n return __init__"
    made: dict[str, Any] = {}
    exec(source, vars(sys.modules[kind.__module__]), made)  # where `get_type_hints` looks up the annotations' names
    init = made["make"](**scope)
    init.__qualname__ = f"{kind.__qualname__}.__init__"
    init.__annotations__ = {each.name: each.type for each in taken} | {"return": None}
    return init


def _repr_of(every: Sequence[Field[Any]]) -> Callable[[object], str]:
    @recursive_repr()
    def __repr__(self: object) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in every if each.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"

    return __repr__


def _eq_of(every: Sequence[Field[Any]]) -> Callable[[object, object], object]:
    names = [each.name for each in every if each.compare]

    def __eq__(self: object, other: object) -> object:
        if other.__class__ is not self.__class__:
            return NotImplemented
        return [getattr(self, name) for name in names] == [getattr(other, name) for name in names]

    return __eq__


def _hash_of(every: Sequence[Field[Any]]) -> Callable[[object], int]:
    def __hash__(self: object) -> int:
        hashed = (each.name for each in every if (each.compare if each.hash is None else each.hash))
        return hash(tuple(getattr(self, name) for name in hashed))

    return __hash__


def _freeze(kind: Any) -> None:
    """As with the standard decorator, a plain subclass may have attributes of its own."""

    def __setattr__(self: Any, name: str, value: object) -> None:
        if type(self) is kind or name in kind.__dataclass_fields__:
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        super(kind, self).__setattr__(name, value)

    def __delattr__(self: Any, name: str) -> None:
        if type(self) is kind or name in kind.__dataclass_fields__:
            raise FrozenInstanceError(f"cannot delete field {name!r}")
        super(kind, self).__delattr__(name)

    kind.__setattr__, kind.__delattr__ = __setattr__, __delattr__


def _get_state(self: Any) -> list[object]:
    return [getattr(self, each.name) for each in fields(self)]


def _set_state(self: Any, state: Sequence[object]) -> None:
    for each, value in zip(fields(self), state, strict=False):  # an earlier release's pickle has fewer
        object.__setattr__(self, each.name, value)
