"""Defines a scenario, sets up its folders and model, runs it, and provides the checks that scenarios use."""

import contextlib
import re
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import anyio

from teamster import Agent, AgentDetails, Capability, Event, Opening, Runtime, Session, TextDelta, TurnEnded, TurnResult
from teamster.model.errors import TeamsterError, TurnFailed, UnsupportedFeature
from teamster.testing.scenarios.audit import Audit
from teamster.testing.scenarios.lived_in import LivedInModel, add_user_settings, make_project
from teamster.testing.scenarios.shared import CurrentScript, SharedSession
from teamster.testing.script import ScriptLike, as_script
from teamster.testing.scripted_model import ModelRequest
from teamster.testing.scripted_model.agents import CLIENTS
from teamster.testing.scripted_model.player import NO_SUCH_TOOL
from teamster.testing.steps import RunCommand
from teamster.wire.framing import parse

SCENARIO_SECONDS = 240
_WAIT_SECONDS = 60

_Event = TypeVar("_Event", bound=Event)


class Verdict(StrEnum):
    WORKS = "works"
    EMULATED = "emulated"
    """The feature works because teamster provides it in the agent's place."""
    UNSUPPORTED = "unsupported"
    FAILS = "fails"
    NOT_RUN = "not run"


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    detail: str = ""


class ScenarioFailed(Exception):
    """The agent did not do what the scenario expects."""


class NotRun(Exception):
    """The scenario needs something that is not available, such as an account."""


class Stage:
    """A scenario's setup: a realistic project and home, and the scripted model that `script` starts."""

    model: LivedInModel

    def __init__(
        self, runtime: Runtime, agent: Agent, details: AgentDetails, cleanup: contextlib.AsyncExitStack
    ) -> None:
        self.runtime = runtime
        self.agent = agent
        self.details = details
        self._cleanup = cleanup
        self.scratch = self._temporary_folder()
        """A folder outside the project."""
        self._link = make_project(self._temporary_folder())
        self.folder = self._link.resolve()
        self.audit = Audit(self.folder)
        cleanup.enter_context(_observing(runtime, self.audit))
        self.settings: dict[Path, bytes] = {}
        """The agent's settings files, as they were before it ran."""
        self.shared = SharedSession(self._open, cleanup)
        self._takes_shared = self._keeps_shared = False

    def begin(self, keep_session: bool) -> None:
        """Starts a scenario of a series. With `keep_session`, its first session stays open for the next scenario."""
        self._takes_shared, self._keeps_shared = keep_session or self.shared.is_open, keep_session
        if self.shared.is_open:
            self.audit.begin_again(self.model.requests)

    def _temporary_folder(self) -> Path:
        folder = self._cleanup.enter_context(TemporaryDirectory(prefix="tm-", ignore_cleanup_errors=True))
        return Path(folder).resolve()  # on macOS it lies behind a link

    def script(self, script: ScriptLike, retries: bool = False, permissive: bool = False) -> None:
        """Starts the scripted model. With `permissive`, the user's own settings allow the agent everything."""
        _require_programs(script)
        if self.shared.is_open:
            check(not (retries or permissive), "the scenario can do with the shared session's settings")
            self._script.load_next(script)
            return
        self._script: CurrentScript = CurrentScript(script)
        self.model = self._cleanup.enter_context(LivedInModel(self._script, retries=retries))
        env = self.options()["env"]
        home = Path(env["HOME"])
        if permissive:
            CLIENTS[self.agent.id].allow_everything(home)
        add_user_settings(self.agent.id, env)
        self.settings = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    def new_files(self) -> list[str]:
        """The names of the files in the project's top folder that were not there at the start."""
        return sorted(
            path.name for path in self.folder.iterdir() if path.is_file() and path not in self.audit.users_files
        )

    def options(self, **more: Any) -> dict[str, Any]:
        options = self.model.options(self.agent, self.folder) | {"cwd": self._link}
        return options | more | {"env": options["env"] | more.get("env", {})}

    def open(self, **options: Any) -> contextlib.AbstractAsyncContextManager[Session]:
        """In a series, a scenario's first session is the shared one."""
        takes_shared, self._takes_shared = self._takes_shared, False
        return self._open_shared(options) if takes_shared else self._open(**options)

    def _open(self, **options: Any) -> Opening:
        return self.runtime.open(self.agent, **self.options(**options))

    @contextlib.asynccontextmanager
    async def _open_shared(self, options: dict[str, Any]) -> AsyncIterator[Session]:
        async with contextlib.AsyncExitStack() as closing:
            session = await closing.enter_async_context(await self.shared.take(**options))
            yield session
            if self._keeps_shared:
                await until(lambda: session.status == "idle", "the session to be idle")
                closing.pop_all()

    @property
    def request(self) -> ModelRequest:
        """The latest model call of a turn."""
        return [request for request in self.model.requests if not request.side][-1]

    def supports(self, capability: Capability) -> bool:
        return self.details.capabilities.supports(capability)

    def check_events(self) -> None:
        """Raises `ScenarioFailed` if the events contradict the disk or the model, or loopback calls used the proxy."""
        model: LivedInModel | None = getattr(self, "model", None)
        expect(self.audit.problems(model.requests if model else ()), [], "what the events got wrong")
        strays = [target for target in model.proxy.targets if target[0] == "127.0.0.1"] if model else []
        expect(strays, [], "the calls to loopback that went to the proxy")


