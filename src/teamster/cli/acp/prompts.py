"""An editor's prompt, as the text and the attachments that a session takes."""

import mimetypes
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from teamster import SlashCommand
from teamster.cli.acp import params
from teamster.cli.acp.content import fenced
from teamster.store.transcript import ATTACHED_FILE

_ATTACHED = re.compile(rf"{ATTACHED_FILE}.*[/\\][0-9a-f]{{32}}(\.\w+)?$", re.MULTILINE)


class Prompt(NamedTuple):
    text: str
    attachments: list[Path]
    literal: bool


def prompt_from(blocks: Sequence[params.Block], commands: Sequence[SlashCommand], folder: Callable[[], Path]) -> Prompt:
    """Images and other bytes are written to `folder()`.

    An editor sends a mention as a block. So only a command is left for the agent to expand, and an `@file` in pasted
    text reads no file behind the policy's back.
    """
    first_word = blocks[0].text.split(maxsplit=1)[:1] if blocks and isinstance(blocks[0], params.Text) else []
    is_command = any([f"/{each.name}"] == first_word for each in commands)
    text, contexts, attachments = "", [], []

    def attach(data: bytes, mime_type: str | None) -> None:
        attachments.append(folder() / f"{uuid4().hex}{mimetypes.guess_extension(mime_type or '') or ''}")
        attachments[-1].write_bytes(data)

    for block in blocks:
        match block:
            case params.Text():
                text = _joined(text, block.text)
            case params.Image():
                attach(block.data, block.mime_type)
            case params.ResourceLink():
                text = _joined(text, _place(block.uri))
            case params.Resource(resource=contents):
                text = _joined(text, place := _place(contents.uri))
                if contents.blob is None:
                    contexts.append(f"{place}, as it is in the editor:\n{fenced(contents.text)}")
                else:
                    attach(contents.blob, contents.mime_type)
    if is_command:  # the prompt cannot be literal, and a file's text must still mention nothing
        # Claude Code looks at what precedes the `@`, and Grok only at what follows it.
        contexts = [each.replace("@", "\u2060@\u2060") for each in contexts]
    return Prompt("\n\n".join([text, *contexts]), attachments, not is_command)


def without_attachments(text: str) -> str:
    """A stored prompt, without the paths of the files that `prompt_from` wrote, which are gone."""
    return _ATTACHED.sub("\n\n(attachment)", text).lstrip("\n")


def _joined(before: str, after: str) -> str:
    return f"{before} {after}" if before[-1:].strip() and after[:1].strip() else before + after


def _place(uri: str) -> str:
    """A local file's path, with any fragment, in which editors name the selected lines. Any other URI as it is."""
    if not uri.startswith(("file:///", "file://localhost/")):
        return uri
    parts = urlsplit(uri)
    return url2pathname(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")
