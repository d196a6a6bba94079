"""`teamster serve` and `teamster schema`. The rest of this package loads only when one of them runs."""

import sys
from contextlib import AsyncExitStack
from typing import Annotated

import orjson
import typer

from teamster import InvalidConfiguration, Runtime
from teamster.cli import flags
from teamster.cli.common import listed_in, run_to_end
from teamster.cli.exits import reported
from teamster.cli.stored import store_at


def command(
    store: Annotated[
        str | None, typer.Option(metavar="FILE", help="Keep sessions in this SQLite file, or at a postgresql:// URL.")
    ] = None,
    tenant: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use only this tenant's part of the store.")
    ] = None,
    mock: Annotated[
        str | None, typer.Option(metavar="SCRIPT", help="Start no agent: each session plays this JSON script.")
    ] = None,
    login_shell: Annotated[
        bool, typer.Option("--login-shell", help="Take PATH from the login shell, for desktop applications.")
    ] = False,
    registry: flags.Registry = None,
    max_awake: Annotated[
        int | None, typer.Option(min=1, metavar="COUNT", help="Past this many agents, put the longest idle to sleep.")
    ] = None,
) -> None:
    """Offer the API to a program in another language, as lines of JSON-RPC on stdin and stdout."""
    from teamster.cli.serve.server import serve

    async def work() -> None:
        if tenant is not None and store is None:
            raise InvalidConfiguration("--tenant needs --store")
        if mock is not None and (login_shell or registry):
            flag = "--login-shell" if login_shell else "--registry"
            raise InvalidConfiguration(f"--mock looks for no agent, so it takes no {flag}")
        async with AsyncExitStack() as stack:
            opened = None
            if store is not None:
                opened = await stack.enter_async_context(store_at(store))
                opened = opened if tenant is None else opened.scoped(tenant)
                await opened.list(limit=1)  # a store that cannot be opened should fail before the greeting
            if mock is None:
                runtime = Runtime(
                    store=opened, profiles=listed_in(registry), login_shell=login_shell, max_awake=max_awake
                )
            else:
                from teamster.testing import Script

                script = Script.load(mock)
                runtime = Runtime.with_mock(lambda: script, store=opened, max_awake=max_awake)
            await serve(await stack.enter_async_context(runtime), opened, max_awake)

    run_to_end(work)


def schema_command() -> None:
    """Print the JSON Schema of every message of 'teamster serve'."""
    from teamster.cli.serve.schema import protocol_schema

    with reported():
        sys.stdout.buffer.write(orjson.dumps(protocol_schema(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        sys.stdout.buffer.flush()
