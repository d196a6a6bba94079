"""Gates: the hooks and plugins that hold each tool call of an agent until the session has decided."""
