"""The commands of a Cursor session."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from teamster.model.agents import AuthStatus, Capability
from teamster.wire.fields import text
from teamster.wire.framing import Frame, parse
from teamster.wire.jsonrpc import RpcError
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.cursor.decode import CursorDecoder


class CursorAdapter(AcpAdapter):
    decoder_class = CursorDecoder
    asking_modes: ClassVar[Mapping[str, str]] = {"default": "agent", "plan": "plan", "ask": "ask"}
    _logged_in = False

    def client_capabilities(self) -> Frame:
        return super().client_capabilities() | {"_meta": {"parameterizedModelPicker": True}}

    async def initialize(self) -> Frame:
        hello = await super().initialize()
        self._logged_in = await self._has_login()
        if self._logged_in:  # otherwise this call would open a browser
            await self.call("authenticate", methodId="cursor_login")
        return hello

    async def _has_login(self) -> bool:
        if self.link.env.get("CURSOR_API_KEY") or self.link.env.get("CURSOR_AUTH_TOKEN"):
            return True
        about = await self.link.run(["about", "--format", "json"], self.environment())
        return bool(text(parse(about.stdout.encode()), "userEmail"))

    def wants_login(self, error: RpcError) -> bool:
        return not self._logged_in or super().wants_login(error)

    def auth_status(self, session_opened: bool) -> AuthStatus:
        status = super().auth_status(session_opened)
        return replace(status, logged_in=True) if session_opened and self._logged_in else status

    def capabilities(self) -> set[Capability]:
        return super().capabilities() | {Capability.QUESTIONS, Capability.PLAN}
