"""A script: which steps answer which prompt."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError

from teamster import Event, InvalidConfiguration, InvalidRequest
from teamster.store.replay import CLOSING
from teamster.testing.steps import Delay, Emit, Pause, Say, Step, Subagent

Steps = str | Step | Sequence[str | Step]
"""The steps of one turn. A plain string stands for `Say`."""

ScriptSource = str | Sequence[Steps] | Mapping[str, Steps]

_STEP: TypeAdapter[Step] = TypeAdapter(Annotated[Step, Field(discriminator="type")])


@dataclass(frozen=True, slots=True)
class Received:
    """One entry in `Script.received`: something that the mock agent or the scripted model was sent."""

    kind: str
    """Such as `prompt`, `answer` or `cancel`. The scripted model records only `prompt`."""
    value: Any
    """What was sent, such as the prompt's text or the `Answer`."""


class Script:
    """The turns to play, and a log of what the mock agent or the scripted model was sent.

    A list holds one entry for each turn, in order. A dict maps a marker to the turn for prompts that contain the
    marker. The longest marker found wins, so `""` is the fallback. A single string answers every prompt.

    Raises `InvalidConfiguration`, which names the turn and the step, if a step is not valid.
    """

    def __init__(self, turns: ScriptSource) -> None:
        if isinstance(turns, str):
            turns = {"": turns}
        if not isinstance(turns, Mapping | Sequence):
            raise InvalidConfiguration(f"a script is a list or a dict of turns, not {type(turns).__name__}")
        self._marked: dict[str, tuple[Step, ...]] = {}
        self._ordered: list[tuple[Step, ...]] = []
        if isinstance(turns, Mapping):
            if not all(isinstance(marker, str) for marker in turns):
                raise InvalidConfiguration("each marker of a script must be a string")
            self._marked = {marker: _steps(turn, repr(marker)) for marker, turn in turns.items()}
        else:
            self._ordered = [_steps(turn, str(number)) for number, turn in enumerate(turns, 1)]
        self.received: list[Received] = []
        """Everything that has been sent so far, oldest first."""

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads a script from JSON, where a step is an object such as `{"type": "say", "text": "hi"}`.

        Raises `InvalidConfiguration` if the JSON or a step is not valid.
        """
        try:
            return cls(json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text))
        except ValueError as error:
            raise InvalidConfiguration(f"the script is not valid JSON: {error}") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a JSON script from a file. Raises `InvalidConfiguration` if the file is unreadable or not valid."""
        try:
            return cls.from_json(Path(path).read_bytes())
        except (OSError, InvalidConfiguration) as error:
            raise InvalidConfiguration(f"cannot load the script {os.fspath(path)}: {error}") from error

    @property
    def prompts(self) -> list[str]:
        """The text of each prompt received so far."""
        return [entry.value for entry in self.received if entry.kind == "prompt"]

    def turn_for(self, prompt: str, index: int) -> tuple[Step, ...] | None:
        """The steps that answer `prompt`, where `index` counts prompts from 0. None if the script has no answer."""
        prompt = prompt.rpartition(CLOSING)[2]  # a replay holds the earlier prompts, markers and all
        if found := [marker for marker in self._marked if marker in prompt]:
            return self._marked[max(found, key=len)]
        return self._ordered[index] if index < len(self._ordered) else None

    def steps(self) -> list[Step]:
        """Every step of every turn, with the steps of subagents."""
        found = [step for turn in (*self._ordered, *self._marked.values()) for step in turn]
        for step in found:  # grows as it goes
            if isinstance(step, Subagent):
                found.extend(step.steps)
        return found

    def pause(self, name: str = "") -> Pause:
        """The `Pause` step with this name. Raises `InvalidConfiguration` if there is none."""
        for step in self.steps():
            if isinstance(step, Pause) and step.name == name:
                return step
        raise InvalidConfiguration(f"the script has no pause named {name!r}")


ScriptLike = Script | ScriptSource | os.PathLike[str]


def as_script(script: ScriptLike) -> Script:
    if isinstance(script, Script):
        return script
    return Script.load(script) if isinstance(script, os.PathLike) else Script(script)


def words(text: str) -> list[str]:
    """Split `text` into the deltas in which it is streamed."""
    return re.findall(r"\S+\s*|\s+", text)


def _steps(turn: object, label: str) -> tuple[Step, ...]:
    entries = turn if isinstance(turn, list | tuple) else [turn]
    return tuple(_step(entry, f"turn {label}, step {number}") for number, entry in enumerate(entries, 1))


def _step(entry: object, place: str) -> Step:
    if isinstance(entry, str):
        return Say(entry)
    try:
        # pydantic trusts an instance, so check its fields; the test may hold the object, so keep it.
        step = _STEP.validate_python(
            {f.name: getattr(entry, f.name) for f in fields(entry)} if isinstance(entry, Step) else entry
        )
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"][1:]))
        raise InvalidConfiguration(f"script {place}: {field}{': ' if field else ''}{problem['msg']}") from error
    if isinstance(step, Delay) and not step.seconds >= 0:
        raise InvalidConfiguration(f"script {place}: seconds: expected 0 or more, not {step.seconds}")
    if isinstance(step, Subagent):
        return replace(step, steps=_steps(step.steps, f"{place}, subagent".removeprefix("turn ")))
    if isinstance(step, Emit) and not isinstance(step.event, Event):
        try:
            return Emit(Event.from_dict(step.event))
        except InvalidRequest as error:
            raise InvalidConfiguration(f"script {place}: event: {error}") from error
    return entry if isinstance(entry, Pause) else step
