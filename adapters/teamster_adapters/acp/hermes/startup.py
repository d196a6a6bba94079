"""What Hermes 0.19.0 has no setting for, such as MCP timeouts, long results, images and hidden instructions.

A copy of this file runs inside Hermes as `sitecustomize`, beside `setup.json` and copies of `reporter.py` and
`router.py`. It uses only the standard library. A plugin would not do, since enabling one displaces the user's own.
"""

import atexit
import contextlib
import dataclasses
import functools
import gc
import importlib.machinery
import importlib.util
import json
import os
import sys
import threading
import time
import types
import weakref
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent
_DISCONNECT_SECONDS = 0.3  # teamster ends a server that takes longer
_applied: list[str] = []
_databases: weakref.WeakSet[Any] = weakref.WeakSet()


def _add_timeouts(module: Any, setup: dict[str, Any]) -> None:
    register = module.register_mcp_servers
    timeouts = {name: {"timeout": timeout / 1000} for name, timeout in setup["timeouts"].items()}
    module.register_mcp_servers = lambda servers: register(
        {name: server | timeouts.get(name, {}) for name, server in servers.items()}
    )
    _applied.append("timeouts")


def _show_images(module: Any) -> None:
    """Hermes saves an MCP tool's image, and gives the model only a line that names the file."""
    save, make_handler = module._cache_mcp_image_block, module._make_tool_handler
    images: dict[str, str] = {}

    def save_and_keep(block: Any) -> Any:
        if line := save(block):
            images[line] = f"data:{block.mimeType};base64,{block.data}"
        return line

    def make_tool_handler(server: str, *args: Any, **kwargs: Any) -> Any:
        handler = make_handler(server, *args, **kwargs)

        def with_images(*args: Any, **kwargs: Any) -> Any:
            result = handler(*args, **kwargs)
            lines = str(json.loads(result).get("result")).split("\n") if images else []
            urls = {line: images.pop(line) for line in lines if line in images}
            if not urls or server != "host":  # another server's results stay as they are without teamster
                return result
            words = json.dumps({"result": "\n".join(line for line in lines if line not in urls)}, ensure_ascii=False)
            parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls.values()]
            return {"_multimodal": True, "content": [{"type": "text", "text": words}, *parts], "text_summary": words}

        return with_images

    module._cache_mcp_image_block, module._make_tool_handler = save_and_keep, make_tool_handler


def _disconnect_servers(module: Any) -> None:
    """Over ACP, Hermes leaves its MCP servers running, each under a wrapper that hangs when it is terminated."""
    import asyncio
    import concurrent.futures

    with contextlib.suppress(AttributeError, RuntimeError):
        servers, loop = list(module._servers.values()), module._mcp_loop
        closing = [asyncio.run_coroutine_threadsafe(server.shutdown(), loop) for server in servers]
        concurrent.futures.wait(closing, _DISCONNECT_SECONDS)


def _change_mcp(module: Any, setup: dict[str, Any]) -> None:
    _add_timeouts(module, setup)
    _show_images(module)
    atexit.register(_disconnect_servers, module)


def _lift_result_limits(module: Any, setup: dict[str, Any]) -> None:
    threshold, scaled = module.BudgetConfig.resolve_threshold, module.budget_for_context_window

    def resolve_threshold(self: Any, tool_name: str) -> Any:
        return float("inf") if tool_name.startswith("mcp__host__") else threshold(self, tool_name)

    def budget_for_context_window(context_length: int | None) -> Any:
        budget = scaled(context_length)
        return dataclasses.replace(budget, turn_budget=max(budget.turn_budget, setup["result_size"]))

    if setup["result_size"]:
        module.BudgetConfig.resolve_threshold = resolve_threshold
        module.budget_for_context_window = budget_for_context_window


def _hide_instructions(module: Any, setup: dict[str, Any]) -> None:
    for name in ("hermes_md", "agents_md", "claude_md", "cursorrules") if setup["hides_project"] else ():
        setattr(module, f"_load_{name}", lambda *_, **__: "")


def _hide_subfolder_instructions(module: Any, setup: dict[str, Any]) -> None:
    if setup["hides_project"]:
        module.SubdirectoryHintTracker.check_tool_call = lambda *_, **__: None


def _quieten_shell(module: Any, setup: dict[str, Any]) -> None:
    """The file tools read through bash, so what `BASH_ENV` prints would become part of a file that Hermes edits."""
    init_session = module.LocalEnvironment.init_session

    def init_quiet_session(self: Any) -> None:
        init_session(self)
        if self._snapshot_ready and os.environ.get("BASH_ENV"):  # the snapshot has all that the file sets
            self.env = {**self.env, "BASH_ENV": ""}

    module.LocalEnvironment.init_session = init_quiet_session


