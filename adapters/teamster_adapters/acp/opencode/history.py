"""Forking at a turn, and rolling back."""

from collections.abc import Collection

from teamster.model.errors import ResumeFailed, UnsupportedFeature
from teamster.wire.fields import mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.acp.opencode.api import Api, ApiError
from teamster_adapters.acp.opencode.results import usage_of


async def _messages(api: Api, session: str) -> list[Frame]:
    return [mapping(message, "info") for message in mappings(await api.call("GET", "session", session, "message"))]


async def folder_of(api: Api, session: str) -> str | None:
    """Where the session began. None if there is no such session, or no HTTP side to ask."""
    try:
        return maybe_text(await api.call("GET", "session", session), "directory")
    except ApiError as error:
        if error.status in (None, 404):
            return None
        raise ResumeFailed("opencode", session, str(error)) from error


async def fork(api: Api, session: str, last_message: str) -> str:
    """Copy the session up to and including `last_message`, and return the copy's id."""
    try:
        ids = [text(message, "id") for message in await _messages(api, session)]
        if last_message not in ids:  # opencode would copy everything
            raise ResumeFailed("opencode", session, f"it has no fork point {last_message!r}")
        later = ids[ids.index(last_message) + 1 :]
        body = {"messageID": later[0]} if later else {}  # the first message to be left out
        return text(await api.call("POST", "session", session, "fork", body=body), "id")
    except ApiError as error:
        raise ResumeFailed("opencode", session, str(error)) from error


async def roll_back(api: Api, session: str, first_messages: Collection[str], files: bool) -> None:
    """Remove every message from the earliest of `first_messages` on."""
    messages = await _messages(api, session)
    start = next((place for place, message in enumerate(messages) if message.get("id") in first_messages), None)
    if start is None:
        return
    removed = messages[start:]
    if files:
        removed = [await _revert(api, session, removed[0])]
    for message in reversed(removed):
        await remove(api, session, text(message, "id"))


async def _revert(api: Api, session: str, first: Frame) -> Frame:
    """Restore the files and remove the messages. Returns one new message, which the caller must remove too."""
    reverted = await api.call("POST", "session", session, "revert", body={"messageID": first["id"]})
    if not text(reverted, "revert", "snapshot"):
        await api.call("POST", "session", session, "unrevert")
        raise UnsupportedFeature("opencode", "rollback_files", "it keeps snapshots only in a git repository")
    # Only a new message makes a revert final. Until then the next revert would bring these files back.
    model = {key: text(first, "model", key) for key in ("providerID", "modelID")}
    body: Frame = {"noReply": True, "agent": first.get("agent"), "model": model, "parts": []}
    return mapping(await api.call("POST", "session", session, "message", body=body), "info")


async def remove(api: Api, session: str, message: str) -> None:
    await api.call("DELETE", "session", session, "message", message)


async def context_tokens(api: Api, session: str) -> int | None:
    """What the latest model call held, unless that was a compaction."""
    for message in reversed(await _messages(api, session)):
        if tokens := usage_of(message).total_tokens:
            return None if message.get("summary") is True else tokens
    return None
