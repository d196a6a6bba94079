"""Gates: the hooks and plug-ins that hold each tool call of an agent until the session has decided."""
