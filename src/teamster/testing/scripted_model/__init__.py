"""A model server on loopback that lets a real agent play a script, with no account."""

from teamster.testing.scripted_model.model import ScriptedModel
from teamster.testing.scripted_model.request import ModelRequest

__all__ = ["ModelRequest", "ScriptedModel"]
