import asyncio
import contextlib
import socket

import pytest
from acp import schema

from teamster import InMemoryStore, Runtime
from teamster.cli.acp.server import serve
from teamster.cli.serve.stdio import Output
from teamster.testing import Script
from tests.editors.editor import LINE_LIMIT, Editor


@pytest.fixture
def anyio_backend():
    return "asyncio"  # the command's own, and the SDK's


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder.resolve()


@pytest.fixture
def store():
    return InMemoryStore()


class SocketOutput(Output):
    def __init__(self, writer):
        super().__init__()
        self.put = writer.write


@pytest.fixture
async def connect(project, store):
    """Gives an editor that is served in this process, on the mock. Each frame is checked at the end."""

    @contextlib.asynccontextmanager
    async def served(script, capabilities, options):
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours, limit=LINE_LIMIT)
        async with Runtime() if script is None else Runtime.with_mock(script) as runtime:
            serving = asyncio.create_task(serve(runtime, store, options, reader.readline, SocketOutput(writer)))
            serving.add_done_callback(lambda _: writer.close())
            editor = Editor(*reversed(await asyncio.open_connection(sock=theirs, limit=LINE_LIMIT)), project)
            editor.script, editor.raw_ids = script, []

            async def leave():
                if not serving.done():
                    editor.writer.write_eof()
                await serving

            editor.leave = leave
            try:
                await editor.agent.initialize(1, schema.ClientCapabilities.model_validate(capabilities))
                yield editor
            finally:
                await leave()
                await editor.agent.close()
                editor.writer.close()
                await asyncio.gather(writer.wait_closed(), editor.writer.wait_closed(), return_exceptions=True)
        editor.check_frames(editor.raw_ids)

    async with contextlib.AsyncExitStack() as stack:

        async def connect(turns, capabilities=None, **options):
            script = None if turns is None else Script(turns)
            return await stack.enter_async_context(served(script, capabilities or {}, {"agent": "claude", **options}))

        yield connect
