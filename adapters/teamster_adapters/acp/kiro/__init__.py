"""Kiro CLI 2, from its documentation: https://kiro.dev/docs/cli/acp. The real CLI has not been run."""
