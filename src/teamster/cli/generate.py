"""`teamster generate`."""

import codecs
import sys
from typing import Annotated

import typer

from teamster.cli.common import AgentOption, ModelOption, execute
from teamster.cli.exits import reported
from teamster.cli.terminal import plain, write
from teamster.runtime import Runtime


def command(
    prompt: Annotated[str, typer.Argument(help="The question. Piped input is added after it.")],
    agent: AgentOption = None,
    model: ModelOption = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for the answer.")] = 120,
) -> None:
    """Print one answer, with tools off. For example: git diff | teamster generate "commit message" """
    with reported():
        piped = "" if sys.stdin is None or sys.stdin.isatty() else _decode(sys.stdin.buffer.read())

    async def work(runtime: Runtime) -> None:
        text = f"{prompt}\n\n{piped}" if piped.strip() else prompt
        write(plain(await runtime.generate(text, agent, model=model, timeout=timeout)) + "\n")

    execute(work)


def _decode(data: bytes) -> str:
    # Windows PowerShell saves text as UTF-16.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\0", "\N{REPLACEMENT CHARACTER}")
