"""Starts Gemini CLI or its fork Qwen Code with `node_preload.js`, which hides a project's settings and variables."""

import json
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path


def node_options(env: Mapping[str, str], **setup: object) -> str:
    """The value for `NODE_OPTIONS`, which holds the code itself because an agent's sandbox may hide the file."""
    users = env.get("NODE_OPTIONS", "")
    source = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    code = f"const setup = {json.dumps(setup | {'nodeOptions': users})};\n{source}"
    return f"{users} --import=data:text/javascript;base64,{b64encode(code.encode()).decode()}".lstrip()
