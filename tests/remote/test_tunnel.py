"""The ports that an adapter asks for behind a launcher. Both loopbacks are local, so a test holds both ends."""

import ast
import contextlib
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

from teamster import Agent, Capability, ProcessExited, ProtocolFailed, UnsupportedFeature, tool
from teamster.process import remote_tunnel
from tests.faults.support import PATIENCE, living_in, open_files, until

SYNTHETIC = Path(__file__).parents[1] / "synthetic_agent.py"
HUNG_UP = (anyio.EndOfStream, anyio.BrokenResourceError)
prefix_only = pytest.mark.parametrize("route", ["prefix"])


@tool
def weather() -> str:
    """The weather."""
    return "Sleet"


@pytest.fixture
def start(runtime, place, executable):
    (place.bin / "claude").symlink_to(
        executable(f"import runpy; runpy.run_path({str(SYNTHETIC)!r}, run_name='__main__')")
    )
    return lambda agent="claude", **options: runtime.open(agent, cwd=place.project, launcher=place.launcher, **options)


@pytest.fixture(params=["expose", "reserve_port"])
def way(request):
    return request.param


@contextlib.asynccontextmanager
async def through(session, way):
    """Gives a function that connects through the tunnel, and returns the client's stream and the server's."""
    link = session._agent.link
    target, entry = await link.reserve_port() if way == "reserve_port" else (0, 0)
    async with contextlib.AsyncExitStack() as stack:
        server = await stack.enter_async_context(
            await anyio.create_tcp_listener(local_host="127.0.0.1", local_port=target)
        )
        target = server.extra(SocketAttribute.local_port)
        entry = entry or await link.expose(target)
        assert entry != target

        async def connect():
            client = await stack.enter_async_context(await anyio.connect_tcp("127.0.0.1", entry))
            return client, await stack.enter_async_context(await server.listeners[0].accept())

        with anyio.fail_after(6 * PATIENCE):
            yield connect


async def read_all(stream):
    return b"".join([chunk async for chunk in stream])


def far_end(place):
    [process] = [each for each in living_in(place.tmp) if "tm_source" in " ".join(each.cmdline())]
    return process


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_many_connections_carry_their_own_bytes_and_half_close(start, way):
    async def exchange(client, server):
        data = os.urandom(700_000)

        async def mirror():
            await server.send((await read_all(server))[::-1])
            await server.aclose()

        async with anyio.create_task_group() as group:
            group.start_soon(mirror)
            await client.send(data)
            await client.send_eof()
            assert await read_all(client) == data[::-1]

    async with start() as session, through(session, way) as connect, anyio.create_task_group() as group:
        for _ in range(8):
            group.start_soon(exchange, *await connect())


