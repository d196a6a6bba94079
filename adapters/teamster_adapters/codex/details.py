"""What Codex says about itself: its login, models, settings and quotas."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import lru_cache

from teamster.model.agents import AuthKind, AuthStatus, Capabilities, Capability, ConfigOption, ModelInfo
from teamster.model.dataclass import dataclass
from teamster.model.tools import ToolKind
from teamster.wire.fields import mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame

EDITS = frozenset({ToolKind.EDIT, ToolKind.DELETE, ToolKind.MOVE})
GUARDED = EDITS | {ToolKind.EXECUTE, ToolKind.FETCH, ToolKind.MCP, ToolKind.SUBAGENT}
"""Reads and searches are left out: Codex does them with its shell, where a rule on paths does not see them."""
_AUTH_KINDS = {
    "chatgpt": AuthKind.SUBSCRIPTION,
    "apiKey": AuthKind.KEY,
    "amazonBedrock": AuthKind.CLOUD,
    "gcp": AuthKind.CLOUD,
}
_NATIVE = (
    "images resume steer permissions questions rollback fork compact plan subagents context_usage mcp output_schema"
)


def auth_from(reply: Frame, login: tuple[str, ...]) -> AuthStatus:
    if account := mapping(reply, "account"):
        return AuthStatus(True, _AUTH_KINDS.get(text(account, "type")), login)
    # Another provider has credentials of its own, of which Codex says nothing.
    return AuthStatus(False if reply.get("requiresOpenaiAuth") else None, None, login)


def capabilities(auth: AuthStatus) -> Capabilities:
    quota = [Capability.PLAN_USAGE] if auth.kind == AuthKind.SUBSCRIPTION else []
    return Capabilities(frozenset([*map(Capability, _NATIVE.split()), *quota]))


@lru_cache(maxsize=4)
def _shared(listing: str) -> Frame:
    """One copy for all sessions, which only read it. It takes 60 KiB, as much as the rest of a sleeping session."""
    parsed: Frame = json.loads(listing)
    return parsed


@dataclass(slots=True)
class Settings:
    """The model, effort and mode. Codex checks no value, so only those in its catalog or settings are offered."""

    catalog: dict[str, Frame]
    model: str
    effort: str | None
    mode: str = "default"
    any_model: bool = False
    """The server is the caller's, and the catalog does not say what it has."""

    @classmethod
    def of(cls, listing: Frame, model: str, effort: str | None, any_model: bool = False) -> Settings:
        catalog = {text(entry, "id"): entry for entry in mappings(_shared(json.dumps(listing)), "data")}
        model = model or next((id for id, entry in catalog.items() if entry.get("isDefault")), "")
        if model:
            catalog.setdefault(model, {})
        return cls(catalog, model, effort or maybe_text(catalog, model, "defaultReasoningEffort"), any_model=any_model)

    def changed(self, id: str, value: str) -> Settings:
        change: Frame = {id: value}
        new = replace(self, **change)
        if id == "model" and new.efforts() and new.effort not in new.efforts():
            new.effort = maybe_text(self.catalog, value, "defaultReasoningEffort")
        return new

    def efforts(self) -> dict[str, str]:
        offered = mappings(self.catalog, self.model, "supportedReasoningEfforts")
        return {text(entry, "reasoningEffort"): text(entry, "description") for entry in offered}

    def models(self) -> tuple[ModelInfo, ...]:
        return tuple(
            ModelInfo(id, text(entry, "displayName") or id, text(entry, "description"))
            for id, entry in self.catalog.items()
            if id == self.model or not entry.get("hidden")
        )

    def options(self) -> tuple[ConfigOption, ...]:
        names = {id: text(entry, "displayName") or id for id, entry in self.catalog.items()}
        return (
            ConfigOption("model", "Model", self.model or None, names, open_ended=self.any_model),
            ConfigOption("effort", "Reasoning effort", self.effort, self.efforts(), open_ended=not self.efforts()),
            ConfigOption("mode", "Mode", self.mode, {"default": "Default", "plan": "Plan"}),
        )

    def update(self) -> Frame:
        """For `thread/settings/update`, in which a mode carries the model and the effort."""
        return {
            "collaborationMode": {"mode": self.mode, "settings": {"model": self.model, "reasoning_effort": self.effort}}
        }
