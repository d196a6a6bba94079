"""The options as JSON. Only their shapes are here: the library checks the values, as it does for any caller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from teamster.control.policy import Policy
from teamster.control.skills import Skill
from teamster.model.agents import Agent, Capability
from teamster.model.budget import Budget
from teamster.model.errors import InvalidConfiguration
from teamster.model.launcher import Launcher
from teamster.model.options import Permissions
from teamster.model.tools import ToolKind
from teamster.model.usage import Price

NOT_JSON = {
    "hooks": "hooks are Python functions; use policy, or answer requests",
    "hook_timeout": "hooks are Python functions; use policy, or answer requests",
    "tools": "tools are Python functions; offer yours through mcp_servers",
    "commands": "commands are Python functions; use skills",
    "store": "give the store to the command, as --store",
}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class AgentFile(Strict):
    """A catalog agent at a given file or, with `wire`, any other ACP agent."""

    id: str
    path: str
    args: list[str] = []
    wire: Literal["acp"] | None = None


def agent_of(given: AgentFile | str) -> Agent | str:
    if isinstance(given, str):
        return given
    if given.wire:
        return Agent.acp(given.id, given.path, given.args)
    if given.args:
        raise InvalidConfiguration("a catalog agent takes its arguments as the option args", option="agent")
    return Agent.at(given.id, given.path)


class PolicyRules(Strict):
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    best_effort: bool = False
    backstop: bool = True

    def build(self) -> Policy:
        return Policy(**self.model_dump())


class BudgetLimits(Strict):
    usd: float | None = None
    tokens: int | None = None


class CommandLauncher(Strict):
    command: list[str]
    shell: bool = False
    name: str | None = None


class SshLauncher(Strict):
    ssh: str
    options: list[str] = []
    name: str | None = None


class ProcessOptions(Strict):
    launcher: CommandLauncher | SshLauncher | None = None
    env: dict[str, str | None] | None = None
    inherit_env: bool | None = None
    args: list[str] | None = None
    config_home: str | None = None
    record_wire: str | None = None
    handshake_timeout: float | None = None
    max_line_bytes: int | None = None

    def keywords(self, budgets: Mapping[str, Budget]) -> dict[str, Any]:
        """For the Python call. What was left out stays out, since null is not the default of every option."""
        return {name: _built(name, getattr(self, name), budgets) for name in self.model_fields_set}


class _ModelOptions(ProcessOptions):
    model: str | None = None
    effort: str | None = None
    config: dict[str, str] | None = None
    instructions: str | None = None
    system_prompt: str | None = None


class GenerateOptions(_ModelOptions):
    prices: dict[str, Price] | None = None
    budget: BudgetLimits | str | None = None


class AgentOptions(_ModelOptions):
    project_settings: bool | None = None
    builtin_tools: list[ToolKind] | None = None
    mcp_servers: dict[str, dict[str, Any]] | None = None
    inherit_mcp: bool | None = None


class Fallback(Strict):
    agent: str | AgentFile
    options: AgentOptions | None = None


class OpenOptions(AgentOptions, GenerateOptions):
    resume: str | None = None
    fork_from: str | None = None
    fork_at: str | None = None
    require: list[Capability] | None = None
    session_id: str | None = None
    checkpoints: bool | str | None = None
    auto_compact: float | None = None
    context_limit: int | None = None
    fallback: list[str | AgentFile | Fallback] | None = None
    max_steps: int | None = None
    skills: bool | list[Skill] | None = None
    memory: bool | None = None
    policy: PolicyRules | None = None
    permissions: Permissions | None = None
    on_request: Literal["manual"] | None = None
    turn_timeout: float | None = None
    stall_after: float | None = None


def budget_named(id: str, budgets: Mapping[str, Budget]) -> Budget:
    if id not in budgets:
        raise InvalidConfiguration(f"there is no budget {id!r}; budget.create makes one", option="budget")
    return budgets[id]


def _built(name: str, value: object, budgets: Mapping[str, Budget]) -> object:
    match name, value:
        case _, PolicyRules() as rules:
            return rules.build()
        case _, BudgetLimits(usd=usd, tokens=tokens):
            return Budget(usd=usd, tokens=tokens)
        case _, CommandLauncher() as prefix:
            return Launcher(prefix.command, shell=prefix.shell, name=prefix.name)
        case _, SshLauncher() as link:
            return Launcher.ssh(link.ssh, *link.options, name=link.name)
        case "budget", str(id):
            return budget_named(id, budgets)
        case "fallback", list(entries):
            return [
                (agent_of(each.agent), each.options.keywords(budgets) if each.options else {})
                if isinstance(each, Fallback)
                else agent_of(each)
                for each in entries
            ]
    return value
