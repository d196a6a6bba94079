"""The interface between the engine and one agent's protocol. Adapters translate; the engine decides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from teamster.model.agents import Agent, AuthStatus, SessionInfo
from teamster.model.dataclass import dataclass
from teamster.model.errors import UnsupportedFeature
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.model.options import Options
from teamster.model.requests import Answer
from teamster.model.tools import ToolCall
from teamster.model.usage import PlanUsage
from teamster.wire.framing import Frame
from teamster.wire.signals import Signal

if TYPE_CHECKING:
    from teamster.model.provider import ModelApi
    from teamster.wire.footprint import Footprint

EnvChanges = Mapping[str, str | None]
"""Changes to an environment. A value of None removes the variable."""


@dataclass(frozen=True, slots=True)
class Profile:
    """Describes one agent: how to find it, start it and speak to it."""

    id: str
    """The short name that `Runtime.open` takes, such as `claude`."""
    name: str
    """The name to show to people."""
    adapter: str | Callable[[Setup], Adapter]
    """The adapter's class, or `"module:Class"` so that it is imported only when used."""
    executables: tuple[str, ...] = ()
    """The file names that discovery looks for, in order."""
    args: tuple[str, ...] = ()
    """The arguments that make the agent speak its protocol."""
    install: str | None = None
    """The command that installs the agent, shown when the agent is missing."""
    login: tuple[str, ...] = ()
    """The commands that log in, shown when the agent is logged out."""
    folders: tuple[str, ...] = ()
    """Where the agent's installer puts the executable, besides the usual places."""
    config_home: Mapping[str, str] = field(default_factory=dict)
    """The variables that move the agent's settings and login. `{}` in a value stands for the folder."""
    markers: tuple[str, ...] = ()
    """Variables that the agent sets for its commands. They are removed from the environment of a nested agent."""
    reports: frozenset[str] = frozenset()
    """Which of `tokens` and `cost` the agent reports for every turn. A budget needs them."""
    hosts_tools: bool = False
    """The adapter offers `options.tools` over the agent's own protocol, and runs them with `Link.call_tool`."""
    works_remotely: bool = False
    """The adapter reaches the agent's machine only through `Link`, so a session can take a `launcher`."""
    tested: bool = True
    """False if the adapter follows the agent's documentation and has not been run against the real CLI."""
    generate_args: tuple[str, ...] = ()
    """Further arguments with which the agent has no tools at all. Giving them makes `generate` work."""
    footprint: Footprint | str | None = None
    """What a sandbox must know about the agent, or `"module:NAME"` so that it is imported only when used."""


@dataclass(frozen=True, slots=True)
class Finished:
    """The exit status and the output of `Link.run`."""

    status: int
    """The exit status. A negative one is a signal's number."""
    stdout: str
    """All of the standard output."""
    stderr: str
    """The last 16 KiB of the standard error."""


@dataclass(frozen=True, slots=True)
class Image:
    """An image in a message."""

    media_type: str
    """Such as `image/png`."""
    base64: str
    """The image's bytes, in base64."""


@dataclass(frozen=True, slots=True)
class Message:
    """A prompt or a steering message, as it goes to the agent."""

    id: str
    """The id by which `TurnDone` and `Steered` refer to this message."""
    text: str
    """The text, with any replayed history and notes in front of it."""
    literal: bool = False
    """The agent must not expand or run anything in the text, such as a slash command or an `@file`."""
    images: tuple[Image, ...] = ()
    """Empty unless the adapter reported the capability `images`."""
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the answer must fit. Set only if `Adapter.takes_schema` accepted it."""
    read_only: bool = False
    """The session is now in `read_only` or `plan` mode, whatever it was at the launch. The engine enforces that."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What `Link.call_tool` returns."""

    text: str
    """The text for the model."""
    failed: bool = False
    """Whether the call failed, was denied or was cancelled."""
    images: tuple[Image, ...] = ()
    """Pictures for the model, after the text."""


@dataclass(frozen=True, slots=True)
class PastTurn:
    """An earlier turn, as the agent knows it."""

    id: str
    """The id of the turn's `Message`."""
    fork_point: str | None
    """The `fork_point` of the turn's `TurnDone`."""


class RunningCommand(Protocol):
    """A process from `Link.start_command`. It ends with the agent's process at the latest."""

    async def wait(self) -> int:
        """Wait for the exit status. A negative one is a signal's number."""

    def kill(self) -> None:
        """Begin to end the process and all that it started."""

    async def end(self) -> None:
        """Like `kill`, and wait until they are gone."""


