"""Cursor, from its documentation: https://cursor.com/docs/cli/acp. The real CLI has not been run."""
