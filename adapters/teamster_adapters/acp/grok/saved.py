"""Grok's saved conversations, from the ACP updates that it logs for each session.

Its wire will not do (1.0.41): `session/load` writes to the session's files, which makes the session the newest.
"""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import anyio

from teamster.model.history import HistoryMessage, Role, SavedConversation
from teamster.wire.adapter import Adapter
from teamster.wire.fields import count, get, mapping, mappings, text
from teamster.wire.framing import Frame, parse
from teamster_adapters import saved_files
from teamster_adapters.acp.grok.decode import GrokDecoder
from teamster_adapters.acp.replay import Replay

_LOGS = "*/*/updates.jsonl"
_HISTORY = "chat_history.jsonl"
_SUMMARY = re.compile(
    r"This session is being continued from a previous conversation[^\n]*\n+(.*?)"
    r"(\n\nFull verbatim rollouts of previous segments [^\n]*)?",
    re.DOTALL,
)


async def conversations(adapter: Adapter, cwd: Path | None, limit: int) -> list[SavedConversation]:
    def describe(log: Path, changed: datetime) -> SavedConversation | None:
        about = _json_in(log.with_name("summary.json"))
        folder = _folder(log, about)
        hidden = about.get("hidden") is True or text(about, "session_kind").startswith("subagent")
        if hidden or not saved_files.same_folder(folder, cwd):
            return None
        if prompt := next(filter(None, map(_typed, _updates(saved_files.head(log)))), None):
            title = text(about, "generated_title") or text(about, "session_summary") or prompt
            return SavedConversation(adapter.agent.id, log.parent.name, title, folder, changed)
        return None

    sessions = _sessions(adapter)
    return await anyio.to_thread.run_sync(lambda: saved_files.latest(sessions.glob(_LOGS), describe, limit))


async def read(adapter: Adapter, token: str) -> list[HistoryMessage]:
    sessions = _sessions(adapter)

    def history() -> list[HistoryMessage]:
        named = (log for log in sessions.glob(_LOGS) if log.parent.name == token)
        found = [log for log, _ in saved_files.newest_first(named)]
        records = saved_files.newest_records(adapter.agent.id, token, found)
        return _messages(_after_rewinds(_updates(records)), found[0])

    return await anyio.to_thread.run_sync(history)


async def system_prompt(adapter: Adapter, token: str) -> str:
    """What the session's model is given. Empty if that cannot be read, as behind a launcher."""

    def first_message() -> str:
        with suppress(OSError):
            for history, _ in saved_files.newest_first(_sessions(adapter).glob(f"*/{glob.escape(token)}/{_HISTORY}")):
                first = next(saved_files.head(history), {})
                return text(first, "content") if first.get("type") == "system" else ""
        return ""

    return "" if adapter.options.launcher else await anyio.to_thread.run_sync(first_message)


def _sessions(adapter: Adapter) -> Path:
    return saved_files.agent_home(adapter, "GROK_HOME", ".grok") / "sessions"


def _json_in(path: Path) -> Frame:
    with suppress(OSError):
        return parse(saved_files.contents(path)) or {}
    return {}


def _folder(log: Path, about: Frame) -> str:
    return text(about, "info", "cwd") or unquote(log.parent.parent.name)


def _updates(records: Iterable[Frame]) -> Iterator[Frame]:
    return (mapping(record, "params", "update") for record in records)


def _typed(update: Frame) -> str:
    """What the person typed, if this is a prompt. Grok's own commands and reminders are logged as prompts too."""
    meta, content = mapping(update, "_meta"), mapping(update, "content")
    if update.get("sessionUpdate") != "user_message_chunk" or meta.get("hostTurn") or meta.get("hideFromScrollback"):
        return ""
    return text(content, "_meta", "displayText") or text(content, "text")


def _after_rewinds(updates: Iterable[Frame]) -> list[Frame]:
    line: list[Frame] = []
    for update in updates:
        if update.get("sessionUpdate") != "rewind_marker":
            line.append(update)
        elif (target := count(update, "target_prompt_index")) is not None:
            prompts = ((place, count(each, "_meta", "promptIndex")) for place, each in enumerate(line))
            del line[next((place for place, index in prompts if index is not None and index >= target), len(line)) :]
    return line


def _messages(updates: Iterable[Frame], log: Path) -> list[HistoryMessage]:
    decoder = GrokDecoder()
    decoder.cwd = Path(_folder(log, _json_in(log.with_name("summary.json"))))
    replay = Replay(decoder)
    for update in updates:
        match kind := text(update, "sessionUpdate"):
            case "user_message_chunk" if words := _typed(update):
                replay.add_text(Role.USER, words, str(get(update, "_meta", "promptIndex")))
            case "user_message_chunk":
                pass
            case "compaction_checkpoint":
                name = Path(text(update, "checkpoint_file")).name
                replay.add_text(Role.SUMMARY, _summary(_json_in(log.with_name("compaction_checkpoints") / name)), name)
            case "turn_completed":
                replay.end_message()
            case _ if kind in decoder.updates:
                replay.update(update)
            case _:  # such as the end of a background task
                replay.observe(decoder.notification("_x.ai/session/update", {"sessionId": "", "update": update}, {}))
    return replay.messages()


def _summary(checkpoint: Frame) -> str:
    parts = (part for message in mappings(checkpoint, "compacted_history") for part in mappings(message, "content"))
    return next((found[1] for part in parts if (found := _SUMMARY.fullmatch(text(part, "text")))), "")
