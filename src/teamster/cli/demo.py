"""`teamster demo`."""

import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from teamster import Agent, Allow, Opening, Runtime
from teamster.cli import completion, demo_agent
from teamster.cli.common import execute
from teamster.cli.render import Renderer
from teamster.cli.turns import play_turn

_WHY = "No terminal to ask at, so the demo allows this itself."


def command(
    agent: Annotated[
        str | None,
        typer.Option(
            "--agent",
            "-a",
            metavar="ID",
            help="Use this installed agent's real CLI, on a scripted model.",
            autocompletion=completion.agents,
        ),
    ] = None,
) -> None:
    """Watch a scripted turn, with a permission and a diff. Needs no agent, account or network."""

    async def work(runtime: Runtime) -> None:
        with contextlib.ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(prefix="teamster-demo-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(scratch)).resolve()
            written = folder / demo_agent.FILE
            if agent:
                label = f"the real {agent} CLI on a scripted model, so no account is used and nothing is charged"
                prompt = "Write a function that greets someone by name."
                opening = _on_scripted_model(runtime, agent, folder, stack)
            else:
                label = "a scripted agent, not a model. It is a real subprocess that speaks ACP"
                prompt = f"{demo_agent.FILE} ignores the name. Fix it."
                written.write_text(demo_agent.BEFORE)
                bundled = Agent.acp("demo", sys.executable, ["-I", demo_agent.__file__])
                opening = runtime.open(bundled, cwd=folder, on_request="manual")
            # That warning is for ACP agents of which nothing is known. The bundled one always asks.
            renderer = Renderer(folder, hidden_diagnostics=() if agent else ("not_gated",), show_usage=False)
            async with opening as session:
                renderer.note(f"Demo: {label}.", "bold")
                renderer.note(f"It works in the scratch folder {folder}, which is removed afterwards.\n")
                renderer.note(f"> {prompt}", "bold cyan")
                (await play_turn(session, prompt, renderer, Allow(), _WHY)).raise_for_stop()
            landed = written.exists() and written.read_text() == demo_agent.AFTER
            renderer.note(f"Checked on disk: {written.name} was {'written' if landed else 'not written'}.", "")
            renderer.note('Next, with your own agents: teamster list, then teamster run "explain this project"')

    execute(work)


def _on_scripted_model(runtime: Runtime, id: str, folder: Path, stack: contextlib.ExitStack) -> Opening:
    from teamster.testing import Say, ScriptedModel, Step, WriteFile

    agent = runtime.discover().require(id)
    turn: list[Step] = [
        Say(f"I will put the function in {demo_agent.FILE}."),
        WriteFile(demo_agent.FILE, demo_agent.AFTER),
        Say("That is the end of the script."),
    ]
    model = stack.enter_context(ScriptedModel([turn]))
    return runtime.open(agent, on_request="manual", **model.options(id, cwd=folder))
