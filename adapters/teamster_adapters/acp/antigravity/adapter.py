"""The commands of an Antigravity session."""

import sys
from collections.abc import Mapping
from typing import ClassVar

from teamster.model.agents import Capability
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.antigravity.decode import AntigravityDecoder


class AntigravityAdapter(AcpAdapter):
    decoder_class = AntigravityDecoder
    asking_modes: ClassVar[Mapping[str, str]] = {"default": "default", "plan": "plan"}

    @property
    def _is_server(self) -> bool:
        return self.agent.path.name.replace("-", "_").startswith("agy_acp_server")

    def arguments(self) -> list[str]:
        if self._is_server:
            return ["--uid="] if sys.platform == "linux" else []
        home = self.options.config_home  # the CLI ignores GEMINI_HOME
        return [*([f"--gemini-dir={home}"] if home else []), *self.profile.args]

    async def open_session(self, token: str | None, forking: bool) -> bool:
        if await super().open_session(token, forking):
            return True
        if not self.link.env.get("GEMINI_API_KEY"):  # the other methods may open a browser
            return False
        await self.call("authenticate", methodId="gemini-api-key")
        return await super().open_session(token, forking)

    def capabilities(self) -> set[Capability]:
        return super().capabilities() | ({Capability.QUESTIONS} if self._is_server else set())
