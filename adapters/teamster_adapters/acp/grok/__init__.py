"""Grok, as seen on 1.0.41."""

from teamster_adapters.acp.grok.adapter import GrokAdapter

__all__ = ["GrokAdapter"]
