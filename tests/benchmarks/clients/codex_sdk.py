import contextlib
import functools

from openai_codex import AsyncCodex, CodexConfig


async def turn(thread, prompt, on_text):
    async for event in (await thread.turn(prompt)).stream():
        if event.method == "item/agentMessage/delta":
            on_text(event.payload.delta)


@contextlib.asynccontextmanager
async def connect(path, wire):
    config = CodexConfig(launch_args_override=(path, "app-server"))  # so that it never starts its bundled CLI
    async with contextlib.AsyncExitStack() as stack:

        async def open_session():
            codex = await stack.enter_async_context(AsyncCodex(config))
            return functools.partial(turn, await codex.thread_start())

        yield open_session
