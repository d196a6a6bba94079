from typing import Any, Literal

from teamster import AgentDetails, AuthStatus, CompletedCommand, Discovery, HistoryMessage, PlanUsage, SavedConversation
from teamster.cli.serve.messages import Failure
from teamster.cli.serve.methods.session import SessionState
from teamster.cli.serve.options import (
    AgentFile,
    GenerateOptions,
    OpenOptions,
    ProcessOptions,
    ReopenOptions,
    SandboxRules,
    agent_of,
    python_value,
)
from teamster.cli.serve.peer import Peer
from teamster.cli.serve.registry import Methods

methods = Methods()


@methods.add("runtime.discover")
async def discover(peer: Peer, path: list[str] | None = None) -> Discovery:
    """Find the installed agents, without starting any. Given `path`, look only in those folders."""
    return peer.runtime.discover(path)


@methods.add("runtime.probe")
async def probe(
    peer: Peer, agent: str | AgentFile, cwd: str | None = None, options: ProcessOptions = ProcessOptions()
) -> AgentDetails:
    """Ask the agent about itself. Calls no model."""
    return await peer.runtime.probe(agent_of(agent), cwd=cwd, **options.keywords(peer))


@methods.add("runtime.probe_auth")
async def probe_auth(
    peer: Peer, agent: str | AgentFile, cwd: str | None = None, options: ProcessOptions = ProcessOptions()
) -> AuthStatus:
    """Whether the agent has a login."""
    return await peer.runtime.probe_auth(agent_of(agent), cwd=cwd, **options.keywords(peer))


@methods.add("runtime.conversations")
async def conversations(
    peer: Peer,
    agent: str | AgentFile | None = None,
    cwd: str | None = None,
    limit: int = 50,
    options: ProcessOptions = ProcessOptions(),
) -> list[SavedConversation]:
    """The conversations that the agent, or every installed one, has saved itself, newest first."""
    named = None if agent is None else agent_of(agent)
    return await peer.runtime.conversations(named, cwd=cwd, limit=limit, **options.keywords(peer))


@methods.add("runtime.read_conversation")
async def read_conversation(
    peer: Peer,
    agent: str | AgentFile,
    resume_token: str,
    cwd: str | None = None,
    options: ProcessOptions = ProcessOptions(),
) -> list[HistoryMessage]:
    """The messages of a conversation that the agent has saved."""
    keywords = options.keywords(peer)
    return await peer.runtime.read_conversation(agent_of(agent), resume_token, cwd=cwd, **keywords)


@methods.add("runtime.plan_usage")
async def plan_usage(
    peer: Peer,
    agent: str | AgentFile,
    model: str | None = None,
    cwd: str | None = None,
    options: ProcessOptions = ProcessOptions(),
) -> PlanUsage:
    """The subscription's quota windows; given `model`, only those that count it."""
    return await peer.runtime.plan_usage(agent_of(agent), model, cwd=cwd, **options.keywords(peer))


@methods.add("runtime.plan_usage_all")
async def plan_usage_all(peer: Peer) -> dict[str, PlanUsage | Failure]:
    """For each installed agent, its quota windows, or the error that says why there are none."""
    found = await peer.runtime.plan_usage_all()
    return {id: each if isinstance(each, PlanUsage) else Failure.of(each) for id, each in found.items()}


@methods.add("runtime.generate")
async def generate(
    peer: Peer,
    prompt: str,
    agent: str | AgentFile | list[str | AgentFile] | None = None,
    output: dict[str, Any] | None = None,
    timeout: float | None = 120,
    cwd: str | None = None,
    options: GenerateOptions = GenerateOptions(),
) -> Any:
    """One answer with tools off: text, or a value that fits the JSON Schema `output`."""
    agents = list(map(agent_of, agent)) if isinstance(agent, list) else None if agent is None else agent_of(agent)
    keywords = options.keywords(peer)
    return await peer.runtime.generate(prompt, agents, output=output, timeout=timeout, cwd=cwd, **keywords)


@methods.add("runtime.open")
async def open_session(
    peer: Peer, agent: str | AgentFile, cwd: str, options: OpenOptions = OpenOptions()
) -> SessionState:
    """Start a session. Its events follow the reply, as `session.event` notifications."""
    session = await peer.runtime.open(agent_of(agent), cwd=cwd, **options.keywords(peer))
    peer.adopt(session)
    return SessionState.of(session)


@methods.add("runtime.reopen")
async def reopen(
    peer: Peer,
    session_id: str,
    agent: str | AgentFile | None = None,
    cwd: str | None = None,
    options: ReopenOptions = ReopenOptions(),
) -> SessionState:
    """Like `runtime.open`, for a stored session, with its stored agent, folder and options."""
    named = None if agent is None else agent_of(agent)
    keywords = options.keywords(peer)
    session = await peer.runtime.reopen(session_id, agent=named, cwd=cwd, store=peer.store, **keywords)
    peer.adopt(session)
    return SessionState.of(session)


@methods.add("runtime.run_command")
async def run_command(
    peer: Peer,
    command: str | list[str],
    cwd: str,
    timeout: float | None = None,
    sandbox: bool | SandboxRules | None = None,
    env: dict[str, str | None] | None = None,
    inherit_env: bool | None = None,
) -> CompletedCommand:
    """Run a shell line, or a program with its arguments, and then end whatever it has left running."""
    rules = python_value("sandbox", sandbox, peer)
    return await peer.runtime.run_command(
        command, cwd=cwd, timeout=timeout, sandbox=rules, env=env, inherit_env=inherit_env
    )


@methods.add("runtime.warm")
async def warm(
    peer: Peer,
    agent: str | AgentFile,
    size: int = 1,
    cwd: str | None = None,
    only: Literal["generate", "open"] | None = None,
    idle_timeout: float = 600,
    options: OpenOptions = OpenOptions(),
) -> None:
    """Keep `size` processes ready for calls with these options, and reply once they are."""
    keywords = options.keywords(peer)
    await peer.runtime.warm(agent_of(agent), size, cwd=cwd, only=only, idle_timeout=idle_timeout, **keywords)
