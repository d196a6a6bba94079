"""Antigravity's `agy acp` and its separate ACP server, from published notes. Neither has been run."""
