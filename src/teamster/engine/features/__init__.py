"""One file for each option that adds behaviour to a session. `core.py` chooses them."""
