"""The Agent Client Protocol, version 1. The modules here follow the specification; each agent has a folder."""
