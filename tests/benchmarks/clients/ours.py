import contextlib
import functools

from teamster import Agent, Runtime, TextDelta, ToolUpdated


async def turn(session, prompt, on_text, on_output=None, pause=None):
    async with session.stream(prompt) as stream:
        if pause:
            await pause()
        async for event in stream:
            if isinstance(event, TextDelta):
                on_text(event.text)
            elif isinstance(event, ToolUpdated) and event.tool.output:
                on_output(event.tool.output)
    stream.result.raise_for_stop()


@contextlib.asynccontextmanager
async def connect(path, wire, **settings):
    agent = Agent.acp("synthetic", path) if wire == "ACP" else Agent.at(wire.lower(), path)
    async with Runtime(**settings) as runtime:

        async def open_session():
            return functools.partial(turn, await runtime.open(agent, cwd="."))

        yield open_session
