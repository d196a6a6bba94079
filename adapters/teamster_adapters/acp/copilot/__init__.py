"""GitHub Copilot CLI, as seen on 1.0.102."""

from teamster_adapters.acp.copilot.adapter import CopilotAdapter

__all__ = ["CopilotAdapter"]
