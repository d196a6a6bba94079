"""Whether what the caller asked for fits this agent. Nothing is accepted and then ignored."""

from __future__ import annotations

from collections.abc import Collection

from teamster.model.agents import AgentDetails, Capability, ConfigOption
from teamster.model.checks import suggestion
from teamster.model.errors import InvalidConfiguration, UnsupportedFeature
from teamster.model.options import Options, Purpose


def check_honoured(agent: str, options: Options, honours: Collection[str], transports: Collection[str]) -> None:
    """Before the launch: the options that only the adapter can carry out."""
    in_session = options.purpose == Purpose.SESSION
    asked = {
        "generate": options.purpose == Purpose.GENERATE,
        "config_home": options.config_home is not None,
        "project_settings": in_session and not options.project_settings,
        "inherit_mcp": in_session and not options.inherit_mcp,
        "system_prompt": options.system_prompt is not None,
        "builtin_tools": options.builtin_tools is not None,
        "fork_at": options.fork_at is not None,
    }
    for name, is_asked in asked.items():
        if is_asked and name not in honours:
            raise UnsupportedFeature(agent, name)
    for name, server in options.mcp_servers.items():
        if server.transport not in transports:
            raise UnsupportedFeature(agent, f"MCP over {server.transport}", f"the server {name!r} needs it")


def require(agent: str, details: AgentDetails, *needed: Capability) -> None:
    for capability in needed:
        if not details.capabilities.supports(capability):
            raise UnsupportedFeature(agent, capability)


def checked_setting(agent: str, details: AgentDetails, id: str, value: str) -> ConfigOption:
    """Several agents accept any value in silence, so it is checked against what they advertise."""
    options = {option.id: option for option in details.config_options}
    option = options.get(id)
    if option is None and id in ("model", "effort", "mode"):
        raise UnsupportedFeature(agent, id, "it advertises no such setting")
    if option is None:
        hint = suggestion(id, options) or f"; it has {', '.join(options) or 'none'}"
        raise InvalidConfiguration(f"{agent} has no setting {id!r}{hint}", option=id)
    if value != option.value and value not in option.choices and not option.open_ended:
        hint = suggestion(value, option.choices) or f"; it offers {', '.join(option.choices)}"
        raise InvalidConfiguration(f"{id}: {agent} has no {value!r}{hint}", option=id)
    return option
