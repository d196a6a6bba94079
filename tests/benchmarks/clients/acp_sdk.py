import asyncio
import contextlib
import os

from acp import PROTOCOL_VERSION, spawn_agent_process
from acp.schema import AgentMessageChunk, TextContentBlock, ToolCallProgress


class Receiver:
    on_text = on_output = paused = None

    async def session_update(self, session_id, update, **_):
        if self.paused:
            await self.paused
        if isinstance(update, AgentMessageChunk):
            self.on_text(update.content.text)
        elif isinstance(update, ToolCallProgress):
            self.on_output(update.content[0].content.text)


@contextlib.asynccontextmanager
async def connect(path, wire):
    async with contextlib.AsyncExitStack() as stack:

        async def open_session():
            receiver = Receiver()
            connection, _ = await stack.enter_async_context(spawn_agent_process(receiver, path))
            await connection.initialize(protocol_version=PROTOCOL_VERSION)
            session = await connection.new_session(cwd=os.getcwd(), mcp_servers=[])

            async def turn(prompt, on_text, on_output=None, pause=None):
                receiver.on_text, receiver.on_output = on_text, on_output
                receiver.paused = asyncio.create_task(pause()) if pause else None
                await connection.prompt(
                    session_id=session.session_id, prompt=[TextContentBlock(type="text", text=prompt)]
                )

            return turn

        yield open_session
