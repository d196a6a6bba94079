"""What the two SQL stores add to the contract: the search index, and writes that leave unchanged fields alone."""

from dataclasses import replace
from datetime import timedelta
from itertools import count

import anyio
import pytest
from hypothesis import HealthCheck, example, given, settings, strategies as st

from teamster import PostgresStore, Prompt, SqliteStore, StopReason
from teamster.model import events as ev
from teamster.model.errors import StoreFailed
from teamster.store import search, search_index, sql
from teamster.store.base import SessionStore
from teamster.store.values import now
from teamster.testing.store_contract import numbered, record, turn


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def rows(store, query):
    return await store._transact(lambda transaction: transaction.rows(query), writes=False)


async def found(store, text, limit=50):
    return [session.id for session in await store.search(text, limit=limit)]


texts = st.lists(st.sampled_from([*"aAb sßİ%_\"'\\\0😀", "\ud83d", "\ude00", "abab"]), max_size=4).map("".join)
messages, turns, ids = st.sampled_from("mn"), st.sampled_from([None, "t"]), st.sampled_from("wxyz")
prompts = st.builds(Prompt, st.just("p"), texts)
deltas = st.builds(ev.TextDelta, texts, messages, turn_id=turns)
events = st.one_of(
    deltas,
    deltas.map(lambda delta: replace(delta, extensions={"vendor": 1})),
    st.builds(ev.ReasoningDelta, texts, messages, turn_id=turns),
    st.builds(ev.MessageEnded, messages, st.booleans(), turn_id=turns),
    st.builds(ev.TurnStarted, st.none() | prompts) | st.builds(ev.UserMessage, prompts),
    st.just(ev.TurnEnded(StopReason.COMPLETED)),
)
appends = st.tuples(st.just("append"), ids, texts, st.lists(events, max_size=8) | st.lists(deltas, max_size=3))
REOPENED = [ev.TextDelta("", "m"), ev.TextDelta("a", "n"), ev.MessageEnded("n", True), ev.TextDelta("", "n")]
others = st.tuples(st.sampled_from(["rename", "fork", "remove"]), ids, texts, st.just([]))


