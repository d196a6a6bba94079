"""The client's tools and hooks: how it declares them, what it answers, and the functions that call it."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NoReturn, TypeVar, get_args, get_type_hints

import orjson
from pydantic import Field, RootModel, ValidationError, create_model

from teamster import AddContext, Block, HookContext, Hooks, Image, Rewrite, Tool
from teamster.cli.serve.callbacks import Callbacks, ClientError
from teamster.cli.serve.validation import Strict, main_problem
from teamster.engine.tasks import calling_session_id
from teamster.model import codec
from teamster.model.hooks import HookResult
from teamster.model.host_tools import DEFAULT_RESULT_CHARS

TOOL_CALL, HOOK_CALL = "tool.call", "hook.call"
HOOK_CONTEXTS: dict[str, type[HookContext]] = {
    name: get_args(get_args(functions)[0])[0][0] for name, functions in get_type_hints(Hooks).items()
}
_GUARDS = ("session_start", "user_prompt_submit", "pre_tool_use", "permission_request")

_Answer = TypeVar("_Answer", bound="ToolAnswer | HookAnswer")


class ClientTool(Strict):
    """A tool that the client carries out. Its `handler`, by default its name, comes back in each `tool.call`."""

    name: str
    description: str
    input_schema: dict[str, Any] = Field(alias="schema")  # pydantic's models have a method of that name
    handler: str | None = None
    read_only: bool = False
    concurrent: bool = False
    max_result_chars: int = DEFAULT_RESULT_CHARS
    deferred: bool = False

    def build(self, callbacks: Callbacks) -> Tool:
        function = _Function(_call_tool, callbacks, self.name if self.handler is None else self.handler, self.name)
        settings = self.model_dump(exclude={"input_schema", "handler"})
        return Tool(schema=self.input_schema, function=function, **settings)


class HookHandlers(Strict):
    def build(self, callbacks: Callbacks) -> dict[str, list[Callable[[Any], Awaitable[HookResult]]]]:
        return {hook: [_Function(_call_hook, callbacks, handler) for handler in handlers] for hook, handlers in self}


_HOOK_FIELDS: dict[str, Any] = dict.fromkeys(HOOK_CONTEXTS, (list[str], []))
ClientHooks = create_model(
    "ClientHooks",
    __base__=HookHandlers,
    __doc__="For each hook, the client's own names for its handlers. Each gets a `hook.call`, in order.",
    **_HOOK_FIELDS,
)


@dataclass(frozen=True, slots=True)
class ToolCallParams:
    """A call of one of the client's tools. The `arguments` fit the tool's schema."""

    handler: str
    session_id: str
    name: str
    arguments: dict[str, Any]


class TextContent(Strict):
    type: Literal["text"]
    text: str

    def build(self) -> str:
        return self.text


class JsonContent(Strict):
    type: Literal["json"]
    value: Any

    def build(self) -> str:
        return orjson.dumps(self.value).decode()


class ImageContent(Strict):
    """`data` is the image file in base64."""

    type: Literal["image"]
    data: str
    mime_type: str

    def build(self) -> Image:
        try:
            return Image(base64.b64decode(self.data, validate=True), self.mime_type)
        except ValueError as error:
            raise ClientError(f"bad image: {error}") from None


class ToolAnswer(Strict):
    """What a tool gives the model."""

    content: list[Annotated[TextContent | JsonContent | ImageContent, Field(discriminator="type")]]

    def build(self) -> str | list[str | Image]:
        parts = [part.build() for part in self.content]
        text = "\n".join(part for part in parts if isinstance(part, str))
        images = [part for part in parts if isinstance(part, Image)]
        return [text, *images] if images else text


class BlockAnswer(Strict):
    type: Literal["block"]
    reason: str


class RewriteAnswer(Strict):
    type: Literal["rewrite"]
    value: str | dict[str, Any]


class AddContextAnswer(Strict):
    type: Literal["add_context"]
    text: str


class HookAnswer(
    RootModel[Annotated[BlockAnswer | RewriteAnswer | AddContextAnswer, Field(discriminator="type")] | None]
):
    """What a hook decides. Null lets the session go on unchanged."""

    def build(self) -> HookResult:
        match self.root:
            case BlockAnswer(reason=reason):
                return Block(reason)
            case RewriteAnswer(value=value):
                return Rewrite(value)
            case AddContextAnswer(text=text):
                return AddContext(text)
        return None


class _Function(partial[Any]):
    """Compared by value, so that a warm process serves a later call with the same options."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Function) and (self.func, self.args) == (other.func, other.args)

    def __hash__(self) -> int:
        return hash(self.args)

    def __reduce__(self) -> NoReturn:
        raise TypeError("only this process can call the sidecar's client")


async def _call_tool(callbacks: Callbacks, handler: str, name: str, /, **arguments: Any) -> str | list[str | Image]:
    params = ToolCallParams(handler, calling_session_id(), name, arguments)
    return _read(ToolAnswer, await callbacks.call(TOOL_CALL, codec.dump(params))).build()


async def _call_hook(callbacks: Callbacks, handler: str, context: HookContext) -> HookResult:
    params = {"handler": handler, **codec.dump(context)}
    if callbacks.closed and context.hook not in _GUARDS:  # the client may still be reading
        callbacks.notify(HOOK_CALL, params)
        return None
    return _read(HookAnswer, await callbacks.call(HOOK_CALL, params)).build()


def _read(model: type[_Answer], result: object) -> _Answer:
    try:
        return model.model_validate(result)  # type: ignore[return-value]
    except ValidationError as error:
        place, message = main_problem(error, model)
        raise ClientError(f"{'.'.join(['result', *place])}: {message}") from None
