"""Points Claude Code at a model server."""

from collections.abc import Mapping

from teamster.model.options import Options
from teamster.model.patterns import lazy_pattern

MODEL_VARIABLE = lazy_pattern(r"ANTHROPIC_(\w+_)?MODEL|CLAUDE_CODE_(\w+_)?MODEL")
# What would send a call elsewhere, or add the user's own credentials to it.
_ROUTING = lazy_pattern(
    r"ANTHROPIC_(?!BETAS$|LOG$)\w+|CLAUDE_CODE_(OAUTH_\w+|API_KEY_\w+|API_BASE_URL)"
    r"|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_\w+|GATEWAY\w*)"
)
_ALIASES = ("FABLE", "OPUS", "SONNET", "HAIKU")


def endpoint(url: str, key: str | None) -> dict[str, str | None]:
    """The variables that name the server, which are enough in an empty home."""
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def environment(options: Options, inherited: Mapping[str, str]) -> dict[str, str | None]:
    if not options.provider:
        return {}
    env: dict[str, str | None] = {
        name: None for name in inherited if _ROUTING.fullmatch(name) or MODEL_VARIABLE.fullmatch(name)
    }
    # Without this, a server, key or model in the `env` of a settings file would beat the process's own (2.1.358).
    env["CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"] = "1"
    if options.model:
        env |= {f"ANTHROPIC_DEFAULT_{alias}_MODEL": options.model for alias in _ALIASES}
        env["CLAUDE_CODE_SUBAGENT_MODEL_FORCE"] = "1"  # a subagent's definition may name a model in full
        env["CLAUDE_CODE_NO_MODEL_FALLBACK"] = "1"
    return env | endpoint(options.provider.url, options.provider.key)
