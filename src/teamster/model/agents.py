"""Which agents there are, and what each one says about itself."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from teamster.model.dataclass import dataclass
from teamster.model.errors import InvalidConfiguration, NotInstalled
from teamster.model.tools import ToolKind
from teamster.model.values import as_path, as_words, checked


@dataclass(frozen=True, slots=True)
class Agent:
    """An agent's executable. Get one from `Runtime.discover`, `Agent.at` or `Agent.acp`."""

    id: str
    """The agent's id, such as `claude`."""
    path: Path
    """The executable. A bare name is looked up on `PATH`."""
    args: tuple[str, ...] = ()
    """The arguments that make an agent from `Agent.acp` speak ACP."""
    wire: Literal["acp"] | None = None
    """The protocol of an agent from `Agent.acp`. None for an agent that teamster knows by its id."""

    @classmethod
    def at(cls, id: str, path: str | os.PathLike[str]) -> Agent:
        """The known agent `id`, with its executable at `path`. Raises `InvalidConfiguration` for a malformed path."""
        return cls(id, _executable_path(path))

    @classmethod
    def acp(cls, name: str, path: str | os.PathLike[str], args: Sequence[str] = ()) -> Agent:
        """Any agent that speaks ACP when `path` is run with `args`. Raises `InvalidConfiguration` for bad values."""
        return cls(name, _executable_path(path), checked("args", as_words, args), "acp")


def _executable_path(path: str | os.PathLike[str]) -> Path:
    # The agent starts in another folder, so a relative path is fixed now. A bare name is left for PATH.
    absolute = checked("path", as_path, path)
    return absolute if os.path.dirname(path) else Path(path)


@dataclass(frozen=True, slots=True)
class MissingAgent:
    """A known agent that `Runtime.discover` did not find."""

    id: str
    """The agent's id."""
    install: str | None
    """The command that installs the agent, if known."""
    searched: tuple[str, ...]
    """The places that were searched."""
    detail: str = ""
    """Why the agent counts as missing, if there is more to say than that no file was found."""


@dataclass(frozen=True, slots=True)
class Discovery:
    """The result of `Runtime.discover`."""

    agents: tuple[Agent, ...]
    """The agents that are installed."""
    missing: tuple[MissingAgent, ...]
    """The known agents that were not found."""
    untested: frozenset[str] = frozenset()
    """The ids, found or missing, of the agents that teamster has not been run against."""

    def require(self, id: str) -> Agent:
        """The installed agent `id`. Raises `NotInstalled` if it is missing, or `InvalidConfiguration` if unknown."""
        for agent in self.agents:
            if agent.id == id:
                return agent
        for missing in self.missing:
            if missing.id == id:
                raise NotInstalled(id, missing.install, missing.searched, missing.detail)
        known = ", ".join([agent.id for agent in self.agents] + [missing.id for missing in self.missing])
        raise InvalidConfiguration(f"unknown agent {id!r}; the known ones are {known}", option="agent")


class Capability(StrEnum):
    """Something that only some agents can do. Check with `Capabilities.supports`, or with `open(require=...)`."""

    IMAGES = "images"
    """An attached image is sent to the model inline."""
    RESUME = "resume"
    """`open(resume=...)` continues an earlier conversation."""
    STEER = "steer"
    """A prompt can join the running turn instead of waiting in the queue."""
    PERMISSIONS = "permissions"
    """The agent asks before it runs tools."""
    QUESTIONS = "questions"
    """The agent can ask the user questions."""
    ROLLBACK = "rollback"
    """`Session.rollback` drops turns from the conversation."""
    ROLLBACK_FILES = "rollback_files"
    """`Session.rollback(files=True)` also undoes the turns' edits."""
    FORK = "fork"
    """`open(fork_from=...)` continues a copy of a conversation."""
    COMPACT = "compact"
    """`Session.compact` replaces the context with a summary."""
    SLASH_COMMANDS = "slash_commands"
    """The agent has slash commands of its own."""
    PLAN = "plan"
    """The agent has its own plan mode, in which it proposes a plan."""
    SUBAGENTS = "subagents"
    """The events of subagents are reported, with a `parent_tool_id`."""
    CONTEXT_USAGE = "context_usage"
    """The agent reports how full its context window is."""
    PLAN_USAGE = "plan_usage"
    """The agent reports its subscription's quotas."""
    OUTPUT_SCHEMA = "output_schema"
    """An answer can be held to the schema of `output=`."""
    MCP = "mcp"
    """The agent takes `mcp_servers`."""
    HOST_TOOLS = "host_tools"
    """The agent can call the Python functions in `tools`."""


