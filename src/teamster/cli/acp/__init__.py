"""`teamster acp`. The rest of this package loads only when it runs."""

from pathlib import Path
from typing import Annotated

import typer

import teamster
from teamster import InvalidConfiguration, Runtime
from teamster.cli import flags, limits, reach
from teamster.cli.common import listed_in, run_to_end
from teamster.cli.stored import store_at


def command(
    agent: flags.Agent = None,
    permissions: flags.Mode = None,
    model: flags.Model = None,
    effort: flags.Effort = None,
    preset: flags.Preset = None,
    presets: flags.Presets = None,
    store: flags.Store = None,
    registry: flags.Registry = None,
    allow: limits.Allowed = None,
    deny: limits.Denied = None,
    budget: limits.Usd = None,
    budget_tokens: limits.Tokens = None,
    turn_timeout: limits.Seconds = None,
    sandbox: reach.Sandboxed = False,
    allow_host: reach.Hosts = None,
    provider: reach.Url = None,
    provider_key_env: reach.KeyEnv = None,
    provider_api: reach.Apis = None,
    login_shell: Annotated[
        bool, typer.Option("--login-shell", help="Take PATH from the login shell, for an editor started by its icon.")
    ] = False,
    mock: Annotated[
        Path | None, typer.Option(metavar="SCRIPT", help="Play this JSON script. No agent is started.")
    ] = None,
) -> None:
    """Serve any agent to an editor, in the Agent Client Protocol on stdin and stdout."""
    from teamster.cli.acp.server import serve
    from teamster.cli.serve.stdio import Input, Output

    async def work() -> None:
        reached = reach.Reach(sandbox, allow_host, provider, provider_key_env, provider_api)
        options = flags.with_preset(
            preset, presets, reached, agent=agent, permissions=permissions, model=model, effort=effort
        )
        options = limits.Limits(budget, budget_tokens, turn_timeout, allow, deny).apply(options)
        options["agent"] = flags.take_agent(options)
        if mock is None:
            runtime = Runtime(profiles=listed_in(registry), login_shell=login_shell)
        elif login_shell or registry:
            flag = "--login-shell" if login_shell else "--registry"
            raise InvalidConfiguration(f"--mock looks for no agent, so it takes no {flag}")
        else:
            runtime = Runtime.with_mock(mock)
        # A script's sessions stay out of the default store.
        async with teamster.InMemoryStore() if mock and store is None else store_at(store) as sessions, runtime:
            await serve(runtime, sessions, options, Input().line, Output())

    run_to_end(work)
