"""For mypy, which .ci/run gives this file: `output=` is typed through to the result."""

from typing import assert_type

from pydantic import BaseModel

import teamster
from teamster import sync


class Review(BaseModel):
    score: int


async def awaited(runtime: teamster.Runtime, session: teamster.Session) -> None:
    assert_type(await runtime.generate("go"), str)
    assert_type(await runtime.generate("go", output=list[int]), list[int])
    assert_type((await session.run("go", output=Review)).output, Review)
    async with session.stream("go", output=Review) as turn:
        assert_type(turn.result.output, Review)


def blocking(runtime: sync.Runtime, session: sync.Session) -> None:
    assert_type(runtime.generate("go"), str)
    assert_type(runtime.generate("go", output=list[int]), list[int])
    assert_type(session.run("go", output=Review).output, Review)
    with session.stream("go", output=Review) as turn:
        assert_type(turn.result.output, Review)
