"""Complete slash commands and their arguments."""

from collections.abc import Iterator, Mapping, Sequence

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from teamster import Permissions, Session


class SlashCompleter(Completer):
    def __init__(self, session: Session, agents: Sequence[str]) -> None:
        self._session = session
        self._agents = agents

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if not document.text.startswith("/"):
            return
        command, space, typed = document.text_before_cursor.rpartition(" ")
        for word, about in self._words(command + space).items():
            if word.startswith(typed) and word.isprintable():
                yield Completion(word, -len(typed), display_meta=about)

    def _words(self, before: str) -> Mapping[str, str]:
        """The words that may follow the text `before`, each with its description."""
        details = self._session.info.details
        match before:
            case "":
                return dict(sorted((f"/{each.name}", each.description) for each in details.commands))
            case "/agent " | "/agents ":
                return dict.fromkeys(self._agents, "")
            case "/permissions ":
                return dict.fromkeys(map(str, Permissions), "")
            case "/model ":
                return {model.id: model.description for model in details.models}
        return {}
