"""For tests: the scripts that `Runtime.with_mock` plays, and a model server that plays them to the real CLIs."""

from teamster.testing.script import Received, Script
from teamster.testing.scripted_model import ModelRequest, ScriptedModel
from teamster.testing.steps import (
    Ask,
    CallMcp,
    CallTool,
    Delay,
    Emit,
    Fail,
    Pause,
    ProposePlan,
    Retry,
    RunCommand,
    Say,
    Step,
    Subagent,
    Think,
    UpdatePlan,
    Use,
    WriteFile,
)

__all__ = [
    "Ask",
    "CallMcp",
    "CallTool",
    "Delay",
    "Emit",
    "Fail",
    "ModelRequest",
    "Pause",
    "ProposePlan",
    "Received",
    "Retry",
    "RunCommand",
    "Say",
    "Script",
    "ScriptedModel",
    "Step",
    "Subagent",
    "Think",
    "UpdatePlan",
    "Use",
    "WriteFile",
]
