"""`teamster chat`."""

import sys
from pathlib import Path
from typing import Annotated

import anyio
import typer
from rich.status import Status

import teamster
from teamster import InvalidConfiguration, InvalidRequest, Runtime
from teamster.cli import completion, flags, limits, reach, stored, worktree
from teamster.cli.chat.latest import Search
from teamster.cli.common import execute, found_agents
from teamster.cli.exits import reported
from teamster.cli.quoting import command_line
from teamster.cli.terminal import Screen, literal
from teamster.model.errors import needs_extra


def command(
    agent: Annotated[
        str | None,
        typer.Argument(
            metavar="[AGENT]",
            help="An id from 'teamster list'. Without it, the preset's, TEAMSTER_AGENT or the first agent found.",
            autocompletion=completion.agents,
        ),
    ] = None,
    permissions: flags.Mode = None,
    cwd: Annotated[
        str | None, typer.Option("--cwd", "-C", metavar="FOLDER", help="Where the agent works. The default is here.")
    ] = None,
    model: flags.Model = None,
    effort: flags.Effort = None,
    preset: flags.Preset = None,
    presets: flags.Presets = None,
    resume: Annotated[
        str | None, typer.Option("--resume", "-r", metavar="ID", help="Go on with one of 'teamster sessions'.")
    ] = None,
    latest: Annotated[
        bool, typer.Option("--continue", "-c", help="Go on with this folder's last conversation, wherever it began.")
    ] = False,
    agent_flag: Annotated[
        str | None,
        typer.Option(
            "--agent",
            "-a",
            metavar="ID",
            help="The same as AGENT. With --continue, the one to take over.",
            autocompletion=completion.agents,
        ),
    ] = None,
    store: flags.Store = None,
    mock: Annotated[
        Path | None, typer.Option(metavar="SCRIPT", help="Play this JSON script. No agent is started.")
    ] = None,
    registry: flags.Registry = None,
    sandbox: reach.Sandboxed = False,
    allow_host: reach.Hosts = None,
    provider: reach.Url = None,
    provider_key_env: reach.KeyEnv = None,
    provider_api: reach.Apis = None,
    sleep_after: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="End the agent's process when idle for this long.")
    ] = None,
    in_worktree: flags.InWorktree = False,
    budget: limits.Usd = None,
    budget_tokens: limits.Tokens = None,
    turn_timeout: limits.Seconds = None,
    allow: limits.Allowed = None,
    deny: limits.Denied = None,
) -> None:
    """Talk to an agent. The conversation is stored, so that you can resume it."""
    saves = store is not None or mock is None  # a script's sessions stay out of the default store
    reached = reach.Reach(sandbox, allow_host, provider, provider_key_env, provider_api)
    limited = limits.Limits(budget, budget_tokens, turn_timeout, allow, deny)
    with reported():
        with needs_extra("chat", "teamster chat"):
            from teamster.cli.chat.conversation import COMMANDS, Chat
        from teamster.cli import past

        if agent and agent_flag and agent != agent_flag:
            raise InvalidConfiguration(f"give one agent, not both {agent} and --agent {agent_flag}", option="agent")
        agent = agent or agent_flag
        options = flags.with_preset(
            preset,
            presets,
            reached,
            agent=agent,
            permissions=permissions,
            model=model,
            effort=effort,
            sleep_after=sleep_after,
            worktree=in_worktree or None,
        )
        options = limited.apply(options)
        if resume is not None and latest:
            raise InvalidConfiguration("give either --resume or --continue, not both", option="resume")
        if (resume is not None or latest) and not saves:
            raise InvalidConfiguration("with --mock, only a session in a --store FILE can be resumed", option="resume")
        if mock is not None and registry is not None:
            raise InvalidConfiguration("--mock looks for no agent, so it takes no --registry")
        if not _at_terminal():
            raise InvalidRequest("the chat needs a terminal; in a pipe or a script, use: teamster run")
        sessions = stored.store_at(store) if saves else teamster.InMemoryStore()
    repeated = flags.to_repeat(preset, presets, permissions, registry) + reached.words(model) + limited.words()
    for flag, file in (("--store", store), ("--mock", mock)):
        repeated += [flag, str(file)] if file else []

    async def work(runtime: Runtime) -> None:
        async with sessions:
            earlier = None if resume is None else await stored.find(sessions, resume)
            taken_up, notice = False, ""
            if latest:
                search = Search(runtime, Path(cwd or ".").expanduser().resolve(), options)
                with _waiting("Looking for the last conversation…"):
                    earlier, taken_up = await search.take_up(sessions)
                notice = "" if mock else search.notice
            if earlier:
                options.setdefault("agent", earlier.agent)
                options.setdefault("worktree", earlier.options.get("worktree"))
                options["session_id"] = earlier.id
            chosen = flags.take_agent(options) or ("mock" if mock else found_agents(runtime)[0].id)
            folder = cwd or (earlier.cwd if earlier else ".")
            try:
                shown = past.entries((await sessions.load(earlier.id)).events) if earlier else []
                with _waiting(f"Starting {chosen}…"):
                    session = await runtime.open(
                        chosen, cwd=folder, store=sessions, commands=COMMANDS, on_request="manual", **options
                    )
            except BaseException:
                if earlier and taken_up:
                    with anyio.CancelScope(shield=True):
                        await sessions.remove(earlier.id)
                raise
            chat = Chat(session, [each.id for each in runtime.discover().agents], scripted=mock is not None)
            try:
                await chat.run(shown, earlier if taken_up else None, notice)
            finally:
                with anyio.CancelScope(shield=True):
                    await session.aclose()
                    worktree.report(session.worktree)
                    if (taken_up or not earlier) and not chat.prompted:
                        await sessions.remove(session.id)
                    elif saves:
                        again = command_line(["teamster", "chat", *repeated, "--resume", stored.short(session.id)])
                        Screen().print(literal(f"\nContinue with: {again}", "dim"))

    execute(work, (lambda: Runtime.with_mock(mock)) if mock else None, registry)


def _waiting(label: str) -> Status:
    return Screen().status(literal(label, "dim"), spinner_style="magenta")


def _at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
