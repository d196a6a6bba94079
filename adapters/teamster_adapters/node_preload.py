"""Loads teamster's scripts into Gemini CLI or its fork Qwen Code.

`node_observer.js` reports what ACP's frames leave out, `node_output.js` keeps the end of a command's output, and
`node_preload.js` hides a project's settings and variables.
"""

import json
import os
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from teamster.wire.adapter import Link

_FOLDER = Path(__file__).parent
_OUTPUT = _FOLDER / "node_output.js"


def node_options(
    link: Link,
    observer: Path,
    hiding: Mapping[str, object] | None,
    parts: Mapping[str, object],
) -> str:
    """The value for `NODE_OPTIONS`, which holds the code itself because an agent's sandbox may hide the files.

    `observer` is the agent's own part of the observer. `hiding` is the setup of the preload, or None to leave it out.
    `parts` names more scripts beside `observer`, such as `provider` for `provider.js`, and gives each one's setup.
    """
    users = link.env.get("NODE_OPTIONS", "")
    files = [_FOLDER / "node_observer.js", observer, *(observer.with_name(f"{name}.js") for name in parts)]
    if "sandbox" in parts:
        files.append(_FOLDER / "node_sandbox.js")
    scripts = {"output": _code({}, _OUTPUT), "observer": _code({"nodeOptions": users, **parts}, *files)}
    if hiding is not None:
        scripts["preload"] = _code(hiding, _FOLDER / "node_preload.js")
    if os.name == "nt":  # cmd, which may start the agent, ignores a variable that is long enough to hold the code
        options = [f"--import={link.private_file(f'{name}.mjs', code).as_uri()}" for name, code in scripts.items()]
    else:
        options = list(map(_inline, scripts.values()))
    return " ".join([users, *options]).lstrip()


def keep_output() -> str:
    """The option that loads `node_output.js`, which needs none of the other scripts."""
    return _inline(_code({}, _OUTPUT))


@cache
def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _code(setup: Mapping[str, object], *files: Path) -> str:
    return "\n".join([f"const setup = {json.dumps(setup)};", *map(_source, files)])


def _inline(code: str) -> str:
    return f"--import=data:text/javascript;base64,{b64encode(code.encode()).decode()}"
