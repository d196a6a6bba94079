"""Hermes, as seen on 0.19.0."""
