"""The commands of a Claude Code session."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

from teamster.model.agents import AuthStatus, SessionInfo
from teamster.model.errors import ProcessExited, ProtocolFailed, ResumeFailed
from teamster.model.requests import Answer
from teamster.wire.adapter import Adapter, Message, Setup
from teamster.wire.fields import mapping, text
from teamster.wire.framing import Frame, parse
from teamster.wire.signals import Signal
from teamster_adapters.claude import control, details, launch
from teamster_adapters.claude.decode import Decoder


class ClaudeAdapter(Adapter):
    honours = frozenset({"generate", "project_settings", "instructions"})

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._decoder = Decoder()
        self._request_ids = map("r{}".format, itertools.count(1))

    async def open(self, resume: str | None) -> SessionInfo:
        # The id shows on the wire only with the first turn, so we choose it.
        token = resume or str(uuid4())
        history = f"--resume={token}" if resume else f"--session-id={token}"
        args = [*self.profile.args, history, *launch.arguments(self.options, self.link)]
        await self.link.launch([*args, *self.agent.args, *self.options.args], self.environment())
        self._decoder = Decoder()
        try:
            hello = await self._control("initialize")
        except ProcessExited as error:
            if resume and self._decoder.startup_error:
                raise ResumeFailed(self.agent.id, resume, self._decoder.startup_error) from error
            raise
        about = details.details_from(hello, self.profile.login, self.options.model)
        return SessionInfo(self.agent, self.options.cwd, about, token, self.options.model)

    async def auth(self) -> AuthStatus:
        if self.options.args or self.options.record_wire:  # these are for the wire, which the short cut skips
            return await super().auth()
        status = await self.link.run(["auth", "status", "--json"], self.environment())
        return details.auth_from_status(parse(status.stdout.encode()), self.profile.login)

    def decode(self, frame: Frame) -> Iterable[Signal]:
        return self._decoder.decode(frame)

    def prompt(self, message: Message) -> None:
        self._decoder.prompted(message.id)
        frame: Frame = {"type": "user", "uuid": message.id, "message": {"role": "user", "content": message.text}}
        self.link.send(frame | {"client_composed": True} if message.literal else frame)

    def interrupt(self) -> None:
        # Without `cancel_queued`, a prompt that has not started yet would still run in full.
        self.link.send(control.request(next(self._request_ids), "interrupt", cancel_queued=True))

    def answer(self, request_id: str, answer: Answer) -> None:
        input = self._decoder.asked.pop(request_id, {})
        self.link.send(control.response(request_id, control.decision(answer, input)))

    async def farewell(self) -> None:
        # On EOF alone it would finish its turn and wait for background commands.
        self.link.send(control.request(next(self._request_ids), "end_session"))

    async def _control(self, subtype: str, **fields: Any) -> Frame:
        id = next(self._request_ids)
        reply = await self.link.call(id, control.request(id, subtype, **fields))
        if reply.get("subtype") == "error":
            raise ProtocolFailed(self.agent.id, f"refused {subtype}: {text(reply, 'error')}")
        return mapping(reply, "response")
