"""The Agent Client Protocol, version 1. `adapter` and `decode` follow the spec; each agent's oddities have a module."""
