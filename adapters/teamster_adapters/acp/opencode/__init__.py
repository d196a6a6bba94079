"""opencode, as seen on 1.19.5: ACP, and the HTTP API that the same process serves."""

from teamster_adapters.acp.opencode.adapter import OpencodeAdapter

__all__ = ["OpencodeAdapter"]
