"""Our decorator makes the class that the standard one would."""

import copy
import dataclasses
import inspect
import pickle
import sys
from dataclasses import KW_ONLY, FrozenInstanceError, field
from typing import ClassVar, get_type_hints

import pytest

import teamster_adapters.acp.adapter
import teamster_adapters.claude.adapter
import teamster_adapters.codex.adapter  # noqa: F401 (for their classes)
from teamster import Agent, TextDelta
from teamster.model.dataclass import dataclass


def declare(decorator, **options):
    @decorator(slots=True, kw_only=True, **options)
    class Base:
        """Documented."""

        tag: ClassVar[str] = "base"
        number: int = 0

    @decorator(slots=True, **options)
    class Sample(Base):
        """Documented too."""

        tag = "sample"
        name: str
        secret: str = field(default="", repr=False)
        notes: list[str] = field(default_factory=list, hash=False)
        _: KW_ONLY
        root: str = field(default="", compare=False)

        def __post_init__(self):
            if not self.name:
                raise ValueError("no name")

    return Sample


def outcome(action):
    try:
        return action()
    except Exception as error:
        return type(error), str(error)


def behaviour(kind):
    class Plain(kind):
        pass

    one, plain, looped = kind("a", "key", number=1), Plain("a"), kind("a")
    looped.notes.append(looped)
    others = [kind("a", "key", number=1, root="/"), kind("a", number=1), kind("a", "key", ["n"], number=1), plain, 1]
    return [
        str(inspect.signature(kind)),
        (kind.__doc__, kind.__qualname__, kind.__slots__, kind.__match_args__, kind.tag, kind.__annotations__),
        sorted(vars(kind)),  # after the annotations, which Python 3.14 caches there
        (repr(kind.__dataclass_params__), dataclasses.asdict(one), one.notes is plain.notes),
        (repr(one), repr(plain), repr(looped), repr(dataclasses.replace(one, name="b")), repr(copy.deepcopy(one))),
        one.__getstate__(),
        [(one == other, outcome(lambda other=other: hash(one) == hash(other))) for other in others],
        [outcome(lambda given=given: kind(*given)) for given in ([], [""], ["a", "", [], "root"])],
        [outcome(lambda at=at: setattr(*at, 2)) for at in ((one, "number"), (plain, "name"))],
        outcome(lambda: delattr(one, "name")),
    ]


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"eq": False}], ids=str)
def test_a_class_behaves_as_a_standard_one(options):
    assert behaviour(declare(dataclass, **options)) == behaviour(declare(dataclasses.dataclass, **options))


def test_every_class_takes_the_arguments_that_a_standard_one_would():
    modules = [module for name, module in sys.modules.items() if name.startswith("teamster")]
    ours = [module for module in modules if vars(module).get("dataclass") is dataclass]
    kinds = {each for module in ours for each in vars(module).values() if isinstance(each, type)}
    kinds = [kind for kind in kinds if "__dataclass_params__" in vars(kind) and kind.__dataclass_params__.init]
    assert len(kinds) > 90
    for kind in kinds:
        standard = dataclasses.dataclass(frozen=kind.__dataclass_params__.frozen)(type("Standard", (kind,), {}))
        assert str(inspect.signature(kind.__init__)) == str(inspect.signature(standard.__init__)), kind


def test_the_names_in_an_inits_annotations_can_be_looked_up():
    assert get_type_hints(Agent.__init__) == get_type_hints(Agent) | {"return": type(None)}


def test_an_event_can_be_pickled_and_extended():
    @dataclasses.dataclass(frozen=True)
    class Marked(TextDelta):
        mark: int = 0

    class Plain(TextDelta):
        pass

    event = TextDelta("hi", "m1", sequence=3)
    assert pickle.loads(pickle.dumps(event)) == event
    assert Marked("hi", "m1", 2).mark == 2
    (plain := Plain("hi")).own = 1
    with pytest.raises(FrozenInstanceError):
        plain.text = "other"
    with pytest.raises(TypeError, match="non-frozen"):
        dataclasses.dataclass(type("Thawed", (TextDelta,), {}))
