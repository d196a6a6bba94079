"""One typed API over the coding agents installed on a machine."""

import importlib
import typing

from teamster.engine.observer import Observer
from teamster.model.agents import (
    Agent,
    AgentDetails,
    AuthKind,
    AuthStatus,
    Capabilities,
    Capability,
    ConfigOption,
    Discovery,
    MissingAgent,
    ModelInfo,
    SessionInfo,
    SlashCommand,
    Support,
)
from teamster.model.errors import (
    AuthRequired,
    GuardFailed,
    HandshakeTimeout,
    HookBlocked,
    InvalidConfiguration,
    InvalidOutput,
    InvalidRequest,
    MissingExtra,
    NotInstalled,
    ProcessExited,
    ProtocolFailed,
    RateLimited,
    ReaderLagged,
    ResumeFailed,
    RollbackConflict,
    SessionBusy,
    SessionClosed,
    SpawnFailed,
    StoreFailed,
    TeamsterError,
    TurnFailed,
    UnsupportedFeature,
)
from teamster.model.events import (
    CommandOutput,
    CompactionStarted,
    ContextCompacted,
    ContextUsage,
    Diagnostic,
    DiagnosticLevel,
    Event,
    HistoryChange,
    HistoryChanged,
    MessageEnded,
    PlanProposed,
    PlanUpdated,
    PlanUsageUpdated,
    QueueChanged,
    ReasoningDelta,
    RequestClosed,
    RequestOpened,
    Retrying,
    SessionUpdated,
    StatusChanged,
    TextDelta,
    ToolOutputDelta,
    ToolUpdated,
    TurnEnded,
    TurnStarted,
    UserMessage,
)
from teamster.model.history import HistoryMessage, Role
from teamster.model.mcp import McpHttp, McpServer, McpSse, McpStdio
from teamster.model.options import AgentOptions, GenerateOptions, OpenOptions, Permissions, ProcessOptions
from teamster.model.requests import (
    Allow,
    Answer,
    AnswerKind,
    Deny,
    PermissionRequest,
    Question,
    QuestionRequest,
    Reply,
    Request,
    RequestHandler,
    Withdraw,
)
from teamster.model.tools import FileDiff, PlanStep, StepStatus, ToolCall, ToolKind, ToolStatus
from teamster.model.turns import Delivery, DeliveryKind, ErrorKind, Prompt, Status, StopReason, TurnError, TurnResult
from teamster.model.usage import PlanUsage, Price, Usage, UsageWindow
from teamster.runtime import Opening, Runtime
from teamster.wire.adapter import Profile

if typing.TYPE_CHECKING:
    from teamster.addons.agent_tool import agent_tool
    from teamster.addons.commands import BUILTIN_COMMANDS
    from teamster.addons.presets import load_preset
    from teamster.addons.tracing import Tracing
    from teamster.control.decorator import tool
    from teamster.control.policy import Policy
    from teamster.control.skills import Skill, load_skills
    from teamster.engine.session import Session
    from teamster.engine.streams import Events, Subscription, TurnStream
    from teamster.model.budget import Budget
    from teamster.model.commands import Command
    from teamster.model.hooks import (
        AddContext,
        Block,
        CompactContext,
        ErrorContext,
        FileContext,
        HookContext,
        Hooks,
        NotificationContext,
        PromptContext,
        RequestContext,
        Rewrite,
        StopContext,
        ToolContext,
    )
    from teamster.model.host_tools import Tool
    from teamster.model.launcher import Launcher
    from teamster.model.policy import Decision, Verdict
    from teamster.store.base import Memory, SessionStore
    from teamster.store.in_memory import InMemoryStore
    from teamster.store.postgres import PostgresStore
    from teamster.store.sqlite import SqliteStore
    from teamster.store.values import EventRecord, LoadedSession, MemoryEntry, StoredSession

__version__ = "0.1.0"

