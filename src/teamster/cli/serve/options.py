"""The options as JSON, derived from `model.options`. These models check types; the library checks the values."""

# ruff: noqa: RUF012 (pydantic copies a default)

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import Field, create_model

from teamster import (
    Agent,
    Budget,
    Capability,
    InvalidConfiguration,
    Launcher,
    Policy,
    Provider,
    Sandbox,
    Skill,
    ToolKind,
)
from teamster.cli.serve.handlers import ClientHooks, ClientTool, HookHandlers
from teamster.cli.serve.peer import Peer
from teamster.cli.serve.validation import Strict
from teamster.model import options as python
from teamster.model.provider import ModelApi

NOT_JSON = {name: spec.no_json for name, spec in python.SPECS.items() if spec.no_json}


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


class ModelServer(Strict):
    url: str
    key: str | None = Field(None, repr=False)
    apis: list[ModelApi] | None = None
    headers: dict[str, str] = Field({}, repr=False)


class SandboxRules(Strict):
    write: list[str] = []
    hide: list[str] = []
    read: list[str] = []
    network: bool | list[str] = []


class Fallback(Strict):
    agent: str | AgentFile
    options: AgentOptions | None = None


_JSON_TYPES: dict[str, object] = {
    "Mapping": dict,
    "Sequence": list,
    "StrPath": str,
    "Agent": AgentFile,
    "AgentWithOptions": Fallback,
    "Budget": BudgetLimits | str,
    "Hooks": ClientHooks,
    "Launcher": CommandLauncher | SshLauncher,
    "McpServer": dict[str, Any],
    "PolicyLike": PolicyRules,
    "Provider": ModelServer,
    "RequestHandler": None,
    "Sandbox": SandboxRules,
    "Skill": Skill,
    "Tool": ClientTool,
    "CapabilityName": Capability,
    "PermissionsName": python.Permissions,
    "ToolKindName": ToolKind,
}
"""What a name in an option's Python annotation stands for in JSON. `python_value` converts such values back."""


class JsonOptions(Strict):
    def keywords(self, peer: Peer) -> dict[str, Any]:
        """The keywords for the Python call. An omitted option stays omitted, since null is not always the default."""
        return {name: python_value(name, getattr(self, name), peer) for name in self.model_fields_set}


def _with_fields_of(keywords: type) -> Callable[[type[JsonOptions]], type[JsonOptions]]:
    """Give a model an optional field for each key of the `TypedDict` `keywords`, except those in `NOT_JSON`."""
    fields: dict[str, Any] = {}
    for name, annotation in keywords.__annotations__.items():
        if name not in NOT_JSON:
            try:
                fields[name] = eval(annotation.__forward_arg__, vars(python), _JSON_TYPES) | None, None
            except NameError as error:
                raise TypeError(f"option {name}: add {error.name} to _JSON_TYPES, or declare no_json") from None
    return lambda model: create_model(model.__name__, __base__=model, __doc__=model.__doc__, **fields)


@_with_fields_of(python.ProcessOptions)
class ProcessOptions(JsonOptions):
    """The options of every call that starts an agent."""


@_with_fields_of(python.GenerateOptions)
class GenerateOptions(JsonOptions):
    """The options of `runtime.generate`."""


@_with_fields_of(python.AgentOptions)
class AgentOptions(JsonOptions):
    """The options of `session.handoff`, and of an entry in `fallback`."""


@_with_fields_of(python.OpenOptions)
class OpenOptions(JsonOptions):
    """The options of `runtime.open`."""


@_with_fields_of(python.ReopenOptions)
class ReopenOptions(JsonOptions):
    """The options of `runtime.reopen`."""


def budget_named(id: str, budgets: Mapping[str, Budget]) -> Budget:
    if id not in budgets:
        raise InvalidConfiguration(f"there is no budget {id!r}; budget.create makes one", option="budget")
    return budgets[id]


def python_value(name: str, value: object, peer: Peer) -> Any:
    match name, value:
        case _, PolicyRules() as rules:
            return rules.build()
        case _, BudgetLimits(usd=usd, tokens=tokens):
            return Budget(usd=usd, tokens=tokens)
        case _, CommandLauncher() as prefix:
            return Launcher(prefix.command, shell=prefix.shell, name=prefix.name)
        case _, SshLauncher() as link:
            return Launcher.ssh(link.ssh, *link.options, name=link.name)
        case _, ModelServer() | SandboxRules() as fields:
            try:
                return (Provider if isinstance(fields, ModelServer) else Sandbox)(**fields.model_dump())
            except InvalidConfiguration as error:
                raise InvalidConfiguration(f"{name}: {error}", option=name) from None
        case "budget", str(id):
            return budget_named(id, peer.budgets)
        case "tools", list(tools):
            try:
                return [each.build(peer.callbacks) for each in tools]
            except InvalidConfiguration as error:
                raise InvalidConfiguration(f"{name}: {error}", option=name) from None
        case _, HookHandlers() as hooks:
            return hooks.build(peer.callbacks)
        case "fallback", list(entries):
            return [
                (agent_of(each.agent), each.options.keywords(peer) if each.options else {})
                if isinstance(each, Fallback)
                else agent_of(each)
                for each in entries
            ]
    return value
