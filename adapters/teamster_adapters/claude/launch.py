"""Claude Code's command line. Each value is joined to its flag, so that none can be read as a flag."""

import json
import math
import re
from collections.abc import Mapping

from teamster.model.mcp import McpServer, McpStdio, timeout_milliseconds
from teamster.model.options import Options, Purpose
from teamster.model.patterns import lazy_pattern
from teamster.wire.adapter import Link
from teamster.wire.framing import Frame
from teamster_adapters import generation
from teamster_adapters.claude import provider, tools
from teamster_adapters.claude.project import ProjectRules
from teamster_adapters.claude.settings import EFFORTS

EFFORT_VARIABLE = "CLAUDE_CODE_EFFORT_LEVEL"
_OWN_MODEL = lazy_pattern(r"claude|opus|sonnet|haiku|fable|^(default|best|inherit)$", re.IGNORECASE)
_GENERATE_VARIABLES = {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
_SESSION_DEFAULTS = {
    "CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING": "true",
    "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
    # The task tools send edits to a list that a resumed session cannot read; TodoWrite sends the whole of it.
    "CLAUDE_CODE_ENABLE_TASKS": "0",
}
_GUARDED_SETTINGS: Frame = {
    "disableSkillShellExecution": True,  # a skill's inline commands pass no hook
    # Set here, since the `env` of the user's settings beats the process's own.
    "env": {
        "CLAUDE_CODE_SIMPLE": "0",  # simple mode would drop the gate's hook
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",  # rules take a command's paths from `cwd`
    },
}


def arguments(options: Options, link: Link, project: ProjectRules) -> list[str]:
    # The mode is named because the user's `defaultMode` would apply otherwise.
    args = ["--include-partial-messages", "--permission-prompt-tool=stdio", "--permission-mode=default"]
    if options.model:
        args.append(f"--model={options.model}")
    if (effort := link.env.get(EFFORT_VARIABLE, "").lower()) in EFFORTS:
        args.append(f"--effort={effort}")
    if left := _dollars_left(options, link.env):
        args.append(f"--max-budget-usd={left}")
    if options.instructions:
        args.append(f"--append-system-prompt-file={link.private_file('instructions.md', options.instructions)}")
    if options.system_prompt is not None:
        args.append(f"--system-prompt-file={link.private_file('system.md', options.system_prompt)}")
    elif options.purpose == Purpose.GENERATE:
        args.append(f"--system-prompt={generation.PROMPT}")
    if options.instructions or options.system_prompt is not None:
        args.append("--system-prompt-snapshot=off")  # or a resumed session keeps its old ones
    if not options.project_settings:
        args.append("--setting-sources=user")  # the user's own settings may hold the login
    if options.purpose == Purpose.SESSION:
        return args + _session_arguments(options, project)
    settings: Frame = {"disableAllHooks": True}
    if options.purpose == Purpose.GENERATE:
        args += ["--tools=", "--disable-slash-commands"]
        settings["outputStyle"] = "default"
    return [*args, "--strict-mcp-config", "--no-session-persistence", f"--settings={json.dumps(settings)}"]


def _dollars_left(options: Options, env: Mapping[str, str]) -> float | None:
    """Claude Code counts from its launch, also on a resume. Other sessions can only lower the sum, so it is a ceiling.

    It would charge another maker's model at its own prices, and stop too early.
    """
    models = [options.model, *(value for name, value in env.items() if provider.MODEL_VARIABLE.fullmatch(name))]
    if not (options.budget and options.budget.usd) or any(name and not _OWN_MODEL.search(name) for name in models):
        return None
    left = max(options.budget.usd - options.budget.spent_usd, 0)
    return left if math.isfinite(left) else None


def _session_arguments(options: Options, project: ProjectRules) -> list[str]:
    # In plan mode Claude Code would otherwise have a model judge commands instead of asking.
    settings: Frame = {"useAutoModeDuringPlan": False} | (_GUARDED_SETTINGS if options.guarded else {})
    args = ["--forward-subagent-text"]
    if options.sandbox:  # Claude Code's own sandbox, if the user has it on, may not mount another /proc inside ours
        settings["sandbox"] = {"enableWeakerNestedSandbox": True}
    if project.denials:
        settings["permissions"] = {"deny": project.denials}
    if project.memory_folder:  # unlike an addition to the system prompt, this reaches subagents too
        settings["env"] = settings.get("env", {}) | {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
        args.append(f"--add-dir={project.memory_folder}")
    args.append(f"--settings={json.dumps(settings)}")
    if options.builtin_tools is not None:
        args.append(f"--tools={','.join(tools.names_of(options.builtin_tools))}")
    if not options.inherit_mcp:
        args.append("--strict-mcp-config")
    return args


def server_config(server: McpServer) -> Frame:
    config: Frame = {"type": server.transport} | ({"timeout": timeout_milliseconds(server)} if server.timeout else {})
    if isinstance(server, McpStdio):
        return config | {"command": server.command, "args": list(server.args), "env": dict(server.env)}
    headers = {name: _escaped(value) for name, value in server.headers.items()}
    return config | {"url": _escaped(server.url), "headers": headers}


def _escaped(value: str) -> str:
    """2.1.358 expands `${NAME}` once when it connects, and has no escape but a variable's default."""
    return value.replace("${", "${TEAMSTER_DOLLAR:-$}{")


def environment(options: Options, inherited: Mapping[str, str]) -> dict[str, str | None]:
    defaults = _SESSION_DEFAULTS if options.purpose == Purpose.SESSION else {}
    unset: dict[str, str | None] = {name: value for name, value in defaults.items() if name not in inherited}
    unset["CLAUDE_CODE_STARTUP_FAILURE_RESULTS"] = "1"  # or most refusals to start are only words on stderr
    if options.purpose == Purpose.GENERATE:
        unset |= _GENERATE_VARIABLES
    if options.sandbox:
        unset["CLAUDE_CODE_TMPDIR"] = None  # it is read-only inside
    # The variable would beat every later choice, so its value goes in as the first choice instead.
    return {**unset, EFFORT_VARIABLE: None} | provider.environment(options, inherited)
