"""Codex, over `codex app-server`."""
