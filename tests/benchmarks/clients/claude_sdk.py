import contextlib
import functools

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, StreamEvent, UserMessage


async def turn(client, prompt, on_text, on_output=None, pause=None):
    await client.query(prompt)
    if pause:
        await pause()
    async for message in client.receive_response():
        if isinstance(message, StreamEvent):
            if message.event["type"] == "content_block_delta":
                on_text(message.event["delta"]["text"])
        elif isinstance(message, UserMessage):
            on_output(message.content[0].content)


@contextlib.asynccontextmanager
async def connect(path, wire):
    # cli_path keeps it from starting its bundled CLI. By default it gives no deltas, and refuses a long line.
    options = ClaudeAgentOptions(cli_path=path, include_partial_messages=True, max_buffer_size=256 << 20)
    async with contextlib.AsyncExitStack() as stack:

        async def open_session():
            return functools.partial(turn, await stack.enter_async_context(ClaudeSDKClient(options)))

        yield open_session
