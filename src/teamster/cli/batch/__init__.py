"""`teamster batch`."""

import contextlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from teamster import InvalidConfiguration, NotInstalled, Runtime
from teamster.cli import completion, flags, limits, reach, stored
from teamster.cli.common import execute, found_agents
from teamster.cli.exits import ExitCode, reported
from teamster.cli.terminal import warn, write_json


class Executor(StrEnum):
    LOCAL = "local"
    RAY = "ray"


def _template(help: str, *names: str) -> Any:
    return typer.Option(*names, metavar="TEMPLATE", help=help, rich_help_panel="Each job")


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv, .tsv, .jsonl or .toml file: a job a row.")],
    prompt: Annotated[str | None, _template("What the agent is to do, with {column} filled from the row.")] = None,
    id: Annotated[str | None, _template("The job's id. The default is the column 'id'.", "--id")] = None,
    cwd: Annotated[str | None, _template("A folder or a git URL. The default is this folder.", "--cwd", "-C")] = None,
    ref: Annotated[str | None, _template("The branch, tag or commit to start from.")] = None,
    setup: Annotated[str | None, _template("A shell line to run before the agent starts.")] = None,
    verify: Annotated[str | None, _template("A shell line that must exit with 0 for the job to pass.")] = None,
    attempts: Annotated[
        int | None, typer.Option(metavar="COUNT", help="How often the agent may try.", rich_help_panel="Each job")
    ] = None,
    command_timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For setup and for verify.", rich_help_panel="Each job")
    ] = None,
    agents: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            "-a",
            metavar="ID[:MODEL]",
            help="Have this agent do every job. May be repeated.",
            autocompletion=completion.agents,
        ),
    ] = None,
    concurrency: Annotated[int, typer.Option("--concurrency", "-j", metavar="COUNT", help="Jobs at a time.")] = 4,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The batch to resume. The default is from the file.")
    ] = None,
    executor: Annotated[Executor, typer.Option(help="This machine, or a Ray cluster.")] = Executor.LOCAL,
    as_json: Annotated[bool, typer.Option("--json", help="Print each outcome as a line of JSON.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page about the batch.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print each job as a line of JSON. Run none.")] = False,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The file's encoding, such as cp1252.")] = "utf-8",
    budget: Annotated[float | None, typer.Option(metavar="USD", help="The most that all jobs may cost.")] = None,
    budget_tokens: Annotated[int | None, typer.Option(metavar="COUNT", help="The same, in tokens.")] = None,
    turn_timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="The time for one attempt.")] = None,
    fallback: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Takes a job over after a rate limit. May be repeated.", autocompletion=completion.agents
        ),
    ] = None,
    permissions: flags.Mode = None,
    model: flags.Model = None,
    effort: flags.Effort = None,
    preset: flags.Preset = None,
    presets: flags.Presets = None,
    store: flags.Store = None,
    registry: flags.Registry = None,
    sandbox: reach.Sandboxed = False,
    allow_host: reach.Hosts = None,
    provider: reach.Url = None,
    provider_key_env: reach.KeyEnv = None,
    provider_api: reach.Apis = None,
    allow: limits.Allowed = None,
    deny: limits.Denied = None,
) -> None:
    """Run a file of jobs, each in a git worktree and on a branch of its own. Run it again to resume."""
    from teamster.cli.batch.jobs import read_jobs
    from teamster.cli.batch.report import Report
    from teamster.cli.batch.running import default_name, run_batch

    with reported():
        templates = {"prompt": prompt, "id": id, "cwd": cwd, "ref": ref, "setup": setup, "verify": verify}
        jobs = read_jobs(file, encoding, templates | {"attempts": attempts, "command_timeout": command_timeout}, warn)
        options = flags.with_preset(
            preset,
            presets,
            reach.Reach(sandbox, allow_host, provider, provider_key_env, provider_api),
            permissions=permissions,
            model=model,
            effort=effort,
            fallback=fallback or None,
        )
        options = limits.Limits(budget, budget_tokens, turn_timeout, allow, deny).apply(options)
        sessions = options["store"] = stored.store_at(store)
        if report and report.resolve() in (file.resolve(), Path(getattr(sessions, "path", file)).resolve()):
            raise InvalidConfiguration(f"--report would overwrite {report}, which the batch needs")
        if dry_run:
            for job in jobs:
                write_json(job.to_dict())
            return

    async def work(runtime: Runtime) -> None:
        usual = flags.take_agent(options)
        if executor == Executor.RAY and not (agents or usual):
            raise InvalidConfiguration(
                "--executor ray needs --agent, since this machine's agents may not be the nodes'"
            )
        chosen = [_with_model(agent) for agent in agents or [usual or found_agents(runtime)[0].id]]
        called = default_name(file, chosen, options) if name is None else name
        batch = runtime.batch(jobs, chosen, name=called, concurrency=concurrency, executor=executor.value, **options)
        if executor == Executor.LOCAL:
            _check_installed(runtime, [agent for agent, _ in chosen])
        if not (options.get("permissions") or (options.get("policy") and options["policy"].allow)):
            warn("nobody is asked, so every edit is denied. Pass --permissions accept_edits or allow_all")
        with contextlib.closing(Report(report)) if report else contextlib.nullcontext() as page:
            async with sessions:
                if not await run_batch(batch, sessions, page, as_json):
                    raise typer.Exit(ExitCode.FAILED)

    execute(work, registry=registry)


def _with_model(agent: str) -> tuple[str, dict[str, Any]]:
    id, colon, model = agent.partition(":")
    return id, {"model": model} if colon else {}


def _check_installed(runtime: Runtime, agents: list[str]) -> None:
    """One message at the start, in place of the same error for each job."""
    for each in runtime.discover().missing:
        if each.id in agents:
            raise NotInstalled(each.id, each.install, each.searched, each.detail)
