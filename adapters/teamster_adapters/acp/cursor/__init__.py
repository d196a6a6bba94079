"""Cursor, from its documentation: https://cursor.com/docs/cli/acp. The real CLI has not been run."""

from teamster_adapters.acp.cursor.adapter import CursorAdapter

__all__ = ["CursorAdapter"]
