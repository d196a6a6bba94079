#!/usr/bin/env python3
"""A prepare-commit-msg hook: a plain `git commit` opens the editor on a message drafted from the staged changes."""

import os
import subprocess
import sys
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from teamster import TeamsterError
from teamster.sync import Runtime

MAX_DIFF_CHARS = 60_000
REQUEST = """Write a commit message for the staged changes below. The subject is imperative and under 60 characters.
The body says why, and is empty if the subject says it all."""


@dataclass
class Message:
    subject: str
    body: str


def plain(text: str) -> str:
    return "".join(each for each in text if each in "\n\t" or unicodedata.category(each) != "Cc")


def main(message_file: str, source: str = "", *_: str) -> None:
    if source:  # -m, a merge, --amend or a template has supplied a message
        return
    command = ["git", "diff", "--cached", "--no-color", "--no-ext-diff", "--stat", "--patch"]
    diff = subprocess.run(command, stdout=subprocess.PIPE, check=True, encoding="utf-8", errors="replace").stdout
    if not diff:
        return

    # Git gives a hook variables such as GIT_INDEX_FILE. An agent that runs git itself would write to this commit.
    env = {name: None for name in os.environ if name.startswith("GIT_")}
    try:
        with Runtime() as runtime:
            message = runtime.generate(f"{REQUEST}\n\n{diff[:MAX_DIFF_CHARS]}", output=Message, timeout=60, env=env)
    except TeamsterError as error:  # the commit goes on without a draft
        print(plain(f"No draft of the message: {error}"), file=sys.stderr)
        return

    draft = plain(f"{' '.join(message.subject.split())}\n\n{message.body}").strip()
    path = Path(message_file)
    path.write_bytes(f"{draft}\n".encode() + path.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