class SqlContract:
    def test_the_index_finds_what_reading_every_session_finds(self, store, monkeypatch):
        # So small that a few events reach each way of searching.
        for name, size in (("_PAGE", 2), ("_TEXTS_PER_TRANSACTION", 1), ("LONGEST_INDEXED", 12)):
            monkeypatch.setattr(search_index, name, size)
        for name, size in (("_FIRST_BUDGET", 1), ("_GLANCE", 1), ("_MOST_GRAMS", 2), ("LONGEST_INDEXED", 12)):
            monkeypatch.setattr(search, name, size)
        numbers, index_more = count(1), sql.index_more

        async def check(steps, needles, limit):
            own = store.scoped(str(next(numbers)))
            for action, id, text, batch in steps:
                if action == "append":
                    batch = [replace(event, sequence=next(numbers)) for event in batch]
                    await own.append(record(id, minute=len(batch), title=text), batch)
                elif action == "remove":
                    await own.remove(id)
                elif await own.get(id):
                    await (own.fork(id) if action == "fork" else own.rename(id, text or "Title"))
            said = "".join(event.text for *_, batch in steps for event in batch if isinstance(event, ev.TextDelta))
            for needle in filter(None, {*needles, *(said[start : start + 2 + start] for start in range(5))}):
                assert await own.search(needle, limit=limit) == await SessionStore._search(own, needle, limit), needle

        @settings(max_examples=self.examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
        @given(
            st.lists(appends | appends | others, min_size=3, max_size=12),
            st.lists(texts, min_size=3, max_size=6),
            st.sampled_from([1, 2, 50]),
            st.booleans(),
        )
        @example([("append", "w", "", []), ("append", "w", "", []), ("append", "w", "", REOPENED)], [], 1, True)
        def agree(steps, needles, limit, is_cut_short):
            monkeypatch.setattr(sql, "index_more", (lambda *_, **__: False) if is_cut_short else index_more)
            anyio.run(check, steps, needles, limit)

        agree()

    async def test_a_large_append_and_its_fork_are_indexed_whole(self, store):
        await store.append(
            record(), [each for n in range(110) for each in turn(f"t{n}", f"<{n}>", "Ok", first=4 * n + 1)]
        )
        await store.fork("s", "copy")
        await store._change("DELETE FROM teamster_events")  # so that only the index can answer
        assert [await found(store, text) for text in ("<0>", "<109>", "ok", "<110>")] == [["copy", "s"]] * 3 + [[]]

    async def test_a_common_text_is_found_behind_newer_sessions_that_lack_it(self, store, monkeypatch):
        monkeypatch.setattr(search, "_FIRST_BUDGET", 1)
        for minute, word in enumerate(["otter", "otter", "heron", "stoat"] + ["vole"] * 9):
            prompts = ["Hi"] * 9 + [word] * 9 if word != "vole" else []
            await store.append(
                record(f"{word}{minute}", minute=minute), numbered(*(ev.UserMessage(Prompt("p", p)) for p in prompts))
            )
        assert await found(store, "otter", limit=1) == ["otter1"]
        assert await found(store, "otter", limit=3) == ["otter1", "otter0"]

    async def test_an_append_whose_indexing_is_cut_short_is_saved_and_searched(self, store, monkeypatch):
        def fail(*arguments, **named):
            raise StoreFailed("the connection dropped")

        monkeypatch.setattr(sql, "index_more", fail)
        prompts = (ev.UserMessage(Prompt("p", f"<{n}>")) for n in range(300))
        await store.append(record(), numbered(ev.TextDelta("void", "m"), *prompts, ev.MessageEnded("m", True)))
        assert [await found(store, text) for text in ("<0>", "<299>", "void")] == [["s"], ["s"], []]

    async def test_an_answer_with_half_a_character_is_found(self, store):
        await store.append(record(), turn("t1", "Hi", "a\0\ud83d", "\ude00"))
        assert [await found(store, text) for text in ("\0", "A\0\ud83d\ude00", "😀")] == [["s"], ["s"], []]

    async def test_a_text_too_long_to_index_is_found(self, store):
        await store.append(record(), turn("t1", "Hi", "a" * search_index.LONGEST_INDEXED, "otter"))
        assert (await found(store, "aOtter"), await found(store, "otters")) == (["s"], [])

    async def test_remove_leaves_no_row_and_nothing_in_the_index(self, store):
        session = replace(record(title="Otter"), metadata={"user": 1}, options={"model": "m"})
        await store.append(session, turn("t1", "Otter", "Otter") + turn("t2", "Otter", "Otter", first=5)[:2])
        await store._post("s", "{}")
        await store.remove("s")
        for table in ("sessions", "events", "details", "labels", "texts", "inbox"):
            assert await rows(store, f"SELECT * FROM teamster_{table}") == [], table
        if isinstance(store, SqliteStore):
            grams = search_index.gram_numbers("", ["ott"])
            assert await rows(store, f"SELECT rowid FROM teamster_grams('{grams}')") == []

    async def test_a_write_leaves_unchanged_fields_alone_and_sees_one_changed_in_place(self, store):
        session = replace(record(), metadata={"user": 1}, options={"model": "m"})
        await store.append(session, [])
        await store._change("UPDATE teamster_details SET body = '{\"left\": true}' WHERE field = 'options'")
        session.metadata["user"] = 2
        await store.append(session, turn("t1", "Hi"))
        assert [each.options for each in await store.list(where={"user": 2})] == [{"left": True}]

    async def test_prune_keeps_a_session_whose_inbox_got_an_entry(self, store):
        await store.append(record(), [])
        await store._post("s", "{}")
        assert await store.prune(before=now() - timedelta(hours=1)) == 0
        assert await store.prune(before=now() + timedelta(hours=1)) == 1


class TestSqlite(SqlContract):
    examples = 50

    @pytest.fixture
    def store(self, tmp_path):
        yield (store := SqliteStore(tmp_path / "store.sqlite3"))
        anyio.run(store.aclose)


class TestPostgres(SqlContract):
    examples = 15

    @pytest.fixture
    def store(self, new_conninfo):
        yield (store := PostgresStore(new_conninfo()))
        anyio.run(store.aclose)
