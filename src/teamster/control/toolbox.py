"""A session's host tools: what the model is shown, and how a call is run."""

import base64
import contextlib
import inspect
import json
import logging
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anyio
import pydantic_core

from teamster.control.calling import CallbackFailed, call_back
from teamster.control.plain_schemas import is_plainly_valid
from teamster.model.errors import InvalidConfiguration
from teamster.model.host_tools import Image, Tool
from teamster.model.values import checked
from teamster.wire import adapter
from teamster.wire.adapter import ToolResult

_log = logging.getLogger("teamster")
_CALL = "call_tool"


class Toolbox:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self._deferred = [tool for tool in tools if tool.deferred]
        finder, caller = self._deferral_tools()
        self.shown = (*(tool for tool in tools if not tool.deferred), *((finder, caller) if self._deferred else ()))
        names = [tool.name for tool in (*self.shown, *self._deferred)]
        if twice := next((name for name, times in Counter(names).items() if times > 1), None):
            raise InvalidConfiguration(f"tools: there are two named {twice}", option="tools")
        self.tools = {tool.name: tool for tool in (*self.shown, *self._deferred)}
        self._checks = {
            name: checked(f"tools: {name}", _checker, tool.schema)
            for name, tool in self.tools.items()
            if not is_plainly_valid(dict(tool.schema))  # the others can wait for their first call
        }
        self._locks = {name: anyio.Lock() for name, tool in self.tools.items() if not tool.concurrent}
        self._thread_locks = {name: threading.Lock() for name in self._locks}

    def _deferral_tools(self) -> tuple[Tool, Tool]:
        """The two tools that find and call deferred tools, since few agents notice a tool list that changes."""
        names = ", ".join(tool.name for tool in self._deferred)
        query = {"type": "string", "description": "Words of a tool's name or description"}
        call = {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": True}}
        return (
            Tool(
                "find_tools",
                f"Get the description and input schema of these further tools, to use them with {_CALL}: {names}.",
                {"type": "object", "properties": {"query": query}, "required": ["query"]},
                self._find,
                read_only=True,
                concurrent=True,
            ),
            Tool(
                _CALL,
                "Call a tool that find_tools has described.",
                {"type": "object", "properties": call, "required": ["name"]},
                _no_such_tool,
            ),
        )

    async def _find(self, query: str) -> list[dict[str, Any]]:
        words = query.casefold().split() or [""]
        return [
            {"name": tool.name, "description": tool.description, "schema": tool.schema}
            for tool in self._deferred
            if any(word in f"{tool.name} {tool.description}".casefold() for word in words)
        ]

    def resolve(self, name: str, arguments: Mapping[str, Any]) -> tuple[Tool | None, Mapping[str, Any]]:
        """The tool and arguments that a call means. For `call_tool`, those of the deferred tool that it names."""
        inner = arguments.get("arguments") or {}
        if name == _CALL and isinstance(inner, Mapping):
            for tool in self._deferred:
                if tool.name == arguments.get("name"):
                    return tool, inner
        return self.tools.get(name), arguments

    async def run(self, tool: Tool, arguments: Mapping[str, Any]) -> ToolResult:
        if tool.name not in self._checks:
            self._checks[tool.name] = _checker(tool.schema)
        try:
            self._checks[tool.name](dict(arguments))
        except ValueError as error:
            return _result(tool, f"Bad arguments: {error}", failed=True)
        try:
            async with self._locks.get(tool.name) or contextlib.nullcontext():
                value = await self._call(tool, arguments)
        except CallbackFailed as error:
            _log.info("the tool %s failed", tool.name, exc_info=error.__cause__)
            return _result(tool, str(error), failed=True)
        parts = value if isinstance(value, list | tuple) else [value]
        images = [part for part in parts if isinstance(part, Image)]
        try:
            texts = [_as_text(part) for part in (parts if images else [value]) if not isinstance(part, Image)]
            return _result(tool, "\n".join(filter(None, texts)) or "Done.", images=images)
        except Exception as error:  # the value's own `__str__` may raise anything
            problem = f"{type(error).__name__}: {error}"
            return _result(tool, f"The tool ran, but its result is not JSON: {problem}", failed=True)

    async def _call(self, tool: Tool, arguments: Mapping[str, Any]) -> Any:
        if tool.concurrent or inspect.iscoroutinefunction(tool.function):
            return await call_back(tool.function, **arguments)
        cancelled = threading.Event()

        def call_locked() -> Any:
            with self._thread_locks[tool.name]:  # the thread of a cancelled call runs on
                return None if cancelled.is_set() else tool.function(**arguments)

        try:
            return await call_back(call_locked)
        finally:
            cancelled.set()


def _checker(schema: Mapping[str, Any]) -> Callable[[Any], None]:
    from teamster.control.schemas import checker

    return checker(schema)


def _no_such_tool(name: str, arguments: object = None) -> None:
    raise LookupError(f"find_tools describes no tool {name!r} that takes these arguments")


def _as_text(value: object) -> str:
    if isinstance(value, str) or value is None:
        return value or ""
    return json.dumps(pydantic_core.to_jsonable_python(value, fallback=str), ensure_ascii=False)


def _result(tool: Tool, text: str, failed: bool = False, images: Sequence[Image] = ()) -> ToolResult:
    if (over := len(text) - tool.max_result_chars) > 0:
        text = f"{text[: tool.max_result_chars]}\n[{over} more characters were cut]"
    encoded = tuple(adapter.Image(image.mime_type, base64.b64encode(image.data).decode()) for image in images)
    return ToolResult(text.encode(errors="replace").decode(), failed, encoded)
