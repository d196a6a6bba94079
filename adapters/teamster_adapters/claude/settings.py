"""The current model, effort and mode."""

from __future__ import annotations

from teamster.model.agents import ConfigOption
from teamster.wire.fields import mappings, maybe_text, text, texts
from teamster.wire.framing import Frame
from teamster.wire.signals import InfoChanged

EFFORTS = ("low", "medium", "high", "xhigh", "max")
# Its other modes decide without asking, which would go round teamster's gate.
_MODES = {"default": "Default", "plan": "Plan"}


class Settings:
    def __init__(self, model: str | None) -> None:
        self.model = model or "default"
        """As it was chosen, so an alias stays an alias."""
        self.resolved: str | None = None
        self.effort: str | None = None
        self.mode = "default"
        self._models: list[Frame] = []

    def introduced(self, hello: Frame) -> None:
        """From the reply to `initialize`."""
        self._models = mappings(hello, "models")
        self.mode = text(hello, "current_permission_mode") or self.mode
        if self.model == "default":  # the user's own settings may name another, which then shows as a change
            default = next((entry for entry in self._models if entry.get("value") == "default"), {})
            self.resolved = maybe_text(default, "resolvedModel")

    def lists(self, model: str) -> bool:
        """Whether it is an alias, or an alias's model. The list also echoes any name that was given at launch."""
        names = [{text(entry, "value"), text(entry, "resolvedModel")} for entry in self._models]
        return any(model in pair and len(pair) == 2 for pair in names)

    def running(self, model: str) -> None:
        """Claude Code names its model by the full id. A new one means that something else changed it."""
        if model:
            if self.resolved not in (None, model):
                self.model = model
            self.resolved = model

    def applied(self, report: Frame) -> None:
        """From the reply to `get_settings`."""
        self.running(text(report, "applied", "model"))
        self.effort = maybe_text(report, "applied", "effort")

    def options(self) -> tuple[ConfigOption, ...]:
        models = {text(entry, "value"): text(entry, "displayName") for entry in self._models}
        listed = [entry for entry in self._models if self.resolved == entry.get("resolvedModel")]
        efforts = (texts(listed[0], "supportedEffortLevels") if listed else None) or EFFORTS
        return (
            ConfigOption("model", "Model", self.model, models, open_ended=True),
            ConfigOption("effort", "Effort", self.effort, {level: level.capitalize() for level in efforts}),
            ConfigOption("mode", "Mode", self.mode, _MODES),
        )

    def changed(self) -> InfoChanged:
        return InfoChanged({"model": self.resolved} if self.resolved else {}, {"config_options": self.options()})
