"""The seam between the engine and one wire. Adapters translate; the engine decides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from teamster.model.agents import Agent, AuthStatus, SessionInfo
from teamster.model.errors import UnsupportedFeature
from teamster.model.options import Options
from teamster.model.requests import Answer
from teamster.model.tools import ToolCall
from teamster.model.usage import PlanUsage
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal

EnvChanges = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Profile:
    """One agent of the catalog, as data."""

    id: str
    name: str
    adapter: str | Callable[[Setup], Adapter]
    """The adapter's class, or `"module:Class"` so that it is imported only when used."""
    executables: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    """The arguments that make it speak its protocol."""
    install: str | None = None
    login: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    """Where its installer puts it, besides the usual places."""
    config_home: Mapping[str, str] = field(default_factory=dict)
    """The variables that move its settings and login; `{}` in a value stands for the folder."""
    markers: tuple[str, ...] = ()
    """Variables that it sets for its own commands, which must not reach an agent that such a command starts."""
    reports: frozenset[str] = frozenset()
    """Which of `tokens` and `cost` it reports for every turn. A budget needs them."""
    hosts_tools: bool = False
    """Its adapter offers `options.tools` over its own wire, and runs them with `Link.call_tool`."""
    works_remotely: bool = False
    """Its adapter reaches the agent's machine through `Link` alone, so it can take a `launcher`."""
    tested: bool = True
    """False if its support follows the agent's documentation, and has not been run against the real CLI."""


@dataclass(frozen=True, slots=True)
class Finished:
    """A side command's outcome."""

    status: int
    stdout: str
    stderr: str


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    base64: str


@dataclass(frozen=True, slots=True)
class Message:
    """A prompt as it goes to the agent. With `literal`, nothing in the text may be expanded or run."""

    id: str
    text: str
    literal: bool = False
    images: tuple[Image, ...] = ()
    schema: Mapping[str, Any] | None = None
    """What the answer must fit. Set only if `Adapter.takes_schema` said yes."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    failed: bool = False


@dataclass(frozen=True, slots=True)
class PastTurn:
    """A turn as the agent saw it. Its id is its message's id, and `fork_point` is what its `TurnDone` gave."""

    id: str
    fork_point: str | None


