"""Add an agent that has a protocol of its own: here, a few lines of Python that shout each prompt back."""

import asyncio
import sys
from collections.abc import Iterable

from teamster import Agent, Answer, Profile, Runtime, SessionInfo, StopReason, UnsupportedFeature
from teamster.wire import signals
from teamster.wire.adapter import Adapter, Message
from teamster.wire.framing import Frame

SHOUTER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    print(json.dumps({"said": asked["text"].upper()}))
    print(json.dumps({"done": asked["id"]}), flush=True)
"""


class ShouterAdapter(Adapter):
    async def open(self, resume: str | None) -> SessionInfo:
        options = self.options
        if resume:  # teamster then opens it afresh and replays the conversation, if it knows it
            raise UnsupportedFeature(self.agent.id, "resume")
        for name in ("model", "config_home"):
            if getattr(options, name):
                raise UnsupportedFeature(self.agent.id, name)
        await self.link.launch([*self.profile.args, *options.args], self.environment())
        return SessionInfo(self.agent, options.cwd)

    def decode(self, frame: Frame) -> Iterable[signals.Signal]:
        match frame:
            case {"said": str(text)}:
                yield signals.Text(text)
            case {"done": str(prompt_id)}:
                yield signals.TurnDone(prompt_id, StopReason.COMPLETED)
            case _:
                yield signals.unknown("frame", frame)

    def prompt(self, message: Message) -> None:
        self.link.send({"id": message.id, "text": message.text})

    def interrupt(self) -> None:
        """Its turns end at once, so there is nothing to stop."""

    def answer(self, request_id: str, answer: Answer) -> None:
        """It has no tools, so it never asks."""


async def main() -> None:
    profile = Profile(id="shouter", name="Shouter", adapter=ShouterAdapter, args=("-c", SHOUTER))
    async with Runtime(profiles=[profile]) as runtime:
        session = await runtime.open(Agent.at("shouter", sys.executable), cwd=".")
        result = await session.run("hello")
    assert result.text == "HELLO"
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
