"""The catalog of agents, and one adapter for each protocol. docs/adding-agents.md explains the folders."""
