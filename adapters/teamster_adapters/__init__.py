"""The catalog of agents, and one adapter for each protocol. docs/adding-agents.md says which file holds what."""
