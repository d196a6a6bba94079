"""`teamster generate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from teamster import GenerateOptions, Runtime
from teamster.cli import flags, piped, reach
from teamster.cli.common import execute
from teamster.cli.exits import reported
from teamster.cli.terminal import plain, write


def command(
    prompt: Annotated[str, typer.Argument(help="The question. Piped input is added after it.")],
    agent: flags.Agent = None,
    model: flags.Model = None,
    preset: flags.Preset = None,
    presets: flags.Presets = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for the answer.")] = 120,
    registry: flags.Registry = None,
    sandbox: reach.Sandboxed = False,
    allow_host: reach.Hosts = None,
    provider: reach.Url = None,
    provider_key_env: reach.KeyEnv = None,
    provider_api: reach.Apis = None,
    stdin: piped.Stdin = True,
) -> None:
    """Print one answer, with tools off. For example: git diff | teamster generate "commit message" """
    reached = reach.Reach(sandbox, allow_host, provider, provider_key_env, provider_api)
    with reported():
        options = flags.with_preset(preset, presets, reached, agent=agent, model=model)
        chosen = flags.take_agent(options)
        if preset is not None:
            _check_preset(options, preset, presets)
        added = piped.read(stdin)

    async def work(runtime: Runtime) -> None:
        text = f"{prompt}\n\n{added}" if added else prompt
        write(plain(await runtime.generate(text, chosen, timeout=timeout, **options)) + "\n")

    execute(work, registry=registry)


def _check_preset(options: dict[str, Any], preset: str, presets: Path | None) -> None:
    from teamster.addons.presets import bad_key, presets_file

    for key in ("permissions", "policy"):  # with tools off, these hold already
        options.pop(key, None)
    for key in options:
        if key not in GenerateOptions.__optional_keys__:
            raise bad_key(presets_file(presets), preset, key, "it does not apply to generate")
