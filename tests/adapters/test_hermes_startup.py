"""`startup.py` in a Python of its own, with modules that end the way Hermes's do."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from teamster_adapters.acp import hermes

TERMINAL = """
import atexit, threading, time
_cleanup_thread, _cleanup_running = None, True
def start():
    global _cleanup_thread
    def work():
        while _cleanup_running:
            time.sleep(3600)
    _cleanup_thread = threading.Thread(target=work, daemon=True)
    _cleanup_thread.start()
atexit.register(lambda: print("cleaned", _cleanup_thread.join(20) or not _cleanup_thread.is_alive()))
"""
STATE = """
import sqlite3, threading
class SessionDB:
    def __init__(self):
        self._lock, self._conn, self.cycle = threading.Lock(), sqlite3.connect("state.db"), self
        self._conn.executescript("pragma journal_mode=wal; create table sessions (id)")
"""
HERMES = "import hermes_state, tools.terminal_tool as terminal; database = hermes_state.SessionDB(); terminal.start()"


def test_at_its_exit_the_clean_up_runs_without_a_wait_and_the_database_is_closed(tmp_path):
    source, startup = Path(hermes.__file__).parent, tmp_path / "startup"
    for folder in (startup, tmp_path / "tools"):
        folder.mkdir()
    for name, copy in {
        "startup": "sitecustomize",
        "reporter": "teamster_reporter",
        "router": "teamster_router",
    }.items():
        shutil.copy(source / f"{name}.py", startup / f"{copy}.py")
    (startup / "setup.json").write_text(json.dumps({}), encoding="utf-8")
    (tmp_path / "tools" / "terminal_tool.py").write_text(TERMINAL, encoding="utf-8")
    (tmp_path / "hermes_state.py").write_text(STATE, encoding="utf-8")
    env = os.environ | {"PYTHONPATH": str(startup)}
    ended = subprocess.run([sys.executable, "-c", HERMES], cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")
    assert (ended.stdout.strip(), ended.stderr) == ("cleaned True", "")
    assert [path.name for path in tmp_path.glob("state.db*")] == ["state.db"]
