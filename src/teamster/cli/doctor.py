"""`teamster doctor`."""

from typing import Annotated

import typer

from teamster.cli import flags
from teamster.cli.common import execute, found_agents
from teamster.cli.exits import ExitCode
from teamster.cli.terminal import write_json
from teamster.runtime import Runtime


def command(
    agent: flags.AgentArgument = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run only this scenario. May be repeated.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Check what works on your installed agents, with a scripted model. Uses no account and charges nothing."""
    from teamster.cli import checkup  # it loads the model server, which the other commands do without

    reports: list[checkup.Report] = []

    async def work(runtime: Runtime) -> None:
        scenarios = checkup.named(only or ())
        agents = found_agents(runtime) if agent is None else (runtime.discover().require(agent),)
        for each in agents:
            reports.append(await checkup.examine(runtime, each, scenarios))
            if not as_json:
                checkup.show(reports[-1])
        if as_json:
            write_json({"agents": [report.to_dict() for report in reports]}, indent=2)

    execute(work)
    if any(report.failed for report in reports):
        raise typer.Exit(ExitCode.FAILED)
