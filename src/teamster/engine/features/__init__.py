"""What the options switch on. Each is imported only when it is used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from teamster.engine.feature import Feature
from teamster.model.options import Purpose

if TYPE_CHECKING:
    from teamster.engine.engine import Engine


def features_for(engine: Engine) -> list[Feature]:
    return [_load(engine, name) for name, is_wanted in _wanted(engine).items() if is_wanted]


def add_feature(engine: Engine, name: str) -> None:
    """Give an open session one more feature, in the place that it would have had from the start."""
    order = [each.partition(".")[2] for each in _wanted(engine)]
    # A new list, since a turn or a request may be part of the way through the old one.
    engine.features = sorted([*engine.features, _load(engine, name)], key=lambda each: order.index(type(each).__name__))


def _wanted(engine: Engine) -> dict[str, object]:
    """Every feature, and whether the session uses it. They act on a turn in this order, and close in the opposite."""
    options = engine.options
    return {
        "journal.Journal": options.store,
        "hooks.Guards": options.hooks,
        "commands.Commands": options.commands or options.skills,
        "limits.Limits": options.budget,
        "fallback.Fallback": options.fallback,
        "compaction.AutoCompaction": options.auto_compact,
        "checkpoints.Checkpointing": options.checkpoints,
        "agent_rollback.GuardedRollback": not options.checkpoints and options.purpose == Purpose.SESSION,
        "planning.Planning": options.guarded,
        "memory.Remembering": options.memory,
        "tools.HostTools": options.tools or options.memory,
        "watchers.Watchers": options.hooks,
        "observing.Observing": engine.surroundings.observers and options.purpose != Purpose.PROBE,
    }


def _load(engine: Engine, name: str) -> Feature:
    module, _, kind = name.partition(".")
    feature: Feature = getattr(import_module(f"{__name__}.{module}"), kind)(engine)
    return feature