class Link(Protocol):
    """What the engine does for an adapter. Only the engine starts processes."""

    @property
    def env(self) -> Mapping[str, str]:
        """The environment that the agent gets, before the adapter's own changes."""

    async def launch(self, args: Sequence[str], env: EnvChanges) -> None:
        """Start the agent with these arguments, after ending its earlier process if there is one."""

    async def run(self, args: Sequence[str], env: EnvChanges) -> Finished:
        """Run the agent's executable to its end, beside the session's own process."""

    def start_command(
        self, argv: Sequence[str], cwd: Path, env: EnvChanges, on_output: Callable[[bytes], None]
    ) -> RunningCommand:
        """Start a command that the session has allowed, with no input. `on_output` gets its stdout and stderr.

        Raises `OSError` if it cannot start, and `UnsupportedFeature` behind a launcher.
        """

    async def check(self, tool: ToolCall) -> Answer | None:
        """What the rules say of a step within a call, without an event or a question. None if a rule wants to ask."""

    def send(self, frame: Frame) -> None:
        """Write a frame. Frames go out in order, and this never waits."""

    async def call(self, key: int | str, frame: Frame) -> Frame:
        """Send `frame` and wait until the decoder gives a `Response` with `key`. Raises if the agent dies."""

    async def expect(self, key: int | str) -> Frame:
        """Wait until the decoder gives a `Response` with `key`, without sending. Raises if the agent dies."""

    def overhear(self, frame: Frame) -> None:
        """Record and decode a frame that did not come from the agent's stdout, such as a hook's message."""

    def emit(self, *signals: Signal) -> None:
        """Give the engine signals from outside `Adapter.decode`."""

    def restart(self, *last: Signal) -> None:
        """Emit `last`, then replace the agent's process and resume the conversation. No turn starts in between."""

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` in the session's own task group, for as long as this adapter has the session."""

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a host tool if the policy allows it. The adapter reports the call, as MCP with the name `host/<name>`."""

    async def read_file(self, path: str, limit: int) -> bytes | None:
        """The first `limit` bytes of a file on the agent's machine, or None if there is none that can be read."""

    async def list_files(self, path: str) -> list[str]:
        """The files at or under a path on the agent's machine, sorted, whether or not they can be read."""

    async def real_folder(self, path: str) -> Path | None:
        """A folder's path on the agent's machine with links resolved, or None if there is no such folder."""

    async def open_file(self, path: str, flags: int) -> int:
        """Like `os.open`, with the agent's own rights. `O_CREAT` also makes the folders that are missing.

        It does not wait for the other end of a named pipe. Raises `OSError`, and behind a launcher
        `UnsupportedFeature`.
        """

    async def expose(self, port: int) -> int:
        """Let the agent reach a port of this machine's loopback. Returns the port of its own 127.0.0.1 to use."""

    async def reserve_port(self) -> tuple[int, int]:
        """A free port of the agent's 127.0.0.1 for it to listen on, and the port of ours that leads there."""

    async def python(self) -> str:
        """The path of a Python on the agent's machine, for a script that needs only the standard library.

        Raises `UnsupportedFeature` if there is none.
        """

    def private_file(self, name: str, content: str) -> Path:
        """Write a file that only this user can read, for what must stay out of argv. Closing the session removes it.

        Behind a launcher, the file is written by the next `launch` or `run`.
        """


@dataclass(frozen=True, slots=True)
class Setup:
    """What an `Adapter` is built from: the profile, the executable, the session's options and the `Link`."""

    profile: Profile
    """The agent's entry in the catalog."""
    agent: Agent
    """The executable that was found."""
    options: Options
    """The session's checked options."""
    link: Link
    """The adapter's way to start and reach the agent."""


class Adapter(ABC):
    """Translates between one session and one agent's protocol. Subclass this to add an agent.

    `decode` and the turn commands are synchronous, so they happen in the order in which the engine decided them. The
    engine calls an optional method only if `open` reported its capability as native. By default those methods raise
    `UnsupportedFeature`.
    """

    honours: ClassVar[frozenset[str]] = frozenset()
    """The options that the adapter carries out at launch.

    The choices are `generate`, `project_settings`, `inherit_mcp`, `system_prompt`, `builtin_tools`, `fork_at`,
    `mcp_timeout` (a server's `timeout`) and `instructions`. The engine refuses an option that is not listed, except
    `instructions`, which it then sends ahead of the first prompt.
    """
    mcp_transports: ClassVar[frozenset[str]] = frozenset()
    """The kinds of MCP server that the agent takes, of `stdio`, `http` and `sse`."""
    rolls_back_commands: ClassVar[bool] = True
    """The agent's rollback of files may change any file that git does not ignore, not only what edit tools wrote."""
    reports_each_call: bool = False
    """The adapter gives `Used` for each model call as it ends. If not, `open` warns that a turn can exceed a budget."""
    provider_apis: ClassVar[tuple[ModelApi, ...]] = ()
    """The APIs in which the adapter can point the agent at `options.provider`, the best first.

    That provider is teamster's relay: it has a key, no headers, and only the API that was chosen.
    """
    has_default_model: ClassVar[bool] = False
    """With a provider and no `model`, the agent names one itself. If not, the engine sets `options.model`."""
    waits_for_reader: ClassVar[bool] = True
    """The agent waits while its output is unread. If it would drop the output instead, it is never paused."""

    def __init__(self, setup: Setup) -> None:
        self.profile = setup.profile
        """The agent's entry in the catalog."""
        self.agent = setup.agent
        """The executable that was found."""
        self.options = setup.options
        """The session's checked options."""
        self.link = setup.link
        """The adapter's way to start and reach the agent."""

    @abstractmethod
    async def open(self, resume: str | None) -> SessionInfo:
        """Launch the agent and get it ready for a prompt. Called again to restart it.

        A logged-out agent is reported in `details.auth`, not raised. The engine then sets `model`, `effort` and
        `config` through `configure`, where they differ from the values in `details.config_options`.
        """

    def take_over(self, earlier: Self) -> None:  # noqa: B027 (optional)
        """Copy what must outlast a restart, such as the ids that `rollback` needs.

        Called before `open`, when this adapter replaces `earlier` in the same conversation, as it does at a wake.
        """

    async def fork(self, token: str, at: str | None) -> SessionInfo:
        """Like `open`, on a copy of the conversation `token`. The copy ends with the turn whose fork point is `at`."""
        raise UnsupportedFeature(self.agent.id, "fork")

    async def project_denials(self) -> Sequence[str]:
        """The project's deny rules that the agent cannot be given, as `Policy` rules, for the engine to enforce.

        Called after `open` or `fork`. Empty unless `options.project_rules` is set.
        """
        return ()

    async def auth(self) -> AuthStatus:
        """The login state, found in the cheapest way that the agent offers. Called instead of `open`."""
        return (await self.open(None)).details.auth

    async def conversations(self, cwd: Path | None, limit: int) -> Sequence[SavedConversation]:
        """The agent's `limit` latest saved conversations, in the folder `cwd` or in any. Called instead of `open`.

        It changes no conversation and calls no model. The engine sorts them, and cuts each title to one short line.
        """
        raise UnsupportedFeature(self.agent.id, "conversations")

    async def read_conversation(self, token: str) -> Sequence[HistoryMessage]:
        """A saved conversation's messages. Called instead of `open`. Raises `ResumeFailed` if there is no such one.

        It changes no conversation and calls no model. The engine gives each message its `turn_id`.
        """
        raise UnsupportedFeature(self.agent.id, "conversations")

    @abstractmethod
    def decode(self, frame: Frame) -> Iterable[Signal]:
        """Translate one frame, with no I/O."""

    def delta_keys(self, frame: Frame) -> Sequence[str]:
        """Optional, and makes a flood of deltas cheaper. Called after `frame` was decoded as one `Text`.

        Return the key of its text, and perhaps a top-level key that comes later and that `decode` ignores, such as a
        timestamp. The next frames that differ only in those values then give that `Text`, with their own text, and do
        not reach `decode`. Return nothing if `decode` would do anything else with one of them.
        """
        return ()

    def flush(self) -> Iterable[Signal]:
        """The signals that `decode` has held back for a later frame. Called when the agent's process is lost."""
        return ()

    def refusal(self, frame: Frame) -> Frame | None:
        """The error reply to a request that could not be decoded, so that the agent stops waiting.

        Return None if `frame` is not a request. `frame` may be only the `outline` of a line that is not valid JSON.
        """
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
        """Ask the agent to stop its turn. The engine repeats the call until the turn ends."""

    @abstractmethod
    def answer(self, request_id: str, answer: Answer) -> None:
        """Pass on the answer to the request of an `Asked` signal."""

    def rewrite(self, request_id: str, input: Mapping[str, Any]) -> ToolCall | None:
        """Make an `Allow` of the request run `input` instead. Returns the changed call, or None if that cannot be."""
        return None

    def takes_schema(self, schema: Mapping[str, Any]) -> bool:
        """Whether the agent itself can make the next answer fit this JSON Schema."""
        return False

    async def configure(self, id: str, value: str) -> None:
        """Change an advertised option and emit `InfoChanged`. The engine has checked `value`. A turn may be running."""
        raise UnsupportedFeature(self.agent.id, id)

    async def compact(self) -> None:
        """Compact while idle, emitting `CompactionStarted` and `ContextCompacted`. Raises `TurnFailed` on failure."""
        raise UnsupportedFeature(self.agent.id, "compact")

    async def rollback(self, dropped: Sequence[PastTurn], last_kept: PastTurn | None, files: bool) -> None:
        """Remove the `dropped` turns, given oldest first, so that they stay gone after a resume.

        With `files`, also undo the changes that those turns made to files.
        """
        raise UnsupportedFeature(self.agent.id, "rollback")

    async def plan_usage(self) -> PlanUsage:
        """Read the subscription's quotas, without calling a model."""
        raise UnsupportedFeature(self.agent.id, "plan_usage")

    async def farewell(self) -> bool | None:  # noqa: B027 (optional)
        """Ask the agent to finish, before its stdin is closed. The engine bounds the wait.

        Return True if the agent has confirmed that all is saved. It is then terminated, with no wait for its own exit.
        """

    def environment(self) -> dict[str, str | None]:
        """The changes that this agent needs to its environment. Subclasses add to them."""
        home = self.options.config_home
        return {name: value.format(home) for name, value in self.profile.config_home.items()} if home else {}
