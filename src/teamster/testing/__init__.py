"""For tests: the scripts that `Runtime.with_mock` plays, and a model server that plays them to the real CLIs."""

from teamster.testing.script import Received, Script
from teamster.testing.scripted_model import ModelRequest, ScriptedModel
from teamster.testing.steps import CallTool, Delay, Fail, Pause, RunCommand, Say, Step, Think, WriteFile

__all__ = [
    "CallTool",
    "Delay",
    "Fail",
    "ModelRequest",
    "Pause",
    "Received",
    "RunCommand",
    "Say",
    "Script",
    "ScriptedModel",
    "Step",
    "Think",
    "WriteFile",
]
