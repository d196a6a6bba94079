"""Features that use only the public API: built-in commands, `agent_tool`, presets and tracing."""
