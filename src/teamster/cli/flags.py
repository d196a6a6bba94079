"""The flags that several commands take, and how they combine with a preset."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from teamster import InvalidConfiguration, Permissions
from teamster.cli import completion
from teamster.cli.reach import Reach

AgentArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[AGENT]",
        help="An id from 'teamster list'. Without it, each agent found.",
        autocompletion=completion.agents,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Agent = Annotated[
    str | None,
    typer.Option(
        "--agent",
        "-a",
        metavar="ID",
        help="An id from 'teamster list'. Without it, the preset's, TEAMSTER_AGENT or the first agent found.",
        autocompletion=completion.agents,
    ),
]
Model = Annotated[
    str | None, typer.Option("--model", "-m", metavar="NAME", help="The model, by the agent's name for it.")
]
Effort = Annotated[
    str | None,
    typer.Option("--effort", metavar="LEVEL", help="How hard the model thinks, by the agent's name for the level."),
]
Mode = Annotated[
    Permissions | None,
    typer.Option(
        "--permissions",
        "-p",
        metavar="MODE",
        help=f"What may run without a question: {', '.join(Permissions)}. The default is ask.",
    ),
]
Preset = Annotated[
    str | None,
    typer.Option(
        "--preset", metavar="NAME", help="Start from this named set of options.", autocompletion=completion.presets
    ),
]
Presets = Annotated[
    Path | None, typer.Option("--presets", metavar="FILE", help="Find the preset in this TOML file, not in your own.")
]
Registry = Annotated[
    Path | None,
    typer.Option("--registry", metavar="FILE", help="Also know the agents in this copy of the ACP registry's index."),
]
Store = Annotated[
    str | None,
    typer.Option("--store", metavar="FILE", help="Use this SQLite file or postgresql:// URL, not the default store."),
]
InWorktree = Annotated[
    bool, typer.Option("--worktree", help="Work in a git worktree, and leave the changes as a commit on a new branch.")
]


def with_preset(preset: str | None, presets: Path | None, reach: Reach, **flags: object) -> dict[str, Any]:
    """The preset's options, overridden by the flags that were given."""
    flags["provider"] = reach.provider()
    given = {name: value for name, value in flags.items() if value is not None}
    if preset is None:
        if presets is not None:
            raise InvalidConfiguration("--presets names a file; choose a preset in it with --preset", option="preset")
        return reach.confine({}) | given
    from teamster.addons.presets import read_preset

    options = reach.confine(read_preset(preset, presets, without=given.keys() & {"provider"}))
    if "config" in options:  # which may also hold the model or the effort
        options["config"] = {id: value for id, value in options["config"].items() if id not in given}
    return options | given


def take_agent(options: dict[str, Any]) -> str | None:
    """Remove and return the agent in `options`. If there is none, return `TEAMSTER_AGENT`."""
    return options.pop("agent", None) or os.environ.get("TEAMSTER_AGENT") or None


def to_repeat(
    preset: str | None, presets: Path | None, permissions: Permissions | None, registry: Path | None
) -> list[str]:
    """The flags that a command to resume this session must repeat, so that it allows no more than this one did."""
    flags = {
        "--preset": preset,
        "--presets": presets,
        "--registry": registry,
        "--permissions": permissions if permissions and (preset or permissions.forbids_changes) else None,
    }
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]
