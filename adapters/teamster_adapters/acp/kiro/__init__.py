"""Kiro CLI 2, from its documentation: https://kiro.dev/docs/cli/acp. The real CLI has not been run."""

from teamster_adapters.acp.kiro.adapter import KiroAdapter

__all__ = ["KiroAdapter"]
