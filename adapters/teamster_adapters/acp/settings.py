"""The settings that an ACP agent advertises: config options, and the older `modes` and `models`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from teamster.model.agents import Capabilities, Capability, ConfigOption, ModelInfo, SlashCommand
from teamster.wire.fields import get, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.signals import InfoChanged

_IDS_BY_CATEGORY = {"model": "model", "mode": "mode", "thought_level": "effort"}


class Settings:
    def __init__(self) -> None:
        self.options: dict[str, ConfigOption] = {}
        self.commands: tuple[SlashCommand, ...] | None = None
        self.asking_modes: Mapping[str, str] | None = None
        """The modes on offer, each with the agent's id for it. None offers all, under the agent's ids."""
        self.capabilities: Callable[[], set[Capability]] | None = None
        """Called again at each change, since an agent lists its commands after the session has opened."""
        self._wire_ids: dict[str, str] = {}
        self._model_descriptions: dict[str, str] = {}

    def read(self, result: Frame) -> None:
        """Take in a session's opening result, or an update that lists its config options."""
        if models := mappings(result, "models", "availableModels"):
            self._add("model", "Model", maybe_text(result, "models", "currentModelId"), models, "modelId")
        if modes := mappings(result, "modes", "availableModes"):
            self._add("mode", "Mode", maybe_text(result, "modes", "currentModeId"), modes, "id")
        for option in mappings(result, "configOptions"):
            id = _IDS_BY_CATEGORY.get(text(option, "category"), text(option, "id"))
            self._wire_ids[id] = text(option, "id")
            groups = mappings(option, "options")
            choices = [choice for group in groups for choice in mappings(group, "options") or [group]]
            self._add(id, text(option, "name"), maybe_text(option, "currentValue"), choices, "value")

    def _add(self, id: str, name: str, value: str | None, choices: list[Frame], key: str) -> None:
        labels = {text(each, key): text(each, "name") for each in choices}
        if id == "mode" and self.asking_modes is not None:
            labels = {shown: labels[mode] for shown, mode in self.asking_modes.items() if mode in labels}
            value = value and self._shown_mode(value)
        self.options[id] = ConfigOption(id, name, value, labels)
        if id == "model":
            self._model_descriptions = {text(each, key): text(each, "description") for each in choices}

    def _shown_mode(self, wire_id: str) -> str:
        return next((shown for shown, mode in (self.asking_modes or {}).items() if mode == wire_id), wire_id)

    def value(self, id: str) -> str | None:
        return self.options[id].value if id in self.options else None

    def note_mode(self, wire_id: str) -> None:
        self.note("mode", self._shown_mode(wire_id))

    def read_commands(self, update: Frame) -> None:
        self.commands = tuple(
            SlashCommand(text(entry, "name"), text(entry, "description"), text(get(entry, "input"), "hint"))
            for entry in mappings(update, "availableCommands")
        )

    def note(self, id: str, value: str) -> None:
        if id in self.options:
            self.options[id] = replace(self.options[id], value=value)

    def change(self, id: str, value: str) -> tuple[str, Frame]:
        """The method and parameters that set an option."""
        if id == "mode" and self.asking_modes:
            value = self.asking_modes.get(value, value)
        if id in self._wire_ids:
            return "session/set_config_option", {"configId": self._wire_ids[id], "value": value}
        return f"session/set_{id}", {f"{id}Id": value}

    def as_signal(self) -> InfoChanged:
        model = self.options.get("model")
        choices = model.choices if model else {}
        details: dict[str, object] = {
            "config_options": tuple(self.options.values()),
            "models": tuple(ModelInfo(id, name, self._model_descriptions.get(id, "")) for id, name in choices.items()),
            "commands": self.commands or (),
        }
        if self.capabilities:
            details["capabilities"] = Capabilities(frozenset(self.capabilities()))
        return InfoChanged({"model": model.value if model else None}, details)
