"""An agent's process and files, on this machine or behind a launcher."""
