"""One module for each vendor API."""
