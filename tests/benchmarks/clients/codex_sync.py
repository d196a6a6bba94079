"""Codex's blocking client, which costs far less for each event. Nothing else runs on the loop that it blocks."""

import contextlib
import functools

from openai_codex import Codex, CodexConfig


async def turn(thread, prompt, on_text):
    for event in thread.turn(prompt).stream():
        if event.method == "item/agentMessage/delta":
            on_text(event.payload.delta)


@contextlib.asynccontextmanager
async def connect(path, wire):
    config = CodexConfig(launch_args_override=(path, "app-server"))  # so that it never starts its bundled CLI
    with contextlib.ExitStack() as stack:

        async def open_session():
            return functools.partial(turn, stack.enter_context(Codex(config)).thread_start())

        yield open_session