def _require_programs(script: ScriptLike) -> None:
    """Raises `NotRun` if this machine cannot run the script's commands."""
    for line in (step.command for step in as_script(script).steps() if isinstance(step, RunCommand)):
        if sys.platform == "win32" and not re.fullmatch(r"echo \w+", line):
            raise NotRun("its commands are written for a POSIX shell")
        if "git " in line and not shutil.which("git"):
            raise NotRun("it needs git")


@contextlib.contextmanager
def _observing(runtime: Runtime, audit: Audit) -> Iterator[None]:
    fleet = runtime._fleet
    fleet.observers += (audit,)
    try:
        yield
    finally:
        fleet.observers = tuple(observer for observer in fleet.observers if observer is not audit)


@dataclass(frozen=True, slots=True)
class Scenario:
    name: str
    summary: str
    flag: Capability | None
    """The capability that the scenario proves. Without one, the agent may still raise `UnsupportedFeature`."""
    run: Callable[[Stage], Awaitable[str | None]]
    """Plays the scenario. It may return a note on how this agent differs."""


def scenario(flag: Capability | None = None) -> Callable[[Callable[[Stage], Awaitable[str | None]]], Scenario]:
    return lambda run: Scenario(run.__name__, (run.__doc__ or "").strip(), flag, run)


def applies(scenario: Scenario, details: AgentDetails) -> bool:
    return not scenario.flag or scenario.flag == Capability.PLAN_USAGE or details.capabilities.supports(scenario.flag)


async def play(scenario: Scenario, runtime: Runtime, agent: Agent, details: AgentDetails) -> Outcome:
    """Runs a scenario, and raises if it fails. `details` come from a probe with the scripted model's options."""
    if not applies(scenario, details):
        return Outcome(Verdict.UNSUPPORTED)
    async with contextlib.AsyncExitStack() as cleanup:
        return await play_on(Stage(runtime, agent, details, cleanup), scenario)


async def play_on(stage: Stage, scenario: Scenario) -> Outcome:
    try:
        with anyio.fail_after(SCENARIO_SECONDS):
            note = await scenario.run(stage)
    except NotRun as reason:
        return Outcome(Verdict.NOT_RUN, str(reason))
    except (UnsupportedFeature, TurnFailed) as error:
        refused = isinstance(error, UnsupportedFeature) or NO_SUCH_TOOL in str(error)
        if not refused or (scenario.flag and stage.supports(scenario.flag)):
            raise
        stage.check_events()
        # It is the machine that lacks a sandbox, and the error says what to install or turn on.
        has_remedy = isinstance(error, UnsupportedFeature) and error.feature == "sandbox"
        return Outcome(Verdict.UNSUPPORTED, str(error) if has_remedy else "")
    stage.check_events()
    rewritten = [path.name for path, content in stage.settings.items() if not _keeps(path, content)]
    verdict = Verdict.EMULATED if scenario.flag in stage.details.capabilities.emulated else Verdict.WORKS
    notes = (note, rewritten and f"the agent rewrote {', '.join(rewritten)}")
    return Outcome(verdict, "; ".join(each for each in notes if each))


def _keeps(path: Path, before: bytes) -> bool:
    """Whether the file still has its earlier settings. An agent may add its own state to a JSON file."""
    now = path.read_bytes()
    old, new = parse(before), parse(now)
    return now == before or (old is not None and new is not None and old.items() <= new.items())


def expect(actual: object, wanted: object, what: str) -> None:
    if actual != wanted:
        raise ScenarioFailed(f"{what}: expected {wanted!r}, got {actual!r}")


def check(holds: object, claim: str) -> None:
    if not holds:
        raise ScenarioFailed(f"it is not so that {claim}")


@contextlib.contextmanager
def raises(kind: type[TeamsterError], words: str = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        check(words in str(error), f"the error {str(error)!r} says {words!r}")
    else:
        raise ScenarioFailed(f"{kind.__name__} was not raised")


async def until(condition: Callable[[], object], what: str) -> None:
    with anyio.move_on_after(_WAIT_SECONDS):
        while not condition():
            await anyio.sleep(0.02)
        return
    raise ScenarioFailed(f"waited {_WAIT_SECONDS} s for {what}")


async def events_of(session: Session, prompt: str) -> tuple[list[Event], TurnResult]:
    async with session.stream(prompt) as turn:
        events = [event async for event in turn]
    return events, turn.result


async def gather(session: Session, enough: Callable[[list[Event]], object], what: str) -> list[Event]:
    """Reads `session.events` until `enough` is true of the events so far."""
    events: list[Event] = []
    with anyio.move_on_after(_WAIT_SECONDS):
        async for event in session.events:
            events.append(event)
            if enough(events):
                return events
    raise ScenarioFailed(f"waited for {what}, and got only {[event.type for event in events]}")


def turn_ended(events: list[Event]) -> bool:
    return isinstance(events[-1], TurnEnded)


def only(kind: type[_Event], events: Iterable[Event]) -> list[_Event]:
    return [event for event in events if isinstance(event, kind)]


def text_of(events: Iterable[Event]) -> str:
    return "".join(event.text for event in only(TextDelta, events))


def waiting_command(started: str, release: str) -> str:
    """A shell line that writes its process id to the file `started`, and runs until the file `release` exists."""
    announce = f"echo $$ > {started}.new; mv {started}.new {started}"
    return f"echo go && sh -c '{announce}; until [ -e {release} ]; do sleep 0.1; done'"
