"""Antigravity's `agy acp` and its separate ACP server, from published notes. Neither has been run."""

from teamster_adapters.acp.antigravity.adapter import AntigravityAdapter

__all__ = ["AntigravityAdapter"]
