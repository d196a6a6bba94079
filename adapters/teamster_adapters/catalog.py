"""One profile for each agent, in the order in which `generate` tries them."""

from __future__ import annotations

from teamster.wire.adapter import Profile
from teamster_adapters.entry_points import added_profiles

PROFILES = (
    Profile(
        id="claude",
        name="Claude Code",
        adapter="teamster_adapters.claude.adapter:ClaudeAdapter",
        executables=("claude",),
        args=("-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"),
        install="npm install -g @anthropic-ai/claude-code",
        login=("claude auth login",),
        folders=("~/.claude/local",),
        config_home={"CLAUDE_CONFIG_DIR": "{}"},
        markers=("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SESSION_ID"),
        works_remotely=True,
        reports=frozenset({"tokens", "cost"}),
        hosts_tools=True,
    ),
    Profile(
        id="codex",
        name="Codex",
        adapter="teamster_adapters.codex.adapter:CodexAdapter",
        executables=("codex",),
        args=("app-server",),
        install="npm install -g @openai/codex",
        login=("codex login",),
        config_home={"CODEX_HOME": "{}"},
        markers=("CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_CI"),
        works_remotely=True,
        reports=frozenset({"tokens"}),
    ),
    Profile(
        id="pi",
        name="pi",
        adapter="teamster_adapters.pi.adapter:PiAdapter",
        executables=("pi",),
        args=("--mode", "rpc"),
        install="npm install -g @earendil-works/pi-coding-agent",
        login=("pi auth login PROVIDER",),
        config_home={"PI_CODING_AGENT_DIR": "{}"},
        markers=("PI_CODING_AGENT", "PI_SESSION_ID", "PI_SESSION_FILE"),
        works_remotely=True,
        reports=frozenset({"tokens"}),  # it has a cost only for the models that it has a price for
        hosts_tools=True,
    ),
    Profile(
        id="opencode",
        name="opencode",
        adapter="teamster_adapters.acp.opencode:OpencodeAdapter",
        executables=("opencode",),
        args=("acp",),
        install="npm install -g opencode-ai",
        login=("opencode auth login",),
        folders=("~/.opencode/bin",),
        config_home={"XDG_CONFIG_HOME": "{}/config", "XDG_DATA_HOME": "{}/data", "XDG_STATE_HOME": "{}/state"},
        markers=("OPENCODE", "OPENCODE_PID", "OPENCODE_CLIENT"),
        reports=frozenset({"tokens"}),
    ),
    Profile(
        id="gemini",
        name="Gemini CLI",
        adapter="teamster_adapters.acp.gemini:GeminiAdapter",
        executables=("gemini",),
        args=("--acp",),
        install="npm install -g @google/gemini-cli",
        login=("gemini",),
        config_home={"GEMINI_CLI_HOME": "{}"},
        markers=("GEMINI_CLI",),
        works_remotely=True,
        reports=frozenset({"tokens"}),
    ),
    Profile(
        id="qwen",
        name="Qwen Code",
        adapter="teamster_adapters.acp.qwen:QwenAdapter",
        executables=("qwen",),
        args=("--acp",),
        install="npm install -g @qwen-code/qwen-code",
        login=("qwen",),
        config_home={"QWEN_HOME": "{}"},
        markers=("QWEN_CODE", "QWEN_CODE_SESSION_ID"),
        works_remotely=True,
        reports=frozenset({"tokens"}),
    ),
    Profile(
        id="copilot",
        name="Copilot",
        adapter="teamster_adapters.acp.copilot:CopilotAdapter",
        executables=("copilot",),
        args=("--acp", "--no-auto-update"),
        install="npm install -g @github/copilot",
        login=("copilot login",),
        config_home={"COPILOT_HOME": "{}"},
        markers=("COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"),
        reports=frozenset({"tokens"}),
    ),
    Profile(
        id="grok",
        name="Grok",
        adapter="teamster_adapters.acp.grok:GrokAdapter",
        executables=("grok",),
        args=("--no-auto-update", "agent", "--no-leader", "stdio"),
        install="npm install -g @xai-official/grok",
        login=("grok login",),
        folders=("~/.grok/bin",),
        config_home={"GROK_HOME": "{}"},
        markers=("GROK_SESSION_ID",),
        works_remotely=True,
        reports=frozenset({"tokens"}),
    ),
    Profile(
        id="hermes",
        name="Hermes",
        adapter="teamster_adapters.acp.hermes:HermesAdapter",
        executables=("hermes",),
        args=("acp",),
        install='pipx install "hermes-agent[acp,mcp]"',
        login=("hermes setup",),
        config_home={"HERMES_HOME": "{}"},
        markers=("HERMES_SESSION_ID", "HERMES_SESSION_KEY"),
        works_remotely=True,
        reports=frozenset({"tokens"}),
    ),
    Profile(
        id="cursor",
        name="Cursor",
        adapter="teamster_adapters.acp.cursor:CursorAdapter",
        executables=("cursor-agent",),  # it is also installed as `agent`, but so are other programs
        args=("acp",),
        install="curl https://cursor.com/install -fsS | bash",
        login=("cursor-agent login",),
        folders=("%LOCALAPPDATA%/cursor-agent",),
        config_home={"CURSOR_CONFIG_DIR": "{}"},
    ),
    Profile(
        id="kiro",
        name="Kiro",
        adapter="teamster_adapters.acp.kiro:KiroAdapter",
        executables=("kiro-cli",),
        args=("acp",),
        install="curl -fsSL https://cli.kiro.dev/install | bash",
        login=("kiro-cli login",),
        folders=("%LOCALAPPDATA%/Kiro-Cli",),
        config_home={"KIRO_HOME": "{}"},
    ),
    Profile(
        id="antigravity",
        name="Antigravity",
        adapter="teamster_adapters.acp.antigravity:AntigravityAdapter",
        executables=("agy", "agy_acp_server.par", "agy_acp_server"),
        args=("acp",),
        install="curl -fsSL https://antigravity.google/cli/install.sh | bash",
        login=("agy acp --login",),
        folders=("%LOCALAPPDATA%/agy/bin",),
        config_home={"GEMINI_HOME": "{}"},
    ),
)

NOT_RUN = frozenset({"cursor", "kiro", "antigravity"})
"""The agents whose support follows their documentation, and has not been run against the real CLI."""


def installed_profiles() -> tuple[Profile, ...]:
    """`PROFILES`, then those of other packages. These replace none, so `PROFILES` alone settles a built-in id."""
    return (*PROFILES, *added_profiles(profile.id for profile in PROFILES))


def acp_profile(name: str) -> Profile:
    """For an ACP agent of which nothing else is known."""
    return Profile(id=name, name=name, adapter="teamster_adapters.acp.adapter:AcpAdapter", works_remotely=True)
