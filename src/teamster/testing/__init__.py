"""For tests: the scripts that `Runtime.with_mock` plays, and a model server that plays them to the real CLIs."""

from teamster.testing.script import Received, Script
from teamster.testing.steps import CallTool, Delay, Fail, Pause, RunCommand, Say, Step, Think, WriteFile

__all__ = [
    "CallTool",
    "Delay",
    "Fail",
    "Pause",
    "Received",
    "RunCommand",
    "Say",
    "Script",
    "Step",
    "Think",
    "WriteFile",
]
