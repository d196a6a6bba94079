"""What Mistral Vibe 3.0.2 has no setting for: asking about every call, exit codes, and leaving its settings alone.

A copy of this file runs inside Vibe as `sitecustomize`, beside `setup.json`. It uses only the standard library.
"""

import atexit
import contextlib
import copy
import gc
import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent
_ACTIONS = "mistralai_vibe_local_harness.vibe._local_actions"
_SERVER, _TRUST = "vibe.acp.agent", "vibe.core.trusted_folders"
_ROUTINE = ("file_system.read_file", "skill.read", "process.output", "process.list", "self.sleep", "vibe.todo")
_agents: list[Any] = []


def _wraps(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts the decorated function in place of `owner.name`, and gives it the original as its first argument."""
    original = getattr(owner, name)
    return lambda wrapper: setattr(owner, name, lambda *args, **named: wrapper(original, *args, **named))


async def _notify(method: str, **params: Any) -> None:
    await _agents[0].client.ext_notification(f"teamster/{method}", params)


def _ask_about_everything(setup: dict[str, Any]) -> None:
    actions = import_module(_ACTIONS)
    published: dict[str, str] = {}

    @_wraps(import_module("vibe.app_server._unified_permissions").ProvidedToolNames, "register")
    def _(register: Any, self: Any, catalogue: str, names: dict[str, str]) -> None:
        published.update(names)
        register(self, catalogue, names)

    def mcp_name(route: str) -> str | None:
        """`data-api/add-row` for the route `mcp_data_api.add_row`, which Vibe publishes as `data-api_add-row`."""
        if not route.startswith("mcp_"):
            return None
        server, _, tool = route.removeprefix("mcp_").partition(".")
        name, end = published.get(route, ""), len(server)
        return f"{name[:end]}/{name[end + 1 :]}" if name[end : end + 1] == "_" else f"{server}/{tool}"

    @_wraps(actions._LocalActionState, "_gate_tool_call")
    async def _(gate: Any, self: Any, action: Any, mode: str) -> Any:
        if not setup["inSession"]:
            return await gate(self, action, "deny")
        id, name = f"effect-{action.action_id}", actions.gated_tool_name(action)
        await _notify("call", toolCallId=id, name=name, mcpName=mcp_name(name), input=action.call.arguments)
        refusal = await gate(self, action, "ask" if mode == "classify" else mode)
        if refusal or name == "ui.ask_user_question" or self._approval_meta[action.action_id][2] == "user":
            return refusal
        if name in _ROUTINE:
            if not setup["guarded"]:
                return None
            await _notify("routine", toolCallId=id)
        answer = await self._request_approval(action, None, ())
        return None if answer.approved else await gate(self, action, "deny")

    # Vibe would show a `grep` command as a search, without the command.
    _wraps(import_module("vibe.app_server._unified_tool_projection"), "_parse_grep_invocation")(lambda *_: None)


def _send_only_the_request(prompt: str) -> None:
    protocol = import_module("mistralai_vibe_local_harness.protocol")
    system = protocol.RustSystemMessage(content=[protocol.RustTextContentBlock(text=prompt)])
    _wraps(import_module("vibe.app_server._runtime"), "_auto_titles_enabled")(lambda *_: False)

    @_wraps(import_module(_ACTIONS), "execute_completion")
    def _(complete: Any, action: Any, messages: list[Any], _tools: Any, *args: Any, **named: Any) -> Any:
        if action.purpose == "agent":  # and not a compaction
            messages = [system, *(each for each in messages if each.role != "system")]
        return complete(action, messages, [], *args, **named)


def _report_results() -> None:
    @_wraps(import_module(_ACTIONS)._LocalActionState, "_execute")
    async def _(execute: Any, self: Any, action: Any) -> Any:
        event = await execute(self, action)
        result = getattr(event, "result", None)
        if usage := getattr(result, "usage", None):
            cached = usage.cached_input_tokens or 0
            await _notify("usage", input=usage.input_tokens - cached, output=usage.output_tokens, cacheRead=cached)
        elif event.type in ("tool_succeeded", "tool_failed"):
            output, nested = getattr(result, "structured_content", None), self._parent_session_id is not None
            facts = {"nested": True, "failed": event.type == "tool_failed", "output": output} if nested else {}
            if getattr(action.call, "name", "") == "file_system.bash" and isinstance(output, dict):
                facts["exitCode"] = None if output.get("timed_out") else output.get("returncode")
            if facts:
                await _notify("result", toolCallId=f"effect-{action.action_id}", **facts)
        return event


def _report_retries() -> None:
    """Vibe's own notice of a retry lacks the provider's words, which tell spent credit from a passing limit."""
    retry = import_module("mistralai_vibe_local_harness.vibe.adapters._retry")
    latest: dict[str, Any] = {}

    @_wraps(retry, "read_provider_failure")
    def _(read: Any, error: Any) -> Any:
        response = getattr(error, "response", None) or getattr(error, "raw_response", None)
        latest.update(status=getattr(response, "status_code", None), message=str(error))
        with contextlib.suppress(AttributeError, RuntimeError):  # no response, or one that was not read
            latest["message"] = response.text[:2000] or str(error)  # type: ignore[union-attr]
        return read(error)

    @_wraps(retry.RetryNotices, "announce")
    async def _(announce: Any, self: Any, notice: Any) -> None:
        await _notify("failure", **latest, attempt=notice.retry_attempt, seconds=notice.delay_s)
        await announce(self, notice)


def _keep_settings_in_memory(setup: dict[str, Any]) -> None:
    """Vibe saves a change of model or effort to the user's file."""
    layers = import_module("vibe.core.config.layers._base")
    fingerprint = import_module("vibe.core.config.fingerprint").create_dict_fingerprint
    saved: dict[Path, Any] = {}

    @_wraps(layers, "_write_toml_snapshot")
    def _(_write: Any, path: Path, config: Any) -> Any:
        saved[path] = config.model_dump()
        return fingerprint(saved[path])

    @_wraps(layers, "_read_toml_snapshot")
    def _(read: Any, path: Path) -> Any:
        if path in saved:
            return layers.LayerConfigSnapshot(data=copy.deepcopy(saved[path]), fingerprint=fingerprint(saved[path]))
        snapshot = read(path)
        if not setup["inheritMcp"]:
            snapshot.data.pop("mcp_servers", None)
        return snapshot


def _leave_out_settings(setup: dict[str, Any]) -> None:
    files = import_module("vibe.core.config.harness_files").HarnessFilesManager

    def replace(name: str, value: Callable[[Any], Any]) -> None:
        getattr(files, name)  # it must exist
        setattr(files, name, property(value))

    if not setup["projectSettings"]:
        replace("project_source_enabled", lambda _: False)
    if not (setup["projectSettings"] or setup["hidesProject"]):

        @_wraps(files, "load_project_docs")
        def _(_load: Any, self: Any) -> Any:
            cwd = self._effective_cwd.resolve()
            root = self.trust_store.is_trusted(cwd) and self.trust_store.find_trust_root(cwd)
            return self._collect_agents_md(cwd, root, stop_inclusive=True) if root else []

    if not setup["inheritMcp"]:  # a plugin may bring servers
        replace("user_plugins_dirs", lambda _: [])
        replace("project_plugins_dirs", lambda _: [])
    if not setup["inSession"]:
        replace("hook_files", lambda _: [])


def _use_provider(overrides: dict[str, Any]) -> None:
    """A layer of settings would not do: providers and models are merged, and an agent's profile lies above it."""

    @_wraps(import_module("vibe.core.config.builder").ConfigBuilder, "_merge_fields")
    def _(merge: Any, *args: Any) -> Any:
        merged, *rest = merge(*args)
        # A web search is a call to a model of Mistral's, with the user's key.
        disabled = {"disabled_tools": [*merged.get("disabled_tools", ()), "web_search"]}
        # The effort is kept with the model.
        saved = merged.get("models", {})
        models = {name: saved.get(name, {}) | model for name, model in overrides["models"].items()}
        return merged | copy.deepcopy(overrides) | disabled | {"models": models}, *rest


def _keep_plugins_apart() -> None:
    """Vibe runs plugins from copies among its conversations. A sandbox protects those, so it has copies of its own."""
    store = import_module("mistralai_vibe_local_harness.vibe.plugins._store")

    @_wraps(store.PluginPackageStore, "__init__")
    def _(init: Any, self: Any, root: Path) -> None:
        init(self, root)
        self.outside = copy.copy(self)
        init(self, root / "sandboxed")

    @_wraps(import_module("vibe.app_server._plugins").UnifiedPluginProvider, "__init__")
    def _(init: Any, self: Any, *, storage_root: Path, **named: Any) -> None:
        init(self, storage_root=Path(storage_root, "sandboxed"), **named)

    def from_either(read: Any, self: Any, digest: str) -> Any:
        try:
            return read(self, digest)
        except store.PluginPackageError:  # the conversation began outside
            return read(self.outside, digest)

    for name in ("checkout", "read_blob"):
        _wraps(store.PluginPackageStore, name)(from_either)


def _create_no_trust_file(execute: Any, module: Any) -> None:
    """Importing this module creates `trusted_folders.toml`, and Vibe exits if its home is read-only."""
    touch = Path.touch
    _wraps(Path, "touch")(lambda *_, **__: None)
    try:
        execute(module)
    finally:
        Path.touch = touch  # type: ignore[method-assign]


def _set_mcp_limits(setup: dict[str, Any]) -> None:
    runtime: Any = import_module("vibe.app_server._runtime")
    timeouts = {name: {"tool_timeout_sec": each / 1000} for name, each in setup["timeouts"].items()}
    if setup["hasHostTools"]:  # Vibe would cut a result of over 4000 tokens, and takes no limit above this one
        runtime._LARGE_OUTPUT_MAX_TOKENS = 25_000

    @_wraps(runtime, "_project_session_mcp_server")
    def _(convert: Any, server: Any) -> Any:
        return convert(server).model_copy(update=timeouts.get(server.name))


def _change(module: Any, setup: dict[str, Any]) -> None:
    _keep_settings_in_memory(setup)
    _leave_out_settings(setup)
    if setup["sandboxed"]:
        _keep_plugins_apart()
    if "provider" in setup:
        _use_provider(setup["provider"])
    _ask_about_everything(setup)
    if setup["systemPrompt"]:
        _send_only_the_request(setup["systemPrompt"])
    _report_results()
    _report_retries()
    _set_mcp_limits(setup)
    atexit.register(gc.freeze)  # or most of Vibe's exit is a search of its whole heap for garbage

    @_wraps(module.VibeAcpAgent, "initialize")
    async def _(initialize: Any, self: Any, *args: Any, **named: Any) -> Any:
        _agents.append(self)
        await _notify("loaded")
        return await initialize(self, *args, **named)


class _Finder:
    """Makes the changes as soon as Vibe has imported its ACP server."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in (_SERVER, _TRUST):
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        setup = json.loads((_FOLDER / "setup.json").read_bytes())
        if spec and name == _TRUST and setup["sandboxed"]:
            _wraps(spec.loader, "exec_module")(_create_no_trust_file)
        elif spec and name == _SERVER:

            @_wraps(spec.loader, "exec_module")
            def _(execute: Any, module: Any) -> None:
                execute(module)
                _leave_python_path()
                try:
                    _change(module, setup)
                except (AttributeError, ImportError) as error:
                    sys.stderr.write(f"teamster's script does not fit this version: {error}\n")

        return spec


def _leave_python_path() -> None:
    """The agent's commands are not to inherit this file."""
    rest = [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != str(_FOLDER)]
    if any(rest):
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
    sys.path.remove(str(_FOLDER))
    if (_displaced := importlib.machinery.PathFinder.find_spec(__name__)) and _displaced.loader:
        _displaced.loader.exec_module(importlib.util.module_from_spec(_displaced))
