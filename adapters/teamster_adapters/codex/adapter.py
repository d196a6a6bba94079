"""The commands of a Codex session."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from teamster.model.agents import AgentDetails, AuthKind, AuthStatus, SessionInfo
from teamster.model.errors import (
    AuthRequired,
    InvalidConfiguration,
    ProtocolFailed,
    ResumeFailed,
    TurnFailed,
)
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.options import Purpose
from teamster.model.requests import Answer
from teamster.model.tools import ToolCall, ToolKind
from teamster.model.turns import StopReason
from teamster.model.usage import PlanUsage
from teamster.wire import jsonrpc, signals
from teamster.wire.adapter import Adapter, Message, PastTurn, Setup
from teamster.wire.fields import mapping, maybe_text, text
from teamster.wire.framing import Frame
from teamster.wire.jsonrpc import RpcError
from teamster.wire.signals import Signal, Text
from teamster_adapters.codex import details, hook, launch, project, provider, quotas, results, schemas
from teamster_adapters.codex.decode import TEXT_DELTA, Decoder
from teamster_adapters.codex.gate import Gate
from teamster_adapters.codex.rpc import Rpc
from teamster_adapters.codex.turns import Turns
from teamster_adapters.gating.listener import CALLED, HookListener

_UNWANTED = ["turn/diff/updated", "thread/status/changed", "remoteControl/status/changed", "hook/started"]


class CodexAdapter(Adapter):
    honours = frozenset(
        {"generate", "project_settings", "inherit_mcp", "system_prompt", "builtin_tools", "fork_at", "instructions"}
        | {"mcp_timeout"}
    )
    mcp_transports = frozenset({"stdio", "http"})
    reports_each_call = True
    provider_apis = ("openai_responses",)
    has_default_model = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._rpc = Rpc(self.link)
        self._listener = HookListener(self.link, self.options.max_line_bytes, lambda id: self._gate.hung_up(id))
        self._settings = details.Settings({}, "", None)
        self._instructed: str | None = None
        """The thread that has been given our instructions."""
        self._forget_process()

    def _forget_process(self) -> None:
        self._read_only_sandbox: Frame | None = None
        """The sandbox for read-only turns, in a thread whose other turns have none."""
        self._decoder = Decoder()
        self._root = self._decoder.root
        self._quotas = quotas.Quotas(self.link, self._rpc)
        self._turns = Turns(self.link, self._rpc, self._decoder, self._quotas)
        self._gate = Gate(self.link, self.options, self._rpc, self._listener, self._decoder)

    async def open(self, resume: str | None) -> SessionInfo:
        return await self._open("thread/resume", threadId=resume) if resume else await self._open("thread/start")

    async def fork(self, token: str, at: str | None) -> SessionInfo:
        return await self._open("thread/fork", threadId=token, lastTurnId=at)

    async def project_denials(self) -> Sequence[str]:
        return await project.denials(self.options, self.link)

    async def auth(self) -> AuthStatus:
        await self._launch()
        return await self._account()

    async def _launch(self) -> str | None:
        """Start and initialize Codex, and return its version."""
        in_session = self.options.purpose == Purpose.SESSION
        gate = hook.setting(await self._hook_line(), self.options.guarded) if in_session else None
        args = [*self.agent.args, *self.options.args, *launch.arguments(self.options, gate)]
        placeholder = await project.placeholder(self.options, self.link)
        env = self.environment() | provider.environment(self.options)
        if self.options.purpose == Purpose.GENERATE:
            from teamster_adapters.codex import catalog

            args += await catalog.without_tools(self.link, args, env)
        await self.link.launch([*self.profile.args, *args], env | (hook.environment(self.link) if in_session else {}))
        self._gate.closed = True
        self._forget_process()
        self._decoder.placeholder = placeholder
        client = {"name": "teamster", "version": "0"}
        wanted = {"experimentalApi": True, "optOutNotificationMethods": _UNWANTED}
        hello = await self._call("initialize", clientInfo=client, capabilities=wanted)
        self.link.send({"method": "initialized"})
        found = re.search(r"/(\S+)", text(hello, "userAgent"))
        return found[1] if found else None

    async def _hook_line(self, *more: str) -> str:
        on_windows = os.name == "nt" and not self.options.launcher
        return hook.shell_line([*await self._listener.command(), *more], on_windows)

    async def _account(self) -> AuthStatus:
        try:
            auth = details.auth_from(await self._call("account/read", refreshToken=False), self.profile.login)
        except AuthRequired:
            return AuthStatus(False, None, self.profile.login)
        self._quotas.readable = auth.kind == AuthKind.SUBSCRIPTION
        return auth

    async def _open(self, method: str, **source: str | None) -> SessionInfo:
        options, cwd = self.options, str(self.options.cwd)
        role = provider.role_file(options, self.link)
        version = await self._launch()
        auth = await self._account()
        user = mapping(await self._call("config/read", cwd=cwd), "config")
        listing = await self._call("model/list", includeHidden=True)
        settings_of = partial(details.Settings.of, listing, any_model=options.provider is not None)
        self._settings = settings_of(text(user, "model"), maybe_text(user, "model_reasoning_effort"))
        gated = details.GUARDED if options.guarded else details.EDITS | {ToolKind.EXECUTE}
        if options.purpose != Purpose.PROBE and auth.logged_in is not False:
            in_session = options.purpose == Purpose.SESSION
            trust = hook.trust(await self._call("hooks/list", cwds=[cwd]), options.guarded) if in_session else {}
            if trust:
                self._gate.can_rewrite = await hook.check(self._rpc, await self._hook_line("--check"), options.cwd)
            params = launch.thread(options, user, trust, await project.instructions(options, self.link, user))
            params["config"] |= provider.subagents(role, user)
            opened = await self._open_thread(method, params, source, provider.present(user, self._settings.model))
            self._settings = settings_of(text(opened, "model"), maybe_text(opened, "reasoningEffort"))
            if trust:
                await self._set_sandbox(user)
            else:  # the sandbox stays read-only, but a command that the user's rules allow runs unasked, and may write
                gated = frozenset()
            if source:  # the thread may have been left in plan mode
                await self._call("thread/settings/update", threadId=self._root.id, **self._settings.update())
        settings = self._settings
        about = AgentDetails(version, auth, details.capabilities(auth), gated, settings.options(), settings.models())
        return SessionInfo(self.agent, options.cwd, about, self._root.id or None, settings.model or None)

    async def _set_sandbox(self, user: Frame) -> None:
        """Codex cannot lift its sandbox for one call or within a turn, so allowed calls need a thread without one."""
        if self.options.has_read_only_sandbox and not text(user, "default_permissions"):
            # A sandbox that can write makes folders in `cwd` to mount on, which fails inside ours (0.177.3).
            user = {"sandbox_mode": "read-only"}
        if not launch.chose_sandbox(user):
            with contextlib.suppress(RpcError):  # an administrator may forbid it
                await self._rpc.call("thread/settings/update", threadId=self._root.id, **launch.NO_SANDBOX)
                self._decoder.requests.sandboxed = False
                self._read_only_sandbox = launch.sandbox({}) | {"approvalPolicy": "on-request"}
                return
        await self._call("thread/settings/update", threadId=self._root.id, **launch.sandbox(user))

    async def _open_thread(
        self, method: str, params: Frame, source: dict[str, str | None], moved: Frame | None = None
    ) -> Frame:
        """`moved` puts a copy of a thread on the present provider, if Codex will not continue the thread itself."""
        token = source.get("threadId")
        try:
            opened = await self._rpc.call(method, **params, **source, **({"excludeTurns": True} if token else {}))
        except RpcError as error:
            if token and moved and provider.holds_back(str(error)):
                return await self._open_thread("thread/fork", params | moved, source)
            if token and not results.login_lapsed(str(error)):
                raise ResumeFailed(self.agent.id, token, str(error)) from error
            raise self._refused(method, error) from error
        self._root.id = text(opened, "thread", "id")
        if not self._root.id:
            raise ProtocolFailed(self.agent.id, f"its answer to {method} names no thread")
        if token and token != self._instructed and (words := params.get("developerInstructions")):
            # A thread that has a history ignores `developerInstructions`.
            item = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": words}]}
            await self._call("thread/inject_items", threadId=self._root.id, items=[item])
        self._instructed = self._root.id
        return opened

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        from teamster_adapters.codex import saved

        return await saved.conversations(self, cwd, limit)

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        from teamster_adapters.codex import saved

        return await saved.read(self, token)

    def decode(self, frame: Frame) -> Iterable[Signal]:
        try:  # nearly every frame is a text delta
            if frame["method"] == TEXT_DELTA:
                params, root = frame["params"], self._root
                delta, id = params["delta"], params["itemId"]
                if type(delta) is str and delta and id in root.began and params["threadId"] == root.id:
                    return (Text(delta, id),)
        except (KeyError, TypeError):
            pass
        method, params = text(frame, "method"), mapping(frame, "params")
        if not method:
            return self._turns.response(frame) if type(frame.get("id")) is int else (signals.unknown("frame", frame),)
        if method == CALLED:
            self.link.spawn(partial(self._gate.ask, frame["id"], params))
            return ()
        if method == quotas.UPDATED:
            return self._quotas.updated(params)
        thread = self._decoder.thread(text(params, "threadId"))
        if method == "turn/started":
            return self._turns.started(thread, mapping(params, "turn"))
        if method == "turn/completed":
            return self._turns.completed(thread, mapping(params, "turn"))
        return self._decoder.decode(method, frame, thread)

    def delta_keys(self, frame: Frame) -> Sequence[str]:
        return ("delta", "emittedAtMs") if text(frame, "method").lower().endswith("delta") else ()

    def refusal(self, frame: Frame) -> Frame | None:
        return jsonrpc.unreadable(frame)

    def prompt(self, message: Message) -> None:
        more: Frame = {"outputSchema": schemas.strict(message.schema)} if message.schema else {}
        if self.options.purpose == Purpose.GENERATE:
            more["environments"] = []  # with none, commands and patches are refused
        requests = self._decoder.requests
        if self._read_only_sandbox and (message.read_only or requests.sandboxed):  # a turn's choice outlasts the turn
            more |= self._read_only_sandbox if message.read_only else launch.NO_SANDBOX
            requests.sandboxed = message.read_only
        self._turns.prompt(message, **more)

    def takes_schema(self, schema: Mapping[str, Any]) -> bool:
        return schemas.strict(schema) is not None

    def steer(self, message: Message) -> None:
        self._turns.steer(message)

    def interrupt(self) -> None:
        self._turns.interrupt()

    def answer(self, request_id: str, answer: Answer) -> None:
        if reply := self._decoder.requests.steering_reply(request_id, answer):
            self._turns.steer(Message(request_id, reply))
        elif request_id in self._gate.held:
            self._gate.answer(request_id, answer)
        else:
            self.link.emit(*self._decoder.requests.answered(request_id, answer))

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        return self._gate.rewrite(request_id, input)

    async def configure(self, id: str, value: str) -> None:
        settings = self._settings.changed(id, value)
        try:
            if self._root.id:
                await self._rpc.call("thread/settings/update", threadId=self._root.id, **settings.update())
        except RpcError as error:
            raise InvalidConfiguration(f"{id}: {self.agent.id} refused {value!r}: {error}", option=id) from error
        self._settings = settings
        self.link.emit(signals.InfoChanged({"model": settings.model}, {"config_options": settings.options()}))

    async def compact(self) -> None:
        done = results.ending(await self._turns.compact(), None)
        if done.stop != StopReason.COMPLETED:
            raise TurnFailed(f"{self.agent.id} did not compact: {done.error.message if done.error else done.stop}")

    async def rollback(self, dropped: Sequence[PastTurn], last_kept: PastTurn | None, files: bool) -> None:
        # A prompt that Codex refused began no turn, and has nothing to remove.
        if first := next((turn.fork_point for turn in dropped if turn.fork_point), None):
            self._root.total = None
            await self._call("thread/revert", threadId=self._root.id, beforeTurnId=first)

    async def plan_usage(self) -> PlanUsage:
        return self._quotas.replace(await self._call(quotas.READ))

    async def _call(self, method: str, **params: Any) -> Frame:
        try:
            return await self._rpc.call(method, **params)
        except RpcError as error:
            raise self._refused(method, error) from error

    def _refused(self, method: str, error: RpcError) -> AuthRequired | ProtocolFailed:
        if results.login_lapsed(str(error)):
            return AuthRequired(self.agent.id, self.profile.login, str(error))
        return ProtocolFailed(self.agent.id, f"refused {method}: {error}")
