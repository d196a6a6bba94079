"""`teamster run`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from teamster import Capability, Deny, Runtime, Sandbox, SessionInfo, SessionUpdated
from teamster.cli import flags, limits, piped, reach, worktree
from teamster.cli.common import execute, found_agents
from teamster.cli.exits import reported
from teamster.cli.quoting import command_line
from teamster.cli.render import JsonRenderer, Renderer
from teamster.cli.turns import play_turn
from teamster.engine.session import check_prompt

_UNATTENDED = Deny("Permission was not granted: there is nobody to ask.")
_WHY = (
    "No terminal to ask at, so this is denied. To allow it, pass --permissions accept_edits or allow_all, or --allow."
)


def command(
    prompt: Annotated[str, typer.Argument(help="What the agent is to do. Piped input is added after it.")],
    agent: flags.Agent = None,
    permissions: flags.Mode = None,
    cwd: Annotated[str, typer.Option("--cwd", "-C", metavar="FOLDER", help="Where the agent works.")] = ".",
    model: flags.Model = None,
    effort: flags.Effort = None,
    preset: flags.Preset = None,
    presets: flags.Presets = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="Send this file or image with the prompt. May be repeated.",
        ),
    ] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="Go on with the conversation of an earlier run.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON.")] = False,
    registry: flags.Registry = None,
    sandbox: reach.Sandboxed = False,
    allow_host: reach.Hosts = None,
    provider: reach.Url = None,
    provider_key_env: reach.KeyEnv = None,
    provider_api: reach.Apis = None,
    in_worktree: flags.InWorktree = False,
    budget: limits.Usd = None,
    budget_tokens: limits.Tokens = None,
    turn_timeout: limits.Seconds = None,
    allow: limits.Allowed = None,
    deny: limits.Denied = None,
    stdin: piped.Stdin = None,
) -> None:
    """Run one turn with tools. The answer streams to stdout; tools and diffs go to stderr."""
    reached = reach.Reach(sandbox, allow_host, provider, provider_key_env, provider_api)
    limited = limits.Limits(budget, budget_tokens, turn_timeout, allow, deny)
    repeated = flags.to_repeat(preset, presets, permissions, registry) + reached.words(model) + limited.words()

    with reported():
        options = flags.with_preset(
            preset,
            presets,
            reached,
            agent=agent,
            permissions=permissions,
            model=model,
            effort=effort,
            worktree=in_worktree or None,
        )
        options = limited.apply(options)
        added = piped.read(stdin)
        text = f"{prompt}\n\n{added}" if prompt and added else prompt or added
        check_prompt(text)  # before the agent starts, which can take seconds

    async def work(runtime: Runtime) -> None:
        files = [path.absolute() for path in attach or ()]  # as the shell sees them, whatever --cwd says
        if options.get("sandbox"):
            project = None if options.get("worktree") else Path(cwd).expanduser().resolve()
            options["sandbox"] = _showing(options["sandbox"], files, project)
        chosen = flags.take_agent(options) or found_agents(runtime)[0]
        session = await runtime.open(chosen, cwd=cwd, resume=resume, on_request="manual", **options)
        try:
            renderer = (JsonRenderer if as_json else Renderer)(session.info.cwd)
            if as_json:  # a script needs the resume token, which no event of the turn has
                renderer.show(SessionUpdated(session.info, session_id=session.id, at=datetime.now(UTC)))
            if added:  # said, since a script may have meant its input for another command
                renderer.note(f"Added {len(added):,} characters of piped input to the prompt.")
            # Someone else may have written the input, and an `@file` in it would be read past every rule.
            result = await play_turn(session, text, renderer, _UNATTENDED, _WHY, files, literal_prompt=bool(added))
            if not session.worktree and (again := _resume_command(session.info, repeated)):
                renderer.note(f"Continue with: {again} PROMPT")
            result.raise_for_stop()
        finally:
            await session.aclose()
            worktree.report(session.worktree)

    execute(work, registry=registry)


def _showing(sandbox: bool | Sandbox, files: list[Path], cwd: Path | None) -> Sandbox:
    """The sandbox, with the attachments from outside the project, such as one in `/tmp`."""
    given = sandbox if isinstance(sandbox, Sandbox) else Sandbox()
    outside = [file for file in files if not (cwd and file.parent.resolve().is_relative_to(cwd))]
    return Sandbox(given.write, given.hide, [*given.read, *outside], given.network)


def _resume_command(info: SessionInfo, repeated: list[str]) -> str | None:
    if not info.resume_token or not info.details.capabilities.supports(Capability.RESUME):
        return None
    # Agents file their conversations by folder.
    folder = [] if info.cwd.is_dir() and info.cwd.samefile(".") else ["--cwd", str(info.cwd)]
    return command_line(
        ["teamster", "run", "--agent", info.agent.id, *folder, *repeated, "--resume", info.resume_token]
    )