class Link(Protocol):
    """What the engine does for an adapter. Only the engine starts processes."""

    @property
    def env(self) -> Mapping[str, str]:
        """The environment that the agent gets, before the adapter's own changes."""

    async def launch(self, args: Sequence[str], env: EnvChanges) -> None:
        """Start the agent, after ending its earlier process if there is one."""

    async def run(self, args: Sequence[str], env: EnvChanges) -> Finished:
        """Run the agent's executable once, beside the session."""

    def send(self, frame: Frame) -> None:
        """Write a frame. Frames go out in order, and this never waits."""

    async def call(self, key: int | str, frame: Frame) -> Frame:
        """Send `frame` and wait until the decoder gives a `Response` with `key`. Raises if the agent dies."""

    async def expect(self, key: int | str) -> Frame:
        """The same wait, with nothing sent."""

    def overhear(self, frame: Frame) -> None:
        """Record and decode a frame that the agent sent by another way than its stdout."""

    def emit(self, *signals: Signal) -> None:
        """Report what did not come from a frame."""

    def restart(self, *last: Signal) -> None:
        """Report `last`, then replace a process that can no longer work, and resume. No turn starts in between."""

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` in the session's own task group, for as long as this adapter has the session."""

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a host tool, if the policy lets it. Report the call too, as an MCP call named `host/<name>`."""

    async def read_file(self, path: str, limit: int) -> bytes | None:
        """The first `limit` bytes of a file on the agent's machine, or None if there is none that can be read."""

    async def list_files(self, path: str) -> list[str]:
        """The files at or under a path on the agent's machine, sorted, whether or not they can be read."""

    async def real_folder(self, path: str) -> Path | None:
        """Where a folder's path leads on the agent's machine, or None if there is no such folder."""

    def private_file(self, name: str, content: str) -> Path:
        """A file that only this user can read, removed at close: for what must stay out of argv.

        Behind a launcher it is written by the next `launch` or `run`.
        """


@dataclass(frozen=True, slots=True)
class Setup:
    profile: Profile
    agent: Agent
    options: Options
    link: Link


class Adapter(ABC):
    """One session on one wire.

    `decode` and the turn commands are synchronous, so they happen in the order in which the engine decided them.
    The engine calls an optional method only if `open` reported its capability as native.
    """

    honours: ClassVar[frozenset[str]] = frozenset()
    """What its launch carries out, of `generate`, `project_settings`, `inherit_mcp`, `system_prompt`, `builtin_tools`,
    `fork_at`, `mcp_timeout` (a server's `timeout`) and `instructions`. The engine refuses the rest, except that
    `instructions` lead the first prompt."""
    mcp_transports: ClassVar[frozenset[str]] = frozenset()
    rolls_back_commands: ClassVar[bool] = True
    """Its own rollback of files may change any file that git does not ignore, beyond what its edit tools wrote."""

    def __init__(self, setup: Setup) -> None:
        self.profile = setup.profile
        self.agent = setup.agent
        self.options = setup.options
        self.link = setup.link

    @abstractmethod
    async def open(self, resume: str | None) -> SessionInfo:
        """Launch the agent and get it ready for a prompt. Called again to restart it.

        A logged-out agent is reported in `details.auth`, not raised. The engine then sets `model`, `effort` and
        `config` through `configure`, where they differ from the values in `details.config_options`.
        """

    async def fork(self, token: str, at: str | None) -> SessionInfo:
        """Like `open`, on a copy of that conversation that ends with the turn whose fork point is `at`."""
        raise UnsupportedFeature(self.agent.id, "fork")

    async def project_denials(self) -> Sequence[str]:
        """The project's deny rules that the agent cannot be given, as `Policy` rules, for the engine to enforce.

        Called after `open` or `fork`. Empty unless `options.project_rules` is set.
        """
        return ()

    async def auth(self) -> AuthStatus:
        """The login state, by the cheapest means that the agent has. Called instead of `open`."""
        return (await self.open(None)).details.auth

    @abstractmethod
    def decode(self, frame: Frame) -> Iterable[Signal]:
        """Translate one frame, with no I/O."""

    def refusal(self, frame: Frame) -> Frame | None:
        """The reply that frees the agent, if this is a request. It could not be decoded, and may be an `outline`."""
        return None

    @abstractmethod
    def prompt(self, message: Message) -> None:
        """Begin a turn, which a `TurnDone` with the message's id must end."""

    def steer(self, message: Message) -> None:
        """Add to the running turn.

        Hold back the turn's `TurnDone` until the message is either `Steered` or sure never to run. In the second case
        the engine queues it.
        """
        raise UnsupportedFeature(self.agent.id, "steer")

    @abstractmethod
    def interrupt(self) -> None:
        """Ask the agent to stop its turn. Repeated until it does."""

    @abstractmethod
    def answer(self, request_id: str, answer: Answer) -> None: ...

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        """Have an `Allow` of that request run `input` instead. Returns the call as it then is, or None if it cannot."""
        return None

    def takes_schema(self, schema: Mapping[str, Any]) -> bool:
        """Whether the agent itself can hold the next answer to this schema."""
        return False

    async def configure(self, id: str, value: str) -> None:
        """Change an advertised option, whose value the engine has checked, and emit `InfoChanged`. A turn may be on."""
        raise UnsupportedFeature(self.agent.id, id)

    async def compact(self) -> None:
        """Compact while idle, with `CompactionStarted` and `ContextCompacted`. Raises `TurnFailed` if it did not."""
        raise UnsupportedFeature(self.agent.id, "compact")

    async def rollback(self, dropped: Sequence[PastTurn], last_kept: PastTurn | None, files: bool) -> None:
        """Remove the latest turns, given oldest first, so that they stay gone after a resume."""
        raise UnsupportedFeature(self.agent.id, "rollback")

    async def plan_usage(self) -> PlanUsage:
        raise UnsupportedFeature(self.agent.id, "plan_usage")

    async def farewell(self) -> None:  # noqa: B027 (optional)
        """Ask the agent to finish, before its stdin is closed. The engine bounds the wait."""

    def environment(self) -> dict[str, str | None]:
        """The changes that this agent needs to its environment. Subclasses add to them."""
        home = self.options.config_home
        return {name: value.format(home) for name, value in self.profile.config_home.items()} if home else {}
