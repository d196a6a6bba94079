"""What the editor offers to choose from: the agent, its model and effort, the permission mode, and the commands."""

from collections.abc import Mapping, Sequence

from teamster import ConfigOption, Permissions, Session
from teamster.wire.framing import Frame

AGENTS_OWN = {"model": "model", "effort": "thought_level"}
"""The agent's settings that are offered, with their categories. Its others may keep it from asking, so they are not."""

_MODES = {
    Permissions.ASK: ("Ask", "Asks before changes"),
    Permissions.ACCEPT_EDITS: ("Accept edits", "Edits the project's files without asking"),
    Permissions.PLAN: ("Plan", "Changes nothing until you approve a plan"),
    Permissions.READ_ONLY: ("Read only", "Changes nothing"),
    Permissions.ALLOW_ALL: ("Allow all", "Runs all that the policy permits without asking"),
}


def config_options(session: Session, agents: Sequence[str]) -> list[Frame]:
    info = session.info
    options = [_select("agent", "Agent", "_agent", info.agent.id, {id: id for id in agents})]
    own = {option.id: option for option in info.details.config_options}
    for id, category in AGENTS_OWN.items():
        if option := own.get(id):
            options.append(_select(id, option.name, category, _value(option, session), option.choices))
    choices = [{"value": mode, "name": name, "description": about} for mode, (name, about) in _MODES.items()]
    return [*options, _select("permissions", "Permissions", "mode", session.permissions, {}) | {"options": choices}]


def modes(session: Session) -> Frame:
    """The permission mode again, for editors from before config options."""
    available = [{"id": mode, "name": name, "description": about} for mode, (name, about) in _MODES.items()]
    return {"currentModeId": session.permissions, "availableModes": available}


def commands(session: Session) -> list[Frame]:
    return [
        {"name": each.name, "description": each.description}
        | ({"input": {"hint": each.argument_hint}} if each.argument_hint else {})
        for each in session.info.details.commands
    ]


def _value(option: ConfigOption, session: Session) -> str:
    """The protocol demands a value, even where the agent states none."""
    return option.value or (session.info.model if option.id == "model" else None) or "default"


def _select(id: str, name: str, category: str, value: str, choices: Mapping[str, str]) -> Frame:
    listed = choices if value in choices else {value: value, **choices}
    options = [{"value": each, "name": label or each} for each, label in listed.items()]
    return {"id": id, "name": name, "category": category, "type": "select", "currentValue": value, "options": options}
