"""The `teamster` command."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import teamster
from teamster.cli import acp, batch, chat, demo, doctor, generate, listing, run, serve, sessions, usage

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("list")(listing.command)
app.command("run")(run.command)
app.command("batch")(batch.command)
app.command("chat")(chat.command)
app.command("generate")(generate.command)
app.add_typer(sessions.app, name="sessions")
app.command("usage")(usage.command)
app.command("doctor")(doctor.command)
app.command("acp")(acp.command)
app.command("serve")(serve.command)
app.command("schema")(serve.schema_command)
app.command("demo")(demo.command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"teamster {teamster.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Drive the coding agents installed on this machine. To see it work with none, run: teamster demo"""


def main(args: Sequence[str] | None = None) -> None:
    """Run the command line. Ends with `SystemExit`."""
    # Windows gives a pipe or a file the ANSI code page, which nobody chose. Elsewhere the locale is the user's choice.
    unchosen = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING", "").partition(":")[0]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = "utf-8" if unchosen and not stream.isatty() else None
            stream.reconfigure(encoding=encoding, errors="replace")  # an agent may say what the encoding cannot hold
    app(args, prog_name="teamster")