def _restore_any_session(module: Any, setup: dict[str, Any]) -> None:
    """Over ACP, Hermes would refuse to load a conversation that began in its own terminal."""
    restore = module.SessionManager._restore

    def restore_as_acp(self: Any, session_id: str) -> Any:
        if (database := self._get_db()) is None:
            return None
        saved = database.get_session
        database.get_session = lambda id: (row := saved(id)) and row | {"source": "acp"}
        try:
            return restore(self, session_id)
        finally:
            database.get_session = saved

    module.SessionManager._restore = restore_as_acp


def _wake_at_exit(module: Any, setup: dict[str, Any]) -> None:
    """At its exit Hermes waits for the module's clean-up thread, which sleeps for a second at a time."""
    exiting = threading.Event()

    def sleep(seconds: float) -> None:
        (exiting.wait if threading.current_thread() is module._cleanup_thread else time.sleep)(seconds)

    def wake() -> None:
        module._cleanup_running = False
        exiting.set()

    if module.time is time and module._cleanup_thread is None:
        module.time = types.SimpleNamespace(**vars(time) | {"sleep": sleep})
        atexit.register(wake)  # the last to be registered runs first


def _note_databases(module: Any, setup: dict[str, Any]) -> None:
    connect = module.SessionDB.__init__

    def connect_and_note(self: Any, *args: Any, **kwargs: Any) -> None:
        connect(self, *args, **kwargs)
        _databases.add(self)

    module.SessionDB.__init__ = connect_and_note


def _exit_quickly() -> None:
    """Python would search its heap for garbage for most of a second, which is also what closes Hermes's database."""
    with contextlib.suppress(AttributeError):
        for database in list(_databases):
            with database._lock:
                if database._conn:
                    database._conn.close()  # `SessionDB.close` would wait for the readers in other processes
        gc.freeze()


def _only_answer(agent_class: Any, prompt: str) -> None:
    """For `generate`. Over ACP, Hermes always sends its tools, skills and memories, whatever the settings say."""
    make = agent_class.__init__

    @functools.wraps(make)
    def make_bare(self: Any, *args: Any, **kwargs: Any) -> None:
        make(self, *args, **kwargs | {"enabled_toolsets": [], "skip_memory": True})

    agent_class.__init__, agent_class._build_system_prompt = make_bare, lambda *_, **__: prompt
    # Hermes would save the prompt, and use it again if someone resumed the conversation with tools.
    database = importlib.import_module("hermes_state").SessionDB
    create = database.create_session
    database.create_session = lambda *args, **kwargs: create(*args, **kwargs | {"system_prompt": None})
    database.update_system_prompt = lambda *_, **__: None


def _change_server(module: Any, setup: dict[str, Any]) -> None:
    if setup["model"]:
        sys.modules["teamster_router"].route(module, setup["model"])
        _applied.append("provider")
    sys.modules["teamster_reporter"].connect(module, _applied)
    if setup["generate_prompt"]:
        _only_answer(importlib.import_module("run_agent").AIAgent, setup["generate_prompt"])


_CHANGES = {
    "acp_adapter.server": _change_server,
    "acp_adapter.session": _restore_any_session,
    "tools.environments.local": _quieten_shell,
    "hermes_state": _note_databases,
    "tools.terminal_tool": _wake_at_exit,
    "tools.browser_tool": _wake_at_exit,
    "tools.mcp_tool": _change_mcp,
    "tools.budget_config": _lift_result_limits,
    "agent.prompt_builder": _hide_instructions,
    "agent.subdirectory_hints": _hide_subfolder_instructions,
}


class _Finder:
    """Changes each module of `_CHANGES` as soon as Hermes has imported it."""

    def __init__(self) -> None:
        # Read now: Hermes imports some modules late, when the temporary folder may have been cleaned away.
        self._setup = json.loads((_FOLDER / "setup.json").read_bytes())

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in _CHANGES else None
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                _leave_python_path()
                with contextlib.suppress(AttributeError, ImportError):  # another version runs, with its own limits
                    _CHANGES[name](module, self._setup)

            spec.loader.exec_module = exec_module
        return spec


def _leave_python_path() -> None:
    """The agent's commands are not to inherit this file."""
    rest = [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != str(_FOLDER)]
    if any(rest):
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)


if __name__ == "sitecustomize":
    _CHANGES |= importlib.import_module("teamster_reporter").CHANGES
    importlib.import_module("teamster_router")
    sys.meta_path.insert(0, _Finder())
    atexit.register(_exit_quickly)  # the first to be registered runs last
    sys.path.remove(str(_FOLDER))
    if (_displaced := importlib.machinery.PathFinder.find_spec(__name__)) and _displaced.loader:
        _displaced.loader.exec_module(importlib.util.module_from_spec(_displaced))
