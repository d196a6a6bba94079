"""Hermes, as seen on 0.19.0."""

from teamster_adapters.acp.hermes.adapter import HermesAdapter

__all__ = ["HermesAdapter"]
