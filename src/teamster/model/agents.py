"""Which agents there are, and what each one says about itself."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from teamster.model.errors import InvalidConfiguration, NotInstalled
from teamster.model.tools import ToolKind
from teamster.model.values import as_path, as_words, checked


@dataclass(frozen=True, slots=True)
class Agent:
    """An agent's executable."""

    id: str
    path: Path
    args: tuple[str, ...] = ()
    wire: Literal["acp"] | None = None
    """Set for an agent outside the catalog."""

    @classmethod
    def at(cls, id: str, path: str | os.PathLike[str]) -> Agent:
        """The catalog agent `id`, at a given file."""
        return cls(id, _located(path))

    @classmethod
    def acp(cls, name: str, path: str | os.PathLike[str], args: Sequence[str] = ()) -> Agent:
        """Any other agent that speaks ACP when `path` is run with `args`."""
        return cls(name, _located(path), checked("args", as_words, args), "acp")


def _located(path: str | os.PathLike[str]) -> Path:
    # The agent starts in another folder, so a relative path is fixed now. A bare name is left for PATH.
    absolute = checked("path", as_path, path)
    return absolute if os.path.dirname(path) else Path(path)


@dataclass(frozen=True, slots=True)
class MissingAgent:
    id: str
    install: str | None
    searched: tuple[str, ...]
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Discovery:
    agents: tuple[Agent, ...]
    missing: tuple[MissingAgent, ...]
    untested: frozenset[str] = frozenset()
    """The ids, found or missing, whose support follows documentation and has not been run against the real CLI."""

    def require(self, id: str) -> Agent:
        """The agent `id`. Raises `NotInstalled`, with its install command, if it was not found."""
        for agent in self.agents:
            if agent.id == id:
                return agent
        for missing in self.missing:
            if missing.id == id:
                raise NotInstalled(id, missing.install, missing.searched, missing.detail)
        known = ", ".join([agent.id for agent in self.agents] + [missing.id for missing in self.missing])
        raise InvalidConfiguration(f"unknown agent {id!r}; the known ones are {known}", option="agent")


class Capability(StrEnum):
    IMAGES = "images"
    RESUME = "resume"
    STEER = "steer"
    PERMISSIONS = "permissions"
    QUESTIONS = "questions"
    ROLLBACK = "rollback"
    ROLLBACK_FILES = "rollback_files"
    FORK = "fork"
    COMPACT = "compact"
    SLASH_COMMANDS = "slash_commands"
    PLAN = "plan"
    SUBAGENTS = "subagents"
    CONTEXT_USAGE = "context_usage"
    PLAN_USAGE = "plan_usage"
    OUTPUT_SCHEMA = "output_schema"
    MCP = "mcp"
    HOST_TOOLS = "host_tools"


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
    NATIVE = "native"
    EMULATED = "emulated"


@dataclass(frozen=True, slots=True)
class Capabilities:
    native: frozenset[Capability] = frozenset()
    emulated: frozenset[Capability] = frozenset()

    def supports(self, capability: Capability | CapabilityName) -> bool:
        return self.how(capability) is not None

    def how(self, capability: Capability | CapabilityName) -> Support | None:
        """Whether the agent does it itself or teamster does it for the agent. None if neither does."""
        if capability in self.native:
            return Support.NATIVE
        return Support.EMULATED if capability in self.emulated else None


class AuthKind(StrEnum):
    SUBSCRIPTION = "subscription"
    KEY = "key"
    CLOUD = "cloud"


@dataclass(frozen=True, slots=True)
class AuthStatus:
    logged_in: bool | None = None
    """None when the agent does not say. True means that it has a credential, not that the provider takes it."""
    kind: AuthKind | None = None
    login: tuple[str, ...] = ()
    """The commands that log in."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    id: str
    name: str
    description: str = ""


@dataclass(frozen=True, slots=True)
class ConfigOption:
    """A setting that the agent advertises. `choices` maps each value to its label."""

    id: str
    name: str
    value: str | None
    choices: Mapping[str, str] = field(default_factory=dict)
    open_ended: bool = False
    """Values outside `choices` may do too; the agent checks those itself."""


@dataclass(frozen=True, slots=True)
class SlashCommand:
    name: str
    description: str = ""
    argument_hint: str = ""


@dataclass(frozen=True, slots=True)
class AgentDetails:
    version: str | None = None
    auth: AuthStatus = field(default_factory=AuthStatus)
    capabilities: Capabilities = field(default_factory=Capabilities)
    gated: frozenset[ToolKind] = frozenset()
    """The tool kinds that this agent asks about before they change anything, unless the user's own rules allow them."""
    config_options: tuple[ConfigOption, ...] = ()
    models: tuple[ModelInfo, ...] = ()
    commands: tuple[SlashCommand, ...] = ()


@dataclass(frozen=True, slots=True)
class SessionInfo:
    agent: Agent
    cwd: Path
    details: AgentDetails = field(default_factory=AgentDetails)
    resume_token: str | None = None
    """Give it to `open(resume=...)`, once the session has had a turn."""
    model: str | None = None
