"""The catalog of agents, and one adapter for each wire."""
