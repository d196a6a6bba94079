"""What leaves Grok (1.0.41) nothing to send but the prompt, for `generate`."""

from datetime import UTC, datetime
from pathlib import Path

from teamster.wire.fields import mappings, text
from teamster.wire.framing import Frame

ENVIRONMENT = {
    **dict.fromkeys(("GROK_TURN_SUMMARY", "GROK_TITLE_REFRESH", "GROK_MEMORY", "GROK_WORKFLOWS"), "0"),
    "GROK_AGENT": "grok-build",  # with no agent named, a model's `agent_type` would rank above the profile
}

_TITLE = "teamster generate"
_TOOL = "GrokBuild:read_file"


def _agent_types(models: Frame) -> dict[str, str]:
    return {text(each, "modelId"): text(each, "_meta", "agentType") for each in mappings(models, "availableModels")}


def first_model(models: Frame, wanted: str | None) -> str:
    """The default, from which a switch carries the user's effort over, unless the switch would replace the profile."""
    types, default = _agent_types(models), text(models, "currentModelId")
    return wanted if wanted and types.get(wanted, types.get(default)) != types.get(default) else default


def profile(models: Frame, wanted: str | None) -> Frame:
    """An agent with no tools, rules or skills. It is named for the model's type of agent, or Grok may replace it."""
    return {
        "name": _agent_types(models).get(first_model(models, wanted)) or "teamster",
        "description": "Only answers",
        "agentsMd": False,
        "discoverSkills": False,
        "userMessageTemplate": {"custom": "The request follows."},
        "injectDefaultTools": False,
        # Grok refuses an empty list, so it gets one tool, which is then taken away.
        "toolConfig": {"tools": [{"id": _TOOL}]},
        "disallowedTools": [_TOOL],
    }


def titled_session(id: str, cwd: Path, model: str) -> Frame:
    """What `session/import` takes for an empty session that has a title and is not listed.

    Grok asks a model for the title of every new session, even of one that has been renamed.
    """
    now, info = datetime.now(UTC).isoformat(), {"id": id, "cwd": str(cwd)}
    summary = {"info": info, "created_at": now, "updated_at": now, "num_messages": 0, "current_model_id": model}
    summary |= {"session_summary": _TITLE, "generated_title": _TITLE, "hidden": True}
    return {"sessionId": id, "cwd": str(cwd), "state": {"summary": summary}}
