import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest

from teamster.model.errors import SessionBusy, StoreFailed
from teamster.model.sqlite_uri import sqlite_uri
from teamster.store import sqlite
from teamster.store.sqlite import SqliteStore
from teamster.testing.store_contract import record, turn
from tests.platforms import WINDOWS, needs_symlinks
from tests.store.durable import DurableContract

# Written by the first release. Never regenerate it.
VERSION_1 = Path(__file__).resolve().parents[2] / "fixtures" / "stores" / "version-1.sqlite3"


class TestSqlite(DurableContract):
    kind = SqliteStore

    @pytest.fixture
    def address(self, tmp_path):
        return tmp_path / "new folder" / ("a#c%20.sqlite3" if WINDOWS else "a?b#c%20.sqlite3")


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


async def test_the_default_file_is_private_and_made_on_first_use():
    async with SqliteStore() as store:
        assert store.path.is_relative_to(Path.home().resolve()) and not store.path.parent.exists()
        await store.append(record(), [])
        modes = {path.name: path.stat().st_mode & 0o777 for path in store.path.parent.glob("*") if path.is_file()}
        assert modes == {f"sessions.sqlite3{end}": 0o666 if WINDOWS else 0o600 for end in ("", "-wal", "-shm")}
    assert execute(store.path, "PRAGMA journal_mode") == [("wal",)]


async def test_a_version_1_file_opens(tmp_path):
    async with SqliteStore(shutil.copy(VERSION_1, tmp_path)) as store:
        session = replace(record(title="Café", token="token"), last_sequence=5)
        assert await store.load("s") == (session, turn("t1", "Hi", "Hel", "lo é"))
        assert await store.scoped("a/b").memory.read("style") == 'Be "brief".\n'


def overwrite_a_page(path):
    path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: execute(path, "UPDATE teamster_schema SET version = 3"), "newer teamster"),
        (lambda path: execute(path, "DROP TABLE teamster_schema"), "not a teamster store"),
        (lambda path: path.write_text("notes\n" * 200), "not a database"),
        (lambda path: path.write_text("\n"), "not a teamster store"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "malformed"),
        (overwrite_a_page, "damaged|malformed"),
    ],
)
async def test_a_file_that_cannot_be_used_is_named_and_left_alone(tmp_path, spoil, reason):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    spoil(path)
    before = path.read_bytes(), path.stat().st_mode
    async with SqliteStore(path) as store:
        for call in (store.list, lambda: store.append(record(), []), lambda: store.remove("s")):
            with pytest.raises(StoreFailed, match=reason) as refusal:
                await call()
            assert str(path) in str(refusal.value)
    assert (path.read_bytes(), path.stat().st_mode) == before


async def test_a_folder_is_refused(tmp_path):
    with pytest.raises(StoreFailed, match=re.escape(str(tmp_path))):
        await SqliteStore(tmp_path).list()


@needs_symlinks
async def test_a_link_to_the_file_shares_its_claims(tmp_path):
    (tmp_path / "link").symlink_to("file")
    async with SqliteStore(tmp_path / "file") as store, SqliteStore(tmp_path / "link") as linked, store.claim("s"):
        with pytest.raises(SessionBusy):
            await linked.remove("s")


VERSION_1_HOLDER = """
import sqlite3, sys
lock = sqlite3.connect(sys.argv[1], isolation_level=None)
lock.execute("PRAGMA journal_mode = OFF")
lock.execute("BEGIN EXCLUSIVE")
print("held", flush=True)
sys.stdin.read()
"""


async def test_an_upgrade_waits_for_the_last_releases_holder_then_removes_its_lock_files(tmp_path):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    (locks := Path(f"{path}-locks")).mkdir()
    (locks / ("0" * 32)).touch()
    command = [sys.executable, "-c", VERSION_1_HOLDER, locks / ("a" * 32)]
    async with SqliteStore(path) as store:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline().strip() == b"held"
            with pytest.raises(StoreFailed, match="older teamster has one of its sessions open"):
                await store.remove("s")
            assert execute(path, "SELECT version FROM teamster_schema") == [(1,)]
            assert (locks / ("a" * 32)).exists()
            holder.kill()
        assert await store.remove("s")
    assert sorted(os.listdir(locks)) == ["claims", "create"]


async def test_old_changes_are_deleted_and_a_listener_that_missed_some_wakes_everybody(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_KEPT_CHANGES", 3)
    async with SqliteStore(tmp_path / "store") as store:
        with closing(store._database._changes()) as feed:
            assert [next(feed), next(feed)] == [None, []]
            for _ in range(10):
                await store.append(record(), [])
            assert [next(feed), next(feed)] == [None, []]
            await store.append(record(), [])
            assert len(next(feed)) == 1
    assert execute(store.path, "SELECT count(*) FROM teamster_changes") == [(5,)]


def test_the_uri_of_a_database_has_no_host():
    paths = [PurePosixPath("/a/é #?.db"), PureWindowsPath(r"C:\a%.db"), PureWindowsPath(r"\\server\share\a.db")]
    expected = ["file:///a/%C3%A9%20%23%3F.db", "file:///C:/a%25.db", "file:////server/share/a.db"]
    assert list(map(sqlite_uri, paths)) == expected
