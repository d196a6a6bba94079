"""The params of the editor's calls. As the protocol demands, an unknown field is passed over."""

import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Discriminator, Field, Tag
from pydantic.alias_generators import to_camel

from teamster import McpHttp, McpServer, McpSse, McpStdio


class Params(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


def _folder(path: str) -> str:
    if not os.path.isabs(path):
        raise ValueError(f"{path!r} is not an absolute path")
    return os.path.realpath(path)


Folder = Annotated[str, AfterValidator(_folder)]


class Initialize(Params):
    protocol_version: int
    client_capabilities: Any = None


class _Pair(Params):
    name: str
    value: str


class _LocalServer(Params):
    name: str
    command: str
    args: tuple[str, ...] = ()
    env: tuple[_Pair, ...] = ()

    def server(self) -> McpServer:
        return McpStdio(self.command, self.args, {each.name: each.value for each in self.env})


class _RemoteServer(Params):
    type: Literal["http", "sse"]
    name: str
    url: str
    headers: tuple[_Pair, ...] = ()

    def server(self) -> McpServer:
        kind = McpHttp if self.type == "http" else McpSse
        return kind(self.url, {each.name: each.value for each in self.headers})


_Server = Annotated[
    Annotated[_LocalServer, Tag("local")] | Annotated[_RemoteServer, Tag("remote")],
    Discriminator(lambda entry: "local" if isinstance(entry, dict) and "command" in entry else "remote"),
]


class NewSession(Params):
    cwd: Folder
    mcp_servers: tuple[_Server, ...] = ()
    additional_directories: Annotated[tuple[str, ...], Field(max_length=0)] | None = None
    """Not offered, and so refused."""


class OfSession(Params):
    session_id: str


class LoadSession(NewSession, OfSession):
    pass


class ListSessions(Params):
    cwd: Folder | None = None
    cursor: str | None = None


class SetMode(OfSession):
    mode_id: str


class SetConfigOption(OfSession):
    config_id: str
    value: str


class Text(Params):
    type: Literal["text"]
    text: str


class Image(Params):
    type: Literal["image"]
    data: Base64Bytes
    mime_type: str


class ResourceLink(Params):
    type: Literal["resource_link"]
    uri: str


class Contents(Params):
    uri: str
    text: str = ""
    blob: Base64Bytes | None = None
    mime_type: str | None = None


class Resource(Params):
    type: Literal["resource"]
    resource: Contents


Block = Annotated[Text | Image | ResourceLink | Resource, Discriminator("type")]


class Prompt(OfSession):
    prompt: tuple[Block, ...]
