"""The turn rules, the event buffer and the session."""