@prefix_only
async def test_a_stalled_reader_holds_up_only_its_own_writer(start, way):
    block, sent = os.urandom(1 << 16), 0

    async def flood(stream):
        nonlocal sent
        while True:
            await stream.send(block)
            sent += len(block)

    async with start() as session, through(session, way) as connect, anyio.create_task_group() as group:
        (stalled, writer), (client, server) = await connect(), await connect()
        group.start_soon(flood, writer)
        unchanged = 0
        while unchanged < 200:
            before = sent
            await client.send(b"?")
            await server.send(await server.receive())
            assert await client.receive() == b"?"
            unchanged = unchanged + 1 if sent == before else 0
            assert sent < 64 << 20  # the kernel's own buffers hold some MB
        reader = BufferedByteReceiveStream(stalled)
        for _ in range(sent // len(block) + 20):
            assert await reader.receive_exactly(len(block)) == block
        group.cancel_scope.cancel()


@prefix_only
async def test_a_hang_up_is_passed_on_and_frees_both_ends(start, place, way):
    async with start() as session, through(session, way) as connect:
        await connect()
        there, here = far_end(place).num_fds(), open_files()
        for order in (1, -1):
            for reset in (0, 1):
                leaving, staying = (await connect())[::order]
                await leaving.send(b"last")
                assert await staying.receive() == b"last"
                raw = leaving.extra(SocketAttribute.raw_socket)
                raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
                await leaving.aclose()
                with pytest.raises(HUNG_UP):
                    await staying.receive()
                with pytest.raises(anyio.BrokenResourceError):
                    while True:
                        await staying.send(b"anyone?")
                await staying.aclose()
        await until(lambda: far_end(place).num_fds() == there)
        await until(lambda: open_files() <= here)


@prefix_only
async def test_a_port_with_no_listener_hangs_up(start):
    async with start() as session:
        _, entry = await session._agent.link.reserve_port()
        async with await anyio.connect_tcp("127.0.0.1", entry) as client:
            with pytest.raises(HUNG_UP), anyio.fail_after(PATIENCE):
                await client.receive()
        assert (await session.run("hello")).text == "t001 ok"


async def test_ports_outlast_a_restart_but_not_the_session(start, place):
    async with start() as session, through(session, "expose") as connect:
        earlier, agents = await connect(), living_in(place.project)
        await session.clear()
        assert not set(agents) & set(living_in(place.project))
        for client, server in (earlier, await connect()):
            await client.send(b"still here")
            assert await server.receive() == b"still here"
        _, entry = await session._agent.link.reserve_port()
    assert not place.left()
    with pytest.raises(OSError):
        await anyio.connect_tcp("127.0.0.1", entry)


async def test_losing_the_tunnel_fails_the_session(start, place):
    async with start() as session:
        await session._agent.link.reserve_port()
        far_end(place).kill()
        await until(lambda: not place.left())
        with pytest.raises(ProcessExited):
            await session.run("hello")


@prefix_only
async def test_the_other_machine_reaches_only_the_ports_that_were_offered(start, place):
    with socket.create_server(("127.0.0.1", 0)) as private:
        async with start() as session:
            link = session._agent.link
            await link.reserve_port()
            entry = int(await link._tunnel._far.exchange(b"listen %d\n" % private.getsockname()[1]))
            async with await anyio.connect_tcp("127.0.0.1", entry):
                await until(lambda: not place.left())
            with pytest.raises(ProtocolFailed, match="was not offered"):
                await session.run("hello")
        private.setblocking(False)
        with pytest.raises(BlockingIOError):
            private.accept()


HOST = """
import anyio, json, sys
from teamster import Launcher, Runtime

async def main():
    launcher = Launcher(json.loads(sys.argv[2]), shell=sys.argv[3] == "True")
    session = await Runtime().open("claude", cwd=sys.argv[1], launcher=launcher)
    await session._agent.link.reserve_port()
    print("ready", flush=True)
    await anyio.sleep_forever()

anyio.run(main)
"""


async def test_a_killed_host_leaves_no_tunnel(start, place):
    argv = [sys.executable, "-c", HOST, place.project, json.dumps(place.launcher.command), str(place.launcher.shell)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as host:
        try:
            assert host.stdout.readline() == b"ready\n" and far_end(place)
        finally:
            host.kill()
    await until(lambda: not place.left())


@prefix_only
@pytest.mark.parametrize("python", [None, "#!/bin/sh\nexit 1\n"], ids=["missing", "broken"])
async def test_only_what_needs_python_there_is_refused_without_it(start, place, python):
    async with start(Agent.acp("other", "claude")) as session:
        assert await session._agent.link.python() == os.path.realpath(sys.executable)
    (place.bin / "python3").unlink()
    if python:
        (place.bin / "python3").write_text(python)
        (place.bin / "python3").chmod(0o755)
    with pytest.raises(UnsupportedFeature, match=r"Python 3\.8 or later .* there has none\. Install python3"):
        await start(Agent.acp("other", "claude"), tools=[weather])
    async with start(tools=[weather]) as session:  # its own protocol carries them
        assert session.info.details.capabilities.supports(Capability.HOST_TOOLS)


def test_the_far_end_is_written_for_an_old_python():
    ast.parse(Path(remote_tunnel.__file__).read_text(), feature_version=(3, 8))
