"""GitHub Copilot CLI, as seen on 1.0.102."""
