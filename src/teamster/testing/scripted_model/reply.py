"""What the model answers, in no vendor's shape."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from teamster.testing.scripted_model.request import Json
from teamster.testing.steps import Say, Think


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    input: Json


Piece = Say | Think | Call


@dataclass(frozen=True, slots=True)
class Tokens:
    """What one model call uses. `input` leaves out `cache_read`."""

    input: int = 100
    cache_read: int = 20
    output: int = 10

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read

    @property
    def total(self) -> int:
        return self.prompt + self.output


@dataclass(frozen=True, slots=True)
class Reply:
    pieces: Iterable[Piece]
    """Lazy: taking the next one may wait, or raise `Refusal`."""
    tokens: Tokens = Tokens()


class Refusal(Exception):
    """The request is answered with an HTTP error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The pieces with each run of deltas made into one, for a response that is not streamed."""
    whole: list[Piece] = []
    for piece in pieces:
        last = whole[-1] if whole else None
        if isinstance(piece, Say | Think) and isinstance(last, Say | Think) and type(last) is type(piece):
            whole[-1] = type(piece)(last.text + piece.text)
        else:
            whole.append(piece)
    return whole
