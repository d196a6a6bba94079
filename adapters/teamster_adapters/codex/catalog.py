"""Codex's catalog of models, without their tools, for `generate`.

In 0.177.3 most models bring 9 kB of tools from their entry in the catalog, which no setting turns off.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

import anyio

from teamster.model.errors import ProtocolFailed
from teamster.wire.adapter import EnvChanges, Link
from teamster.wire.fields import mappings
from teamster.wire.framing import Frame, parse
from teamster_adapters.codex.hook import toml_string

_PRINT_SECONDS = 5
_WITHOUT_TOOLS: Frame = {"tool_mode": "direct", "experimental_supported_tools": [], "apply_patch_tool_type": None}
_WITHOUT_PROMPTS: Frame = {"base_instructions": "", "model_messages": None}  # nearly all of its megabyte


async def without_tools(link: Link, args: Sequence[str], env: EnvChanges) -> list[str]:
    """The arguments that replace the catalog. Empty if this version does not print its own."""
    # It may ask the service for a newer catalog. It prints one line, which may be over `max_line_bytes`.
    with anyio.move_on_after(_PRINT_SECONDS), suppress(ProtocolFailed):
        printed = await link.run(["debug", "models", *args], env)
        if models := mappings(parse(printed.stdout.encode()), "models"):
            catalog = {"models": [each | _WITHOUT_TOOLS | _WITHOUT_PROMPTS for each in models]}
            path = link.private_file("models.json", json.dumps(catalog))
            return ["-c", f"model_catalog_json={toml_string(str(path))}"]
    return []
