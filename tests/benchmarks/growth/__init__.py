"""The cases of the `growth` row. Each does some work at a given size, and times only the part that should scale."""