CapabilityName = Literal[
    "images",
    "resume",
    "steer",
    "permissions",
    "questions",
    "rollback",
    "rollback_files",
    "fork",
    "compact",
    "slash_commands",
    "plan",
    "subagents",
    "context_usage",
    "plan_usage",
    "output_schema",
    "mcp",
    "host_tools",
]


class Support(StrEnum):
    """Who provides a capability."""

    NATIVE = "native"
    """The agent itself."""
    EMULATED = "emulated"
    """teamster, on the agent's behalf."""


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What an agent can do."""

    native: frozenset[Capability] = frozenset()
    """The capabilities that the agent itself provides."""
    emulated: frozenset[Capability] = frozenset()
    """The capabilities that teamster provides for the agent."""

    def supports(self, capability: Capability | CapabilityName) -> bool:
        """True if the capability is available, whether native or emulated."""
        return self.how(capability) is not None

    def how(self, capability: Capability | CapabilityName) -> Support | None:
        """Whether the capability is native or emulated. None if it is not available."""
        if capability in self.native:
            return Support.NATIVE
        return Support.EMULATED if capability in self.emulated else None


class AuthKind(StrEnum):
    """The kind of credential that an agent uses."""

    SUBSCRIPTION = "subscription"
    """A login to the vendor's subscription."""
    KEY = "key"
    """An API key."""
    CLOUD = "cloud"
    """A cloud platform's credentials."""


@dataclass(frozen=True, slots=True)
class AuthStatus:
    """Whether an agent is logged in, and how to log in."""

    logged_in: bool | None = None
    """True if the agent has a credential, which the provider may still reject. None if the agent does not say."""
    kind: AuthKind | None = None
    """The kind of credential, if known."""
    login: tuple[str, ...] = ()
    """The commands that log in."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model that the agent offers."""

    id: str
    """The value for the `model` option."""
    name: str
    """A name to display."""
    description: str = ""
    """The agent's description of the model."""


@dataclass(frozen=True, slots=True)
class ConfigOption:
    """A setting that the agent offers. Set it with `open(config=...)` or `Session.configure`."""

    id: str
    """The setting's id. `model`, `effort` and `mode` mean the same on every agent."""
    name: str
    """A name to display."""
    value: str | None
    """The current value, if known."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The allowed values, each with a label to display."""
    open_ended: bool = False
    """True if values outside `choices` may work too. The agent checks those itself."""


@dataclass(frozen=True, slots=True)
class SlashCommand:
    """A command that a prompt can run as `/name`."""

    name: str
    """The command's name, without the slash."""
    description: str = ""
    """What the command does."""
    argument_hint: str = ""
    """The arguments to display after the name, such as `[file]`."""


@dataclass(frozen=True, slots=True)
class AgentDetails:
    """What an agent reports about itself, from `Runtime.probe` or in `Session.info`."""

    version: str | None = None
    """The agent's version, if known."""
    auth: AuthStatus = field(default_factory=AuthStatus)
    """The state of the agent's login."""
    capabilities: Capabilities = field(default_factory=Capabilities)
    """What the agent can do."""
    gated: frozenset[ToolKind] = frozenset()
    """The tool kinds that this agent asks about before they change anything, unless the user's own rules allow them."""
    config_options: tuple[ConfigOption, ...] = ()
    """The settings that the agent offers."""
    models: tuple[ModelInfo, ...] = ()
    """The models that the agent offers."""
    commands: tuple[SlashCommand, ...] = ()
    """The slash commands that a prompt can run."""


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """A snapshot of a session's agent and settings. `SessionUpdated` announces each new one."""

    agent: Agent
    """The agent that holds the conversation now."""
    cwd: Path
    """The folder in which the agent works."""
    details: AgentDetails = field(default_factory=AgentDetails)
    """The agent's version, capabilities, settings and commands."""
    resume_token: str | None = None
    """The token for `open(resume=...)` and `open(fork_from=...)`. It works once the session has had a turn."""
    model: str | None = None
    """The model in use, if known."""
