"""The commands of a Claude Code session."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from teamster.model.agents import AuthKind, AuthStatus, SessionInfo
from teamster.model.errors import (
    AuthRequired,
    InvalidConfiguration,
    ProcessExited,
    ProtocolFailed,
    ResumeFailed,
    TurnFailed,
    UnsupportedFeature,
)
from teamster.model.events import HistoryChange, HistoryChanged
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.host_tools import HOST_SERVER
from teamster.model.options import Purpose
from teamster.model.requests import Answer
from teamster.model.tools import ToolCall
from teamster.model.turns import StopReason
from teamster.model.usage import PlanUsage
from teamster.wire.adapter import Adapter, Message, PastTurn, Setup
from teamster.wire.fields import get, mapping, maybe_text, text
from teamster.wire.framing import Frame, parse
from teamster.wire.signals import Signal, TurnDone
from teamster_adapters.claude import control, details, gate, host, launch, project, results, schemas
from teamster_adapters.claude.decode import Decoder
from teamster_adapters.claude.turns import Prompted, Transcript


class ClaudeAdapter(Adapter):
    honours = frozenset(
        {"generate", "project_settings", "inherit_mcp", "instructions", "system_prompt", "builtin_tools", "fork_at"}
        | {"mcp_timeout"}
    )
    mcp_transports = frozenset({"stdio", "http", "sse"})
    rolls_back_commands = False
    reports_each_call = True
    provider_apis = ("anthropic",)
    has_default_model = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._decoder = Decoder(self.options, Transcript())
        self._request_ids = map("r{}".format, itertools.count(1))
        self._forks: dict[str, tuple[str, list[str]]] = {}
        """For the token of a fork, its origin and the arguments that made it."""

    def take_over(self, earlier: Self) -> None:
        self._decoder, self._forks = Decoder(self.options, earlier._decoder.turns.transcript), earlier._forks

    async def open(self, resume: str | None) -> SessionInfo:
        if resume is None:
            # The id shows on the wire only with the first turn, so the adapter chooses one.
            token = str(uuid4())
            return await self._start(token, None, [f"--session-id={token}"])
        try:
            return await self._start(resume, resume, [f"--resume={resume}"])
        except ResumeFailed:
            if resume not in self._forks:
                raise
        return await self._start(resume, *self._forks[resume])  # a fork is saved only with its first turn

    async def fork(self, token: str, at: str | None) -> SessionInfo:
        copy = str(uuid4())
        history = [f"--resume={token}", "--fork-session", f"--session-id={copy}"]
        self._forks[copy] = token, [*history, f"--resume-session-at={at}"] if at else history
        return await self._start(copy, *self._forks[copy])

    async def _start(self, token: str, origin: str | None, history: list[str]) -> SessionInfo:
        options = self.options
        own = launch.arguments(options, self.link, await project.load(options, self.link))
        args = [*self.profile.args, *history, *own, *self.agent.args, *options.args]
        if options.guarded and "--bare" in args:
            raise UnsupportedFeature(self.agent.id, "--bare under rules", "it drops the hook that shows us each call")
        await self.link.launch(args, self.environment() | launch.environment(options, self.link.env))
        transcript = self._decoder.turns.transcript if origin else Transcript()
        decoder = self._decoder = Decoder(options, transcript, resumed=origin is not None)
        decoder.requests["mcp_message"] = host.HostServer(options.tools, self.link).receive
        decoder.structured = schemas.fits(options.output_schema)
        params: Frame = {"hooks": gate.HOOKS} if options.guarded else {}
        if decoder.structured:
            params["jsonSchema"] = options.output_schema
        try:
            hello = await self._control("initialize", **params)
        except ProcessExited as error:
            if decoder.startup_reason in results.LOGIN_REFUSALS:
                raise AuthRequired(self.agent.id, self.profile.login, decoder.startup_error or "") from error
            if origin and decoder.startup_error and decoder.startup_reason in results.RESUME_REFUSALS:
                raise ResumeFailed(self.agent.id, origin, decoder.startup_error) from error
            raise
        auth = details.details_from(hello, self.profile.login, decoder.settings).auth
        # On a subscription, each request for the totals would also fetch the quotas from Anthropic.
        decoder.meter.polls = options.budget is not None and auth.kind != AuthKind.SUBSCRIPTION
        await self._learn_settings(auth)
        if options.mcp_servers or options.tools:
            await self._add_servers()
        if origin:
            self.link.send(control.ask_for_usage())  # for the cost so far
        about = details.details_from(hello, self.profile.login, decoder.settings)
        return SessionInfo(self.agent, options.cwd, about, token, decoder.settings.resolved or options.model)

    async def _add_servers(self) -> None:
        # Not `--mcp-config`, which expands `${NAME}` in a secret and does not say why a server failed.
        servers = {name: launch.server_config(server) for name, server in self.options.mcp_servers.items()}
        if self.options.tools:
            servers[HOST_SERVER] = host.SERVER
        errors = mapping(await self._control("mcp_set_servers", servers=servers), "errors")
        for name in errors:
            self.link.emit(*self._decoder.calls.server_failed(name, text(errors, name)))

    async def _learn_settings(self, auth: AuthStatus) -> None:
        model, purpose = self.options.model, self.options.purpose
        if model and auth.logged_in and not self._decoder.settings.lists(model):
            reply = await self._call("set_model", model=model)  # `--model` takes any name unchecked
            if reply.get("error_code") == "not_found":  # any other trouble is for the first turn to report
                raise self._refused("model", model, text(reply, "error"))
        if purpose == Purpose.PROBE:
            await self._read_settings()
        elif purpose == Purpose.SESSION:
            self.link.send(control.ask_for_settings())

    async def _read_settings(self) -> Frame:
        request = control.ask_for_settings()
        return mapping(await self.link.call(request["request_id"], request), "response")

    async def auth(self) -> AuthStatus:
        if self.options.args or self.options.record_wire or self.options.provider:  # these apply only to a launch
            return await super().auth()
        status = await self.link.run(["auth", "status", "--json"], self.environment())
        return details.auth_from_status(parse(status.stdout.encode()), self.profile.login)

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.claude import saved

        return await saved.conversations(self, cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.claude import saved

        return await saved.read(self, token)

    def decode(self, frame: Frame) -> Iterable[Signal]:
        return self._decoder.decode(frame)

    def delta_keys(self, frame: Frame) -> Sequence[str]:
        if text(frame, "event", "type") != "content_block_delta":
            return ()
        return "thinking" if text(frame, "event", "delta", "type") == "thinking_delta" else "text", "uuid"

    def refusal(self, frame: Frame) -> Frame | None:
        id = text(frame, "request_id") if frame.get("type") == "control_request" else ""
        return control.refusal(id, "The request could not be read.") if id else None

    def prompt(self, message: Message) -> None:
        command = message.text.split(maxsplit=1)[0] if message.text.startswith("/") and not message.literal else ""
        self._decoder.turns.current = Prompted(message.id, command)
        self.link.send(control.user_message(message))

    def steer(self, message: Message) -> None:
        self._decoder.turns.steering(message.id)
        self.link.send(control.user_message(message))

    def interrupt(self) -> None:
        # Without `cancel_queued`, a prompt that has not started yet would still run in full.
        self.link.send(control.request(next(self._request_ids), "interrupt", cancel_queued=True))

    def answer(self, request_id: str, answer: Answer) -> None:
        self.link.send(self._decoder.gate.answer(request_id, answer))

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        return self._decoder.gate.rewrite(request_id, input)

    def takes_schema(self, schema: Mapping[str, Any]) -> bool:
        return self._decoder.structured and schema == self.options.output_schema

    async def configure(self, id: str, value: str) -> None:
        settings = self._decoder.settings
        if id == "model":
            reply = await self._call("set_model", model=value)
        elif id == "mode":
            reply = await self._call("set_permission_mode", mode=value)
        else:
            reply = await self._call("apply_flag_settings", settings={"effortLevel": value})
        if reply.get("subtype") == "error":
            raise self._refused(id, value, text(reply, "error"))
        if id == "model":
            settings.model, settings.resolved = value, maybe_text(reply, "response", "model")
        if id == "mode":
            settings.mode = value
        else:
            # Claude Code acknowledges even an effort that it ignores, and each model has its own effort.
            pinned = launch.EFFORT_VARIABLE in mapping(await self._read_settings(), "effective", "env")
            if id == "effort" and pinned:  # by the `env` of a settings file
                await self._control("apply_flag_settings", settings={"env": {launch.EFFORT_VARIABLE: value}})
                await self._read_settings()
        self.link.emit(settings.changed())
        if id == "effort" and settings.effort != value:
            raise self._refused(id, value, f"it uses {settings.effort or 'no'} effort with {settings.resolved}")

    def _refused(self, id: str, value: str, reason: str) -> InvalidConfiguration:
        return InvalidConfiguration(f"{id}: {self.agent.id} refused {value!r}: {reason}", option=id)

    async def compact(self) -> None:
        id = str(uuid4())
        self._decoder.turns.current = Prompted(id, "/compact", awaited=True)
        ending: TurnDone = (await self.link.call(id, control.user_message(Message(id, "/compact"))))["ending"]
        if ending.stop != StopReason.COMPLETED:
            raise TurnFailed(f"{self.agent.id}: {ending.error.message if ending.error else 'it did not compact'}")

    async def rollback(self, dropped: Sequence[PastTurn], last_kept: PastTurn | None, files: bool) -> None:
        transcript = self._decoder.turns.transcript
        prompts = [turn.id for turn in dropped if turn.id in transcript.messages]
        if not prompts:
            return
        checkpoint = await self._first_checkpoint(prompts) if files else None
        # Claude Code refuses to drop a later message that the caller may not have seen.
        reply = await self._control(
            "rewind_conversation", target_message_uuid=prompts[0], last_seen_user_message_uuid=transcript.messages[-1]
        )
        if text(reply, "error") == "target not found":
            # 2.1.358 forgets the messages before an automatic compaction, so the engine has to replay the kept turns.
            raise UnsupportedFeature(self.agent.id, "rollback", "it has compacted those turns")
        if not reply.get("rewound"):
            raise TurnFailed(f"{self.agent.id} could not roll back: {text(reply, 'error') or text(reply, 'reason')}")
        transcript.cut(transcript.messages.index(prompts[0]), last_kept.fork_point if last_kept else None)
        if checkpoint and (refusal := await self._rewind_files(checkpoint, dry_run=False)):
            self.link.emit(HistoryChanged(HistoryChange.ROLLBACK, tuple(turn.id for turn in dropped)))
            raise TurnFailed(f"{self.agent.id} rolled the turns back, but not their files: {refusal}")

    async def _first_checkpoint(self, prompts: list[str]) -> str:
        for prompt in prompts:  # a slash command may have none
            if not (refusal := await self._rewind_files(prompt, dry_run=True)):
                return prompt
        raise TurnFailed(f"{self.agent.id} could not roll back the files: {refusal}")

    async def _rewind_files(self, prompt: str, dry_run: bool) -> str | None:
        """Restore the files to how they were before `prompt`. Returns the reason if Claude Code cannot."""
        reply = await self._call("rewind_files", user_message_id=prompt, dry_run=dry_run)
        if get(reply, "response", "canRewind"):
            return None
        return text(reply, "error") or text(reply, "response", "error") or "it gave no reason"

    async def plan_usage(self) -> PlanUsage:
        usage = self._decoder.quotas.from_report(await self._control("get_usage", skip_behaviors=True))
        if usage is None:
            raise UnsupportedFeature(self.agent.id, "plan_usage", "it reports no quotas for this login")
        return usage

    async def farewell(self) -> None:
        # On EOF alone Claude Code would finish its turn and wait for background commands.
        self.link.send(control.request(next(self._request_ids), "end_session"))

    async def _call(self, subtype: str, **fields: Any) -> Frame:
        id = next(self._request_ids)
        return await self.link.call(id, control.request(id, subtype, **fields))

    async def _control(self, subtype: str, **fields: Any) -> Frame:
        reply = await self._call(subtype, **fields)
        if reply.get("subtype") == "error":
            raise ProtocolFailed(self.agent.id, f"refused {subtype}: {text(reply, 'error')}")
        return mapping(reply, "response")
