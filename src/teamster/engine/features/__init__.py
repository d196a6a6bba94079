"""What the options switch on. Each is imported only when it is used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from teamster.engine.feature import Feature
from teamster.model.options import Purpose

if TYPE_CHECKING:
    from teamster.engine.engine import Engine


def features_for(engine: Engine) -> list[Feature]:
    """In the order in which they act on a turn. They close in the opposite one."""
    options = engine.options
    wanted = {
        "journal.Journal": options.store,
        "hooks.Guards": options.hooks,
        "commands.Commands": options.commands or options.skills,
        "limits.Limits": options.budget,
        "fallback.Fallback": options.fallback,
        "compaction.AutoCompaction": options.auto_compact,
        "checkpoints.Checkpointing": options.checkpoints,
        "planning.Planning": options.guarded,
        "memory.Remembering": options.memory,
        "tools.HostTools": options.tools or options.memory,
        "watchers.Watchers": options.hooks,
        "observing.Observing": engine.surroundings.observers and options.purpose != Purpose.PROBE,
    }
    return [load(engine, name) for name, is_wanted in wanted.items() if is_wanted]


def load(engine: Engine, name: str) -> Feature:
    module, _, kind = name.partition(".")
    feature: Feature = getattr(import_module(f"{__name__}.{module}"), kind)(engine)
    return feature
