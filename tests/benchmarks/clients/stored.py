import os

from teamster.store.sqlite import SqliteStore
from tests.benchmarks.clients import ours


def connect(path, wire):
    return ours.connect(path, wire, store=SqliteStore(f"{os.getpid()}.sqlite3"))
