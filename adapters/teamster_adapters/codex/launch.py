"""The options as Codex's settings. None of them is written to a file."""

from teamster.model.host_tools import HOST_SERVER
from teamster.model.mcp import McpServer, McpStdio
from teamster.model.options import Options, Purpose
from teamster.model.tools import ToolKind
from teamster.wire.fields import count, mapping, text, texts
from teamster.wire.framing import Frame
from teamster_adapters.codex import provider
from teamster_adapters.codex.hook import toml_string

_SESSION: Frame = {
    "tools.update_plan.enabled": True,
    "features.default_mode_request_user_input": True,
    "suppress_unstable_features_warning": True,
    # What is typed into a terminal would run without the hook seeing it.
    "features.unified_exec_tty": False,
    # Otherwise a steering message cuts the reply that is streaming, and drops it from the history.
    "features.instant_interrupt": False,
}
_GENERATE: Frame = {
    "tools.experimental_request_user_input.enabled": False,
    **{f"features.{name}": False for name in ("goals", "sleep_tool", "model_catalog_lookup", "image_generation")},
    "features.memories": False,
    "developer_instructions": "",
}
_WITHOUT: dict[ToolKind, Frame] = {
    ToolKind.EXECUTE: {"features.shell_tool": False},
    ToolKind.READ: {"features.view_image": False},
    ToolKind.FETCH: {"web_search": "disabled"},
    ToolKind.SUBAGENT: {"agents.enabled": False, "features.multi_agent": False},
}
# The provider runs these itself, so no hook sees them.
_GUARDED: Frame = {"web_search": "disabled", "features.image_generation": False}
# Host tools come by MCP, since `dynamicTools` cannot be changed on a resume or a fork (0.177.3).
_HOST: Frame = {"required": True, "tool_timeout_sec": 10**7, "omit_tools_from": ["deferred"]}
_GENERATE_PROMPT = "Answer the request in text. You have no tools."
# Under `untrusted`, Codex itself asks about each command and edit, so one that got past the hook still needs an answer.
NO_SANDBOX: Frame = {"sandboxPolicy": {"type": "dangerFullAccess"}, "approvalPolicy": "untrusted"}


def arguments(options: Options, hook: str | None) -> list[str]:
    settings = ["features.hooks=true", hook] if hook else ["features.hooks=false"]
    if not options.project_settings:
        folders = (options.cwd, *options.cwd.parents)
        distrusted = ",".join(f'{toml_string(str(folder))}={{trust_level="untrusted"}}' for folder in folders)
        settings.append(f"projects={{{distrusted}}}")
    if options.hides_project:
        settings.append("project_doc_max_bytes=0")
    if not options.inherit_mcp:
        settings += ["features.apps=false", "features.plugins=false"]  # both bring servers
    return [word for setting in settings + provider.settings(options) for word in ("-c", setting)]


def thread(options: Options, user: Frame, trust: Frame, projects: str = "") -> Frame:
    """What starting, resuming and forking all take. `user` is the configuration that is in force.

    `projects` are the project's instructions, if Codex does not read them itself.
    """
    generating = options.purpose == Purpose.GENERATE
    config = dict(_GENERATE if generating else _SESSION)
    if options.guarded:
        config |= _GUARDED
    kinds = frozenset() if generating else options.builtin_tools
    for kind, settings in _WITHOUT.items():
        if kinds is not None and kind not in kinds:
            config |= settings
    if generating or options.system_prompt is not None:
        config |= {"skills.include_instructions": False, "include_permissions_instructions": False}
    servers: Frame = {} if options.inherit_mcp else {name: {"enabled": False} for name in mapping(user, "mcp_servers")}
    if servers := servers | {name: _server(name, server) for name, server in options.mcp_servers.items()}:
        config["mcp_servers"] = servers
    if HOST_SERVER in options.mcp_servers:  # Codex counts four bytes for a token
        limit = count(user, "tool_output_token_limit") or 0
        config["tool_output_token_limit"] = max(limit, options.max_result_bytes // 4)
    if trust:
        config["hooks.state"] = trust
    instructions = options.instructions
    if projects:
        instructions = "\n\n".join(filter(None, [projects, instructions or text(user, "developer_instructions")]))
    params = {
        "cwd": str(options.cwd),
        "config": config,
        "approvalPolicy": "never" if generating else "on-request",
        "approvalsReviewer": "user",
        # Opened with a sandbox that can write, Codex marks the project as trusted in the user's config.toml.
        "sandbox": "read-only",
        "baseInstructions": options.system_prompt or (_GENERATE_PROMPT if generating else None),
        "developerInstructions": instructions,
        "ephemeral": generating or None,
        **provider.thread(options),
    }
    return {key: value for key, value in params.items() if value is not None}


def chose_sandbox(user: Frame) -> bool:
    """Whether the user's settings ask for a sandbox, or adjust one."""
    if mode := text(user, "sandbox_mode"):
        return mode != "danger-full-access"
    return bool(text(user, "default_permissions") or mapping(user, "sandbox_workspace_write"))


def sandbox(user: Frame) -> Frame:
    """The sandbox that the user chose, or else one that can write in the project, for `thread/settings/update`."""
    if mode := {"read-only": "readOnly", "danger-full-access": "dangerFullAccess"}.get(text(user, "sandbox_mode")):
        return {"sandboxPolicy": {"type": mode}}
    if profile := text(user, "default_permissions"):
        return {"permissions": profile}
    chosen = mapping(user, "sandbox_workspace_write")
    policy = {
        "type": "workspaceWrite",
        "writableRoots": texts(chosen, "writable_roots"),
        "networkAccess": chosen.get("network_access") is True,
        "excludeSlashTmp": chosen.get("exclude_slash_tmp") is True,
        "excludeTmpdirEnvVar": chosen.get("exclude_tmpdir_env_var") is True,
    }
    return {"sandboxPolicy": policy}


def _server(name: str, server: McpServer) -> Frame:
    common: Frame = {"enabled": True, "default_tools_approval_mode": "prompt"} | (_HOST if name == HOST_SERVER else {})
    if server.timeout:
        common["tool_timeout_sec"] = server.timeout
    if isinstance(server, McpStdio):
        return common | {"command": server.command, "args": list(server.args), "env": dict(server.env)}
    return common | {"url": server.url, "http_headers": dict(server.headers)}
