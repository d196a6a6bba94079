"""Tools that run in the application's own process."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, field
from typing import Any

from teamster.model.dataclass import dataclass
from teamster.model.errors import InvalidConfiguration, InvalidRequest
from teamster.model.values import as_count, as_flag, as_mapping, as_text, checked

HOST_SERVER = "host"
"""Every agent sees host tools as this MCP server's, so a call is named `host/<name>`."""
STRUCTURED_HEADER = "X-Teamster-Structured"
"""With this header, the server of the host's tools gives each result an empty `structuredContent`."""
DEFAULT_RESULT_CHARS = 50_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the least that a provider takes


@dataclass(frozen=True, slots=True)
class Image:
    """A picture for the model, which a host tool may return alone or in a list with text.

    Raises `InvalidRequest` for a picture that providers refuse, which would fail every later turn of the session too.
    """

    data: bytes = field(repr=False)
    """The content of the image file, up to 3.75 MB."""
    mime_type: str
    """`image/png`, `image/jpeg`, `image/gif` or `image/webp`."""

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise InvalidRequest(f"an Image's data must be bytes, not {type(self.data).__name__}")
        if not 0 < len(self.data) <= _MAX_IMAGE_BYTES:
            raise InvalidRequest(f"an Image's data must have 1 to {_MAX_IMAGE_BYTES} bytes, not {len(self.data)}")
        if self.mime_type not in _IMAGE_TYPES:
            raise InvalidRequest(f"an Image's mime_type is one of {', '.join(_IMAGE_TYPES)}, not {self.mime_type!r}")


@dataclass(frozen=True, slots=True)
class Tool:
    """A Python function that the agent may call. Raises `InvalidConfiguration` for a bad field.

    `@tool` builds one from a function's signature and docstring. Calling a `Tool` calls its function.
    """

    name: str
    """The name that the model sees: up to 48 letters, digits, `-` and single `_`."""
    description: str
    """Tells the model what the tool does."""
    schema: Mapping[str, Any]
    """The JSON Schema of the arguments, with `"type": "object"`."""
    function: Callable[..., Any]
    """A plain or async function, called with the arguments as keywords. A plain one runs in a thread."""
    _: KW_ONLY
    read_only: bool = False
    """True lets the tool run under the `read_only` and `plan` modes."""
    concurrent: bool = False
    """True lets several calls of the tool run at once in one session."""
    max_result_chars: int = DEFAULT_RESULT_CHARS
    """A longer result is cut, with a note that says so."""
    deferred: bool = False
    """True shows the model only the tool's name, until the model looks the tool up."""

    def __post_init__(self) -> None:
        # Agents put up to 14 characters before the name, and providers accept 64 in all.
        if not isinstance(self.name, str) or not re.fullmatch(r"(?=.{1,48}$)[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", self.name):
            raise InvalidConfiguration(
                f"a tool's name has up to 48 letters, digits, '-' and single '_' between them, unlike {self.name!r}",
                option="tools",
            )
        checked("description", as_text, self.description)
        if checked("schema", as_mapping, self.schema).get("type") != "object":
            raise InvalidConfiguration(f'the schema of {self.name} must have "type": "object"', option="tools")
        if not callable(self.function):
            raise InvalidConfiguration(f"the function of {self.name} cannot be called", option="tools")
        for flag in ("read_only", "concurrent", "deferred"):
            checked(flag, as_flag, getattr(self, flag))
        checked("max_result_chars", as_count, self.max_result_chars)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def mcp_listing(tool: Tool) -> dict[str, Any]:
    """The tool's entry in MCP's `tools/list`."""
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": dict(tool.schema),
        "annotations": {"readOnlyHint": tool.read_only},  # Claude Code runs only read-only calls side by side
    }
