"""The current model, effort and mode, and which calls Claude Code asks about."""

from teamster.model.agents import ConfigOption
from teamster.model.tools import ToolKind
from teamster.wire.fields import get, mapping, mappings, maybe_text, text, texts
from teamster.wire.framing import Frame
from teamster.wire.signals import InfoChanged
from teamster_adapters.claude import tools

EFFORTS = ("low", "medium", "high", "xhigh", "max")
# Claude Code's other modes decide without asking, which would go round teamster's gate.
_MODES = {"default": "Default", "plan": "Plan"}
_ASKED = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.FETCH, ToolKind.MCP})


class Settings:
    def __init__(self, model: str | None, guarded: bool) -> None:
        self.model = model or "default"
        """The model as it was chosen, so an alias stays an alias. `resolved` is the full id."""
        self.resolved: str | None = None
        self.effort: str | None = None
        self.mode = "default"
        self.gated = frozenset(ToolKind) if guarded else _ASKED
        self._guarded = guarded
        self._models: list[Frame] = []

    def read_hello(self, hello: Frame) -> None:
        """Read the reply to `initialize`."""
        self._models = mappings(hello, "models")
        self.mode = text(hello, "current_permission_mode") or self.mode
        if self.model == "default":  # the user's own settings may name another, which then shows as a change
            default = next((entry for entry in self._models if entry.get("value") == "default"), {})
            self.resolved = maybe_text(default, "resolvedModel")

    def lists(self, model: str) -> bool:
        """Whether `model` is an alias or an alias's target. The list also echoes any name that was given at launch."""
        names = [{text(entry, "value"), text(entry, "resolvedModel")} for entry in self._models]
        return any(model in pair and len(pair) == 2 for pair in names)

    def note_model(self, model: str) -> None:
        """Note the full id that Claude Code reports. A new id means that something else changed the model."""
        if model:
            if self.resolved not in (None, model):
                self.model = model
            self.resolved = model

    def read_report(self, report: Frame) -> None:
        """Read the reply to `get_settings`."""
        self.note_model(text(report, "applied", "model"))
        self.effort = maybe_text(report, "applied", "effort")
        if not self._guarded:
            self.gated = _still_asked(mapping(report, "effective"))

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
        details = {"config_options": self.options(), "gated": self.gated}
        return InfoChanged({"model": self.resolved} if self.resolved else {}, details)


def _still_asked(settings: Frame) -> frozenset[ToolKind]:
    """The kinds of which no rule, hook or sandbox of the user's approves any call."""
    if get(settings, "hooks", "PreToolUse") or get(settings, "hooks", "PermissionRequest"):
        return frozenset()
    allowed = {tools.kind_of(rule.partition("(")[0]) for rule in texts(settings, "permissions", "allow")}
    if ToolKind.EXECUTE in allowed or get(settings, "sandbox", "enabled"):
        allowed |= {ToolKind.EXECUTE, ToolKind.EDIT}
    return _ASKED - allowed
