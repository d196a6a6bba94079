"""Qwen Code, as seen on 0.24.4."""

from teamster_adapters.acp.qwen.adapter import QwenAdapter

__all__ = ["QwenAdapter"]
