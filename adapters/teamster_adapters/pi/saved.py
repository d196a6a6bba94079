"""The conversations that pi saves, one file each, whose path is the resume token.

1.10.0 lists none on its wire, and loading one may append to its file or rewrite it.
"""

import os
import re
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path

from anyio import to_thread

from teamster.model.errors import ResumeFailed
from teamster.model.history import HistoryMessage, SavedConversation
from teamster.wire.adapter import Adapter
from teamster.wire.fields import text
from teamster.wire.framing import parse
from teamster_adapters import saved_files
from teamster_adapters.pi.saved_messages import messages_in, prompt_in

_NAMED_WITHIN_BYTES = 64 * 1024  # pi writes a name once, so one in the middle of a long file is missed


async def conversations(adapter: Adapter, cwd: Path | None, limit: int) -> list[SavedConversation]:
    env, describe = saved_files.environment(adapter), partial(_describe, adapter.agent.id, cwd)
    return await to_thread.run_sync(lambda: saved_files.latest(_files(adapter, env, cwd), describe, limit))


async def read(adapter: Adapter, token: str) -> list[HistoryMessage]:
    saved_files.environment(adapter)  # refuses a launcher

    def work() -> list[HistoryMessage]:
        paths = [Path(token)] if os.path.isabs(token) else []
        records = saved_files.newest_records(adapter.agent.id, token, paths)
        if not records or records[0].get("type") != "session":
            raise ResumeFailed(adapter.agent.id, token, "the file is not a pi session")
        return messages_in(records[1:], Path(text(records[0], "cwd")))

    return await to_thread.run_sync(work)


def _files(adapter: Adapter, env: dict[str, str], cwd: Path | None) -> list[Path]:
    flags = dict(pairwise([*adapter.agent.args, *adapter.options.args]))

    def full(path: str) -> Path:
        expanded = (
            saved_files.user_home(env) / path[2:]
            if path[:2] in ("~", "~/", f"~{os.sep}")
            else adapter.options.cwd / path
        )
        return Path(os.path.normpath(expanded))

    home = full(flags.get("--agent-dir") or env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    chosen = flags.get("--session-dir") or env.get("PI_CODING_AGENT_SESSION_DIR")
    if chosen := chosen or _chosen_in(adapter.options.cwd / ".pi") or _chosen_in(home):
        return list(full(chosen).glob("*.jsonl"))
    if cwd is None:
        return list(home.glob("sessions/*/*.jsonl"))
    name = re.sub(r"[/\\:]", "-", str(cwd).removeprefix(os.sep))
    return list((home / "sessions" / f"--{name}--").glob("*.jsonl"))


def _chosen_in(folder: Path) -> str:
    with suppress(OSError):
        return text(parse(saved_files.contents(folder / "settings.json")), "sessionDir")
    return ""


def _describe(agent: str, cwd: Path | None, path: Path, changed: datetime) -> SavedConversation | None:
    header = next(saved_files.head(path), {})
    if header.get("type") != "session" or not saved_files.same_folder(folder := text(header, "cwd"), cwd):
        return None
    if not (title := next(filter(None, map(prompt_in, saved_files.head(path))), "")):
        return None
    ends = [*saved_files.head(path, _NAMED_WITHIN_BYTES), *saved_files.tail(path, _NAMED_WITHIN_BYTES)]
    name = next((text(entry, "name") for entry in reversed(ends) if entry.get("type") == "session_info"), "")
    return SavedConversation(agent, str(path), name or title, folder, changed)
