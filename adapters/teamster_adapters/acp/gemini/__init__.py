"""Gemini CLI, as seen on 0.72.0."""

from teamster_adapters.acp.gemini.adapter import GeminiAdapter
from teamster_adapters.acp.gemini.decode import GeminiDecoder

__all__ = ["GeminiAdapter", "GeminiDecoder"]
