"""Complete slash commands and their arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from teamster.engine.session import Session
from teamster.model.options import Permissions


class SlashCompleter(Completer):
    def __init__(self, session: Session, agents: Sequence[str]) -> None:
        self._session = session
        self._agents = agents

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if not document.text.startswith("/"):
            return
        command, space, typed = document.text_before_cursor.rpartition(" ")
        for word, about in (self._arguments(command) if space else self._commands()).items():
            if word.startswith(typed) and word.isprintable():
                yield Completion(word, -len(typed), display_meta=about)

    def _commands(self) -> Mapping[str, str]:
        commands = sorted(self._session.info.details.commands, key=lambda each: each.name)
        return {f"/{each.name}": each.description for each in commands}

    def _arguments(self, command: str) -> Mapping[str, str]:
        match command:
            case "/agent" | "/agents":
                return dict.fromkeys(self._agents, "")
            case "/permissions":
                return dict.fromkeys(map(str, Permissions), "")
            case "/model":
                return {model.id: model.description for model in self._session.info.details.models}
        return {}
