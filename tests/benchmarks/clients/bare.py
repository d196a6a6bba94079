"""The floor: read, split and parse, with no events, checks or clean-up of what the agent started."""

import asyncio
import contextlib
import functools

import orjson


def send(process, frame):
    process.stdin.write(orjson.dumps(frame) + b"\n")


async def batches(process):
    parts = []
    while chunk := await process.stdout.read(1 << 18):
        parts.append(chunk)
        if b"\n" in chunk:
            *lines, rest = b"".join(parts).split(b"\n")
            parts = [rest]
            yield map(orjson.loads, lines)


async def claude_turn(process, prompt, on_text, on_output=None, pause=None):
    send(process, {"type": "user", "message": {"role": "user", "content": prompt}})
    if pause:
        await pause()
    async for frames in batches(process):
        for frame in frames:
            kind = frame["type"]
            if kind == "stream_event":
                if delta := frame["event"].get("delta"):
                    on_text(delta["text"])
            elif kind == "user":
                on_output(frame["message"]["content"][0]["content"])
            elif kind == "result":
                return


async def acp_turn(process, prompt, on_text, on_output=None, pause=None):
    send(process, {"id": 1, "method": "session/prompt", "params": {"prompt": [{"type": "text", "text": prompt}]}})
    if pause:
        await pause()
    async for frames in batches(process):
        for frame in frames:
            if "result" in frame:
                return
            update = frame["params"]["update"]
            if update["sessionUpdate"] == "agent_message_chunk":
                on_text(update["content"]["text"])
            elif update["sessionUpdate"] == "tool_call_update":
                on_output(update["content"][0]["content"]["text"])


async def codex_turn(process, prompt, on_text):
    send(process, {"id": 1, "method": "turn/start", "params": {"input": [{"type": "text", "text": prompt}]}})
    async for frames in batches(process):
        for frame in frames:
            method = frame.get("method")
            if method == "item/agentMessage/delta":
                on_text(frame["params"]["delta"])
            elif method == "turn/completed":
                return


WIRES = {
    "Codex": ("app-server", {"id": 0, "method": "thread/start"}, codex_turn),
    "Claude": ("stream-json", {"type": "control_request", "request_id": "0", "request": {}}, claude_turn),
    "ACP": ("acp", {"id": 0, "method": "session/new"}, acp_turn),
}


@contextlib.asynccontextmanager
async def connect(path, wire):
    argument, greeting, turn = WIRES[wire]
    async with contextlib.AsyncExitStack() as stack:

        async def open_session():
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(path, argument, stdin=pipe, stdout=pipe)
            stack.push_async_callback(process.wait)
            stack.callback(process.stdin.close)
            send(process, greeting)
            await process.stdout.readline()
            return functools.partial(turn, process)

        yield open_session
