"""Tools that need a runtime."""

from typing import Unpack

from teamster.addons import agent_tool as addon
from teamster.model.agents import Agent
from teamster.model.host_tools import Tool
from teamster.model.options import OpenOptions, StrPath
from teamster.sync.runtime import Runtime


def agent_tool(
    runtime: Runtime,
    agent: Agent | str,
    *,
    cwd: StrPath,
    name: str | None = None,
    description: str = addon.DESCRIPTION,
    **options: Unpack[OpenOptions],
) -> Tool:
    """A tool that lets one agent give a prompt to `agent`, for the sessions of the blocking `runtime`.

    Each call opens a session with `options`, and returns the text of one turn. The name is `ask_<id>` by default.
    Raises `InvalidConfiguration` for a bad option.
    """
    return addon.agent_tool(runtime._async, agent, cwd=cwd, name=name, description=description, **options)
