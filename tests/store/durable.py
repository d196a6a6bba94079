"""What the stores that outlive a process add to the contract. Subclasses give `kind` and the fixture `address`."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import anyio
import psutil
import pytest

from teamster.model.errors import SessionBusy, StoreFailed
from teamster.testing.store_contract import StoreContract, record, stored, turn
from tests.platforms import OTHER_LOOP

HOLDER = """
import asyncio, importlib, sys
from teamster.model.events import TextDelta
from teamster.store.base import StoredSession

async def main(module, name, address):
    store = getattr(importlib.import_module(module), name)(address)
    async with store.claim("s"):
        await store.append(StoredSession("s"), [TextDelta("kept", "m", sequence=1)])
        print("stored", flush=True)
        sys.stdin.read()

asyncio.run(main(*sys.argv[1:]))
"""
WORKER = """
import asyncio, importlib, sys
from teamster.store.base import StoredSession

async def main(module, name, address):
    store = getattr(importlib.import_module(module), name)(address)
    async with store._watching("s", "inbox") as changed:
        await store.append(StoredSession("s"), [])
        while not await store._inbox("s", 0):
            await changed()
    await store.remove("s")

asyncio.run(main(*sys.argv[1:]))  # exits with its store open and its listener running
"""


async def is_woken(changed):
    """Whether a wait ends with no further change."""
    with anyio.move_on_after(0.05) as scope:
        await changed()
    return not scope.cancelled_caught


async def until(condition):
    while not condition():
        await anyio.sleep(0.01)


def listener_threads():
    return {thread for thread in threading.enumerate() if thread.name == "teamster store listener"}


class DurableContract(StoreContract):
    @pytest.fixture
    async def store(self, address, anyio_backend):
        async with self.kind(address) as store:
            yield store

    @pytest.mark.parametrize("anyio_backend", ["asyncio"])
    async def test_a_killed_holder_keeps_its_events_and_loses_its_claim(self, store, address):
        command = [sys.executable, "-c", HOLDER, self.kind.__module__, self.kind.__name__, address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline().strip() == b"stored"
            with pytest.raises(SessionBusy):
                await store.remove("s")
            assert await store._is_claimed("s") and not await store.scoped("acme")._is_claimed("s")
            holder.kill()
        with anyio.fail_after(10):
            while await store._is_claimed("s"):  # a server needs a moment to see that its client died
                await anyio.sleep(0.01)
        assert [event.type for event in (await store.load("s")).events] == ["text_delta", "message_ended"]
        assert await store.remove("s")

    async def test_asking_about_a_claim_never_keeps_another_from_taking_it(self, store, address):
        async def ask():
            async with self.kind(address) as asker:
                while not done.is_set():
                    answers.append(await asker._is_claimed("s"))

        done, answers = threading.Event(), []
        with ThreadPoolExecutor() as threads:
            asking = threads.submit(anyio.run, ask)
            try:
                while not asking.done() and (len(answers) < 200 or len(set(answers)) < 2):
                    assert await store._set_claimed("s", True)
                    await anyio.sleep(0.001)
                    await store._set_claimed("s", False)
            finally:
                done.set()
        asking.result()

    @pytest.mark.parametrize("anyio_backend", ["asyncio"])
    async def test_two_processes_wake_each_other(self, store, address):
        command = [sys.executable, "-c", WORKER, self.kind.__module__, self.kind.__name__, address]
        async with (
            store._watching("s", "session") as changed,
            store._watching("t", "session") as other,
            store.scoped("acme")._watching("s", "session") as tenant,
            await anyio.open_process(command, stderr=None) as worker,
        ):
            await changed()
            assert await store._post("s", "{}") == 1
            while await store.get("s"):
                await changed()
            assert await worker.wait() == 0
            assert not await is_woken(other) and not await is_woken(tenant)

    async def test_watchers_share_one_thread_and_its_descriptors(self, store):
        process = psutil.Process()
        count = process.num_handles if sys.platform == "win32" else process.num_fds
        before = listener_threads()
        async with AsyncExitStack() as watches, store._watching("s", "inbox"):
            descriptors = count()
            for number in range(300):
                await watches.enter_async_context(store._watching(f"s{number}", "inbox"))
            assert len(listener_threads() - before) == 1 and count() <= descriptors

    async def test_aclose_ends_the_listener_and_the_next_call_brings_it_back(self, store, address):
        async def wait():
            await changed()
            woken.set()

        before, woken = listener_threads(), anyio.Event()
        async with store._watching("s", "session") as changed, anyio.create_task_group() as tasks:
            [thread] = listener_threads() - before
            tasks.start_soon(wait)
            await anyio.wait_all_tasks_blocked()
            await store.aclose()
            await until(lambda: not thread.is_alive())
            async with self.kind(address) as other:
                await other.append(record(), [])
            assert not woken.is_set()
            await store.list()
            await woken.wait()

    async def test_two_objects_share_data_and_claims(self, store, address):
        async with store.claim("s"):
            await store.append(record(), [])
            for _ in range(2):  # closing one must not free the other's lock
                async with self.kind(address) as other:
                    assert await other.get("s") == record()
                    with pytest.raises(SessionBusy):
                        await other.remove("s")

    async def test_a_failed_append_changes_nothing(self, store):
        events = turn("t1", "Hi")
        await store.append(record(), events[1:])
        with pytest.raises(StoreFailed):
            await store.append(record(title="Lost"), events)
        assert (await store.get("s")).title == ""
        assert await stored(store) == events[1:]

    async def test_numbers_too_big_for_a_column(self, store):
        events = turn("t1", "Hi")
        await store.append(record(), events)
        assert len(await store.list(limit=10**30)) == 1
        assert (await stored(store, after=10**30), await stored(store, after=-(10**30))) == ([], events)

    async def test_a_damaged_row_names_the_store(self, store):
        await store.append(record(), [])
        await store.memory.write("key", "text")
        for table in ("sessions", "memory"):
            await store._change(f"UPDATE teamster_{table} SET updated_at = 'x'")
        for call in (store.list, store.memory.list):
            with pytest.raises(StoreFailed, match=r"(sqlite3|'postgres') is damaged"):
                await call()

    def test_workers_create_the_store_at_once(self, address):
        async def work(id):
            async with self.kind(address) as store:
                await store.append(record(id), [])
                return await store.get(id)

        with ThreadPoolExecutor(6) as threads:
            assert list(threads.map(lambda id: anyio.run(work, id), "abcdef")) == list(map(record, "abcdef"))

    def test_one_object_serves_several_event_loops(self, address):
        store = self.kind(address)
        anyio.run(store.append, record(), [], backend=OTHER_LOOP)
        assert anyio.run(store.get, "s") == record()
        anyio.run(store.aclose)

    @pytest.mark.parametrize("anyio_backend", ["asyncio"])
    async def test_a_cancelled_claim_is_not_kept(self, store):
        async def hold():
            async with store.claim("s"):
                await anyio.sleep_forever()

        for steps in range(12):
            task = asyncio.create_task(hold())
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert not await store.remove("s")
