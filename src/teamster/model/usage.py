"""Tokens and cost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Usage:
    """What was used. A figure that the agent does not report is None, never 0."""

    input_tokens: int | None = None
    """Without the tokens read from or written to the cache."""
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            _add(self.input_tokens, other.input_tokens),
            _add(self.output_tokens, other.output_tokens),
            _add(self.cache_read_tokens, other.cache_read_tokens),
            _add(self.cache_write_tokens, other.cache_write_tokens),
            _add(self.cost_usd, other.cost_usd),
            self.cost_estimated or other.cost_estimated,
        )


def _add(left: _Number | None, right: _Number | None) -> _Number | None:
    return right if left is None else left if right is None else left + right
