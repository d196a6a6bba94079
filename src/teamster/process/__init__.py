"""Finding, starting and ending processes."""
