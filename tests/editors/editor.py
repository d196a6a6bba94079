"""An editor, built on the protocol's official SDK."""

import asyncio
import contextlib
import os
import sys

import acp
from acp import schema
from acp.connection import StreamDirection

from tests.editors import protocol

COMMAND = (sys.executable, "-m", "teamster", "acp")
LINE_LIMIT = 1 << 26


class Editor:
    def __init__(self, writer, reader, cwd):
        self.cwd = str(cwd)
        self.frames = []
        """All that was sent, both ways, in order: (whether teamster sent it, the frame)."""
        self.parsed = 0
        """The number of updates that the SDK has understood."""
        self.choose = self.fill_in = None
        """The reply to a permission request or a form: a value, or an async function. None never replies."""
        self.changed = asyncio.Event()
        self.writer = writer
        self.agent = acp.connect_to_agent(self, writer, reader, use_unstable_protocol=True, observers=[self._observe])

    def _observe(self, event):
        self.frames.append((event.direction == StreamDirection.INCOMING, event.message))
        self.changed.set()

    async def session_update(self, session_id, update, **_):
        self.parsed += 1

    async def request_permission(self, **request):
        choice = await _reply(self.choose, request)
        if isinstance(choice, str):
            return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=choice))
        return choice

    async def create_elicitation(self, **request):
        return await _reply(self.fill_in, request)

    async def new(self, **params):
        """A new session's id."""
        return (await self.agent.new_session(cwd=self.cwd, **{"mcp_servers": [], **params})).session_id

    async def prompt(self, session, *blocks):
        prompt = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
        return await self.agent.prompt(session_id=session, prompt=prompt)

    async def set(self, session, id, value):
        return values(await self.agent.set_config_option(session_id=session, config_id=id, value=value))

    async def until(self, condition):
        while not condition():
            self.changed.clear()
            await asyncio.wait_for(self.changed.wait(), 60)  # only so that a fault does not hang the run

    def calls(self, method):
        return [frame["params"] for ours, frame in self.frames if ours and frame.get("method") == method]

    @property
    def asked(self):
        return self.calls("session/request_permission")

    def updates(self, *kinds, session=None):
        sent = (each["update"] for each in self.calls("session/update") if session in (None, each["sessionId"]))
        return [update for update in sent if update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk", session=None):
        return "".join(each["content"]["text"] for each in self.updates(kind, session=session))

    @property
    def tools(self):
        """Each tool call as the editor would show it now."""
        shown = {}
        for update in self.updates("tool_call", "tool_call_update"):
            if update["sessionUpdate"] == "tool_call":
                shown[update["toolCallId"]] = {}
            shown[update["toolCallId"]] |= update
        return list(shown.values())

    def check_frames(self, unsent_by_sdk=()):
        called = dict.fromkeys(unsent_by_sdk, "raw")
        for ours, frame in self.frames:
            if ours:
                protocol.check(frame, called)
            elif "method" in frame and "id" in frame:
                called[frame["id"]] = frame["method"]
        assert self.parsed == len(self.calls("session/update"))


async def _reply(reply, request):
    if reply is None:
        await asyncio.Event().wait()
    return await reply(request) if callable(reply) else reply


def values(response):
    return {option.id: option.current_value for option in response.config_options}


@contextlib.asynccontextmanager
async def spawned(cwd, *args, env=None, **capabilities):
    """An editor that has started the command. At the end it closes stdin, and the command must exit cleanly."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *COMMAND, *map(str, args), stdin=pipe, stdout=pipe, limit=LINE_LIMIT, env=os.environ | (env or {})
    )
    editor = Editor(process.stdin, process.stdout, cwd)
    editor.process = process
    try:
        await editor.agent.initialize(1, schema.ClientCapabilities.model_validate(capabilities))
        yield editor
    finally:
        killed = process.returncode is not None
        process.stdin.close()
        await process.wait()
        await editor.agent.close()
    assert killed or process.returncode == 0
    editor.check_frames()