__all__ = [
    "BUILTIN_COMMANDS",
    "AddContext",
    "Agent",
    "AgentDetails",
    "AgentOptions",
    "Allow",
    "Answer",
    "AnswerKind",
    "AuthKind",
    "AuthRequired",
    "AuthStatus",
    "Block",
    "Budget",
    "Capabilities",
    "Capability",
    "Command",
    "CommandOutput",
    "CompactContext",
    "CompactionStarted",
    "ConfigOption",
    "ContextCompacted",
    "ContextUsage",
    "Decision",
    "Delivery",
    "DeliveryKind",
    "Deny",
    "Diagnostic",
    "DiagnosticLevel",
    "Discovery",
    "ErrorContext",
    "ErrorKind",
    "Event",
    "EventRecord",
    "Events",
    "FileContext",
    "FileDiff",
    "GenerateOptions",
    "GuardFailed",
    "HandshakeTimeout",
    "HistoryChange",
    "HistoryChanged",
    "HistoryMessage",
    "HookBlocked",
    "HookContext",
    "Hooks",
    "InMemoryStore",
    "InvalidConfiguration",
    "InvalidOutput",
    "InvalidRequest",
    "Launcher",
    "LoadedSession",
    "McpHttp",
    "McpServer",
    "McpSse",
    "McpStdio",
    "Memory",
    "MemoryEntry",
    "MessageEnded",
    "MissingAgent",
    "MissingExtra",
    "ModelInfo",
    "NotInstalled",
    "NotificationContext",
    "Observer",
    "OpenOptions",
    "Opening",
    "PermissionRequest",
    "Permissions",
    "PlanProposed",
    "PlanStep",
    "PlanUpdated",
    "PlanUsage",
    "PlanUsageUpdated",
    "Policy",
    "PostgresStore",
    "Price",
    "ProcessExited",
    "ProcessOptions",
    "Profile",
    "Prompt",
    "PromptContext",
    "ProtocolFailed",
    "Question",
    "QuestionRequest",
    "QueueChanged",
    "RateLimited",
    "ReaderLagged",
    "ReasoningDelta",
    "Reply",
    "Request",
    "RequestClosed",
    "RequestContext",
    "RequestHandler",
    "RequestOpened",
    "ResumeFailed",
    "Retrying",
    "Rewrite",
    "Role",
    "RollbackConflict",
    "Runtime",
    "Session",
    "SessionBusy",
    "SessionClosed",
    "SessionInfo",
    "SessionStore",
    "SessionUpdated",
    "Skill",
    "SlashCommand",
    "SpawnFailed",
    "SqliteStore",
    "Status",
    "StatusChanged",
    "StepStatus",
    "StopContext",
    "StopReason",
    "StoreFailed",
    "StoredSession",
    "Subscription",
    "Support",
    "TeamsterError",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolKind",
    "ToolOutputDelta",
    "ToolStatus",
    "ToolUpdated",
    "Tracing",
    "TurnEnded",
    "TurnError",
    "TurnFailed",
    "TurnResult",
    "TurnStarted",
    "TurnStream",
    "UnsupportedFeature",
    "Usage",
    "UsageWindow",
    "UserMessage",
    "Verdict",
    "Withdraw",
    "agent_tool",
    "load_preset",
    "load_skills",
    "tool",
]

# Loaded on first use, so that a program pays only for what it uses.
_LAZY = {
    "addons.agent_tool": ["agent_tool"],
    "addons.tracing": ["Tracing"],
    "addons.commands": ["BUILTIN_COMMANDS"],
    "addons.presets": ["load_preset"],
    "control.decorator": ["tool"],
    "control.policy": ["Policy"],
    "control.skills": ["Skill", "load_skills"],
    "engine.session": ["Session"],
    "engine.streams": ["Events", "Subscription", "TurnStream"],
    "model.budget": ["Budget"],
    "model.commands": ["Command"],
    "model.launcher": ["Launcher"],
    "model.hooks": [
        "Block",
        "Rewrite",
        "AddContext",
        "HookContext",
        "PromptContext",
        "ToolContext",
        "RequestContext",
        "FileContext",
        "CompactContext",
        "NotificationContext",
        "StopContext",
        "ErrorContext",
        "Hooks",
    ],
    "model.host_tools": ["Tool"],
    "model.policy": ["Decision", "Verdict"],
    "store.base": ["Memory", "SessionStore"],
    "store.in_memory": ["InMemoryStore"],
    "store.postgres": ["PostgresStore"],
    "store.sqlite": ["SqliteStore"],
    "store.values": ["EventRecord", "LoadedSession", "MemoryEntry", "StoredSession"],
}

if not typing.TYPE_CHECKING:  # or a checker would take any misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(importlib.import_module(f"teamster.{module}"), name)
        raise AttributeError(f"module 'teamster' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
