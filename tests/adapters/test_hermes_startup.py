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
MCP = """
import asyncio, threading
register_mcp_servers = _cache_mcp_image_block = _make_tool_handler = None
_mcp_loop = asyncio.new_event_loop()
threading.Thread(target=_mcp_loop.run_forever, daemon=True).start()
class Server:
    def __init__(self, seconds):
        self.seconds = seconds
    async def shutdown(self):
        print("told", self.seconds)
        await asyncio.sleep(self.seconds)
_servers = {"stuck": Server(3600), "quick": Server(0)}
"""


def run_with_startup(tmp_path, modules, program):
    source, startup = Path(hermes.__file__).parent, tmp_path / "startup"
    for folder in (startup, tmp_path / "tools"):
        folder.mkdir()
    for name, copy in {
        "startup": "sitecustomize",
        "reporter": "teamster_reporter",
        "router": "teamster_router",
    }.items():
        shutil.copy(source / f"{name}.py", startup / f"{copy}.py")
    (startup / "setup.json").write_text(json.dumps({"timeouts": {}}), encoding="utf-8")
    for name, code in modules.items():
        (tmp_path / name).write_text(code, encoding="utf-8")
    env = os.environ | {"PYTHONPATH": str(startup)}
    command = [sys.executable, "-c", program]
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")
    assert ended.stderr == ""
    return ended.stdout.splitlines()


def test_at_its_exit_the_clean_up_runs_without_a_wait_and_the_database_is_closed(tmp_path):
    modules = {"tools/terminal_tool.py": TERMINAL, "hermes_state.py": STATE}
    program = "import hermes_state, tools.terminal_tool as tool; database = hermes_state.SessionDB(); tool.start()"
    assert run_with_startup(tmp_path, modules, program) == ["cleaned True"]
    assert [path.name for path in tmp_path.glob("state.db*")] == ["state.db"]


def test_at_its_exit_every_mcp_server_is_disconnected_and_a_stuck_one_is_not_awaited(tmp_path):
    # On a busy machine the loop's thread may get to run only after the short wait for the servers.
    settle = "lambda: asyncio.run_coroutine_threadsafe(asyncio.sleep(0), tools.mcp_tool._mcp_loop).result()"
    program = f"import asyncio, atexit; atexit.register({settle}); import tools.mcp_tool"
    assert run_with_startup(tmp_path, {"tools/mcp_tool.py": MCP}, program) == ["told 3600", "told 0"]
