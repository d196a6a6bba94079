"""Requests to Codex: JSON-RPC without the `jsonrpc` field."""

import itertools
from typing import Any

from teamster.wire import jsonrpc
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame


class Rpc:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._ids = itertools.count(1)

    async def call(self, method: str, **params: Any) -> Frame:
        """Raises `RpcError` if Codex refuses."""
        id = next(self._ids)
        return jsonrpc.result_of(await self._link.call(id, {"id": id, "method": method, "params": params or None}))

    def send(self, method: str, **params: Any) -> int:
        """Send a request, and return its id without waiting."""
        id = next(self._ids)
        self._link.send({"id": id, "method": method, "params": params})
        return id
