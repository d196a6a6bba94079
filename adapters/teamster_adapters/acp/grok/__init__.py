"""Grok, as seen on 1.0.41."""
