"""Waiting for a change, within one process. `durable.py` has the tests with several."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from teamster.store import watching
from teamster.store.in_memory import InMemoryStore
from teamster.store.sqlite import SqliteStore
from teamster.store.watching import Listener
from teamster.testing.store_contract import record
from tests.platforms import OTHER_LOOP
from tests.store.durable import is_woken, listener_threads, until


@pytest.fixture(params=["memory", "sqlite"])
async def store(request, tmp_path, anyio_backend):
    async with InMemoryStore() if request.param == "memory" else SqliteStore(tmp_path / "store") as store:
        yield store


async def test_only_the_watchers_of_that_session_tenant_and_topic_are_woken(store):
    async with (
        store._watching("s", "session") as first,
        store._watching("s", "session") as second,
        store._watching("s", "inbox") as inbox,
        store._watching("other", "session") as other,
        store.scoped("acme")._watching("s", "session") as tenant,
    ):
        await store.append(record(), [])
        assert [await is_woken(each) for each in (first, second, inbox, other, tenant)] == [1, 1, 0, 0, 0]
        await store._post("s", "{}")
        assert [await is_woken(each) for each in (inbox, other, tenant)] == [1, 0, 0]


async def test_a_cancelled_wait_leaves_the_change_for_the_next(store):
    async with store._watching("s", "session") as changed:
        await store.append(record(), [])
        await anyio.wait_all_tasks_blocked()
        with anyio.CancelScope() as scope:
            scope.cancel()
            await changed()
        assert scope.cancelled_caught and await is_woken(changed)


async def test_a_wait_uses_up_the_changes_before_it():
    store = InMemoryStore()
    async with store._watching("s", "session") as changed:
        await store.append(record(), [])
        await store.append(record(), [])
        assert [await is_woken(changed), await is_woken(changed)] == [True, False]
        await store.remove("s")
        assert await is_woken(changed)


async def test_watchers_on_other_threads_are_woken(store):
    async def watch():
        async with store._watching("s", "session") as changed:
            entered.wait()
            await changed()
            return await store.get("s")

    entered = threading.Barrier(3)
    with ThreadPoolExecutor() as threads:
        results = [threads.submit(anyio.run, watch, backend=backend) for backend in ("asyncio", OTHER_LOOP)]
        entered.wait()
        await store.append(record(), [])
    assert [each.result() for each in results] == [record(), record()]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_watcher_whose_loop_has_ended_does_not_fail_a_write(backend):
    async def make():
        return watching.Watch()

    watch = anyio.run(make, backend=backend)
    watchers = watching.Watchers()
    watchers._watches["key"] = {watch}
    watchers.wake(["key"])
    assert not watch._changed.is_set()


async def test_the_thread_ends_when_nobody_watches_and_starts_again(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_IDLE_SECONDS", 0)
    before = listener_threads()
    async with SqliteStore(tmp_path / "store") as store, SqliteStore(tmp_path / "store") as other:
        for _ in range(2):
            async with store._watching("s", "session") as changed:
                [thread] = listener_threads() - before
                await other.append(record(), [])
                await changed()
            await until(lambda thread=thread: not thread.is_alive())


async def test_a_feed_that_hangs_leaves_its_watchers_polling(monkeypatch):
    monkeypatch.setattr(watching, "_START_SECONDS", 0.01)
    monkeypatch.setattr(watching, "_FALLBACK_SECONDS", 0.01)
    answers = threading.Event()

    def feed():
        answers.wait()
        yield None

    listener = Listener(feed)
    async with listener.watching("key") as changed:
        await changed()
        assert listener._reader.connected is None
    answers.set()
    await listener.aclose()


async def test_a_feed_that_fails_is_not_retried_for_each_watcher(monkeypatch):
    monkeypatch.setattr(watching, "_RETRY_SECONDS", 3600)
    monkeypatch.setattr(watching, "_FALLBACK_SECONDS", 0.001)
    attempts = []

    def feed():
        attempts.append(1)
        raise OSError("down")

    listener = Listener(feed)
    for _ in range(20):
        async with listener.watching("key") as changed:
            await changed()
    await listener.aclose()
    assert attempts == [1]
