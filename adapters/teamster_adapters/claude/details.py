"""What Claude Code says about itself."""

from teamster.model.agents import (
    AgentDetails,
    AuthKind,
    AuthStatus,
    Capabilities,
    Capability,
    ModelInfo,
    SlashCommand,
)
from teamster.wire.fields import get, mapping, mappings, maybe_text, text
from teamster.wire.framing import Frame
from teamster_adapters.claude.settings import Settings

_CAPABILITIES = frozenset(
    {Capability.RESUME, Capability.FORK, Capability.ROLLBACK, Capability.ROLLBACK_FILES, Capability.COMPACT}
    | {Capability.STEER, Capability.IMAGES, Capability.SLASH_COMMANDS, Capability.MCP, Capability.CONTEXT_USAGE}
    | {Capability.PERMISSIONS, Capability.QUESTIONS, Capability.PLAN, Capability.SUBAGENTS, Capability.HOST_TOOLS}
)


def details_from(hello: Frame, login: tuple[str, ...], settings: Settings) -> AgentDetails:
    """The details in the reply to `initialize`."""
    models = tuple(
        ModelInfo(text(entry, "value"), text(entry, "displayName"), text(entry, "description"))
        for entry in mappings(hello, "models")
    )
    auth = _auth_from_account(mapping(hello, "account"), login)
    quotas = {Capability.PLAN_USAGE} if auth.kind == AuthKind.SUBSCRIPTION else set()
    return AgentDetails(
        version=maybe_text(hello, "claude_code_version"),
        auth=auth,
        capabilities=Capabilities(_CAPABILITIES | quotas),
        gated=settings.gated,
        config_options=settings.options(),
        models=models,
        commands=commands_in(hello),
    )


def commands_in(frame: Frame) -> tuple[SlashCommand, ...]:
    return tuple(
        SlashCommand(text(entry, "name"), text(entry, "description"), text(entry, "argumentHint"))
        for entry in mappings(frame, "commands")
    )


def _auth_from_account(account: Frame, login: tuple[str, ...]) -> AuthStatus:
    if text(account, "apiProvider") not in ("", "firstParty"):
        return AuthStatus(True, AuthKind.CLOUD, login)
    token = text(account, "tokenSource")
    # With `-p`, a key wins over a subscription.
    if text(account, "apiKeySource") not in ("", "none") or token in ("ANTHROPIC_AUTH_TOKEN", "apiKeyHelper"):
        return AuthStatus(True, AuthKind.KEY, login)
    if token not in ("", "none") or account.get("subscriptionType") or account.get("email"):
        return AuthStatus(True, AuthKind.SUBSCRIPTION, login)
    return AuthStatus(False if token == "none" else None, None, login)


def auth_from_status(status: Frame | None, login: tuple[str, ...]) -> AuthStatus:
    """The login state in the output of `claude auth status --json`."""
    logged_in = get(status, "loggedIn")
    if logged_in is not True:
        return AuthStatus(False if logged_in is False else None, None, login)
    method = text(status, "authMethod")
    if text(status, "apiProvider") not in ("", "firstParty"):
        return AuthStatus(True, AuthKind.CLOUD, login)
    if method.startswith("api_key") or text(status, "apiKeySource"):
        return AuthStatus(True, AuthKind.KEY, login)
    # `oauth_token` is said both of a subscription's token and of a gateway's.
    return AuthStatus(True, AuthKind.SUBSCRIPTION if method == "claude.ai" else None, login)
