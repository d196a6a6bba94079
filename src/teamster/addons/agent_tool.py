"""One agent as a tool of another."""

import re
from typing import Unpack

from teamster.model.agents import Agent
from teamster.model.checks import check_options
from teamster.model.errors import InvalidConfiguration
from teamster.model.host_tools import Tool
from teamster.model.options import SPECS, OpenOptions, Permissions, Purpose, StrPath
from teamster.runtime import Runtime

DESCRIPTION = "Hand a task or a question to another coding agent, and get its answer. It sees only your prompt."
_PROMPT = {"type": "string", "description": "The whole task, with all that the other agent needs to know"}
_NEED_A_STORE = {name for name, spec in SPECS.items() if spec.needs_store}


def agent_tool(
    runtime: Runtime,
    agent: Agent | str,
    *,
    cwd: StrPath,
    name: str | None = None,
    description: str = DESCRIPTION,
    **options: Unpack[OpenOptions],
) -> Tool:
    """A tool that lets one agent give a prompt to `agent`.

    Each call opens a session with `options`, and returns the text of one turn. The name is `ask_<id>` by default.
    Raises `InvalidConfiguration` for a bad option.
    """
    if not isinstance(runtime, Runtime):
        raise InvalidConfiguration("expected a teamster.Runtime; the blocking one takes teamster.sync.agent_tool")
    if not isinstance(agent, Agent | str):
        raise InvalidConfiguration(f"expected an Agent or an agent's id, not {agent!r}", option="agent")
    # Checked now, since an error during a call reaches only the model. The runtime adds its store later, at `open`.
    given = {key: value for key, value in options.items() if key not in _NEED_A_STORE}
    checked = check_options(Purpose.SESSION, cwd, given)
    read_only = checked.permissions == Permissions.READ_ONLY and checked.policy is None  # a rule beats the mode

    async def ask(prompt: str) -> str:
        async with runtime.open(agent, cwd=checked.cwd, **options) as session:
            result = await session.run(prompt, literal=True)  # a model wrote it, so no command or `@file` expands
        result.raise_for_stop()
        return result.text

    if name is None:
        name = "_".join(["ask", *re.findall(r"[A-Za-z0-9-]+", agent if isinstance(agent, str) else agent.id)])
    schema = {"type": "object", "properties": {"prompt": _PROMPT}, "required": ["prompt"]}
    return Tool(name, description, schema, ask, read_only=read_only, concurrent=read_only)
