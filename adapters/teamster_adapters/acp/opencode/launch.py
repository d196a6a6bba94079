"""The settings that opencode is launched with. All go in its environment.

Of its permission rules the last match wins: its defaults, then the `permission` table, then the agent's own table.
Tables from all sources are merged by key, and a key keeps the place where it first appeared.
"""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from teamster.model.errors import InvalidConfiguration, UnsupportedFeature
from teamster.model.host_tools import HOST_SERVER
from teamster.model.options import Options, Purpose
from teamster.model.tools import ToolKind
from teamster.wire.adapter import Link
from teamster.wire.fields import get, mapping, text, texts
from teamster.wire.framing import Frame, encode, parse
from teamster_adapters import generation
from teamster_adapters.acp import mcp
from teamster_adapters.acp.opencode import project, provider

# By default opencode asks nothing. These keys are spelt so as to replace none of the user's. The last is for MCP.
_ASKING = ("bash*", "edit*", "webfetch*", "websearch*", "*_**")
_HARMLESS = ("read", "glob", "grep", "list", "lsp", "skill", "todowrite", "question", "task")
_NO_TOOLS = ("external_directory", "doom_loop", "plan_enter", "plan_exit")
_PERMISSIONS = {
    ToolKind.READ: ("read",),
    ToolKind.SEARCH: ("glob", "grep", "list", "lsp"),
    ToolKind.EDIT: ("edit",),
    ToolKind.EXECUTE: ("bash",),
    ToolKind.FETCH: ("webfetch", "websearch"),
    ToolKind.SUBAGENT: ("task",),
    ToolKind.OTHER: ("todowrite", "skill", "question"),
}


class Launch:
    def __init__(self, options: Options, link: Link) -> None:
        self._options = options
        self._link = link
        self.gate: Path | None = None
        """The plugin that asks before each call."""
        self._project = project.ProjectRules()
        self._corrections: Frame = {}
        self._prompt: Frame = {}
        if options.purpose != Purpose.SESSION:
            self._denials = _last(["*"], "deny")
        else:
            kept = _PERMISSIONS if options.builtin_tools is None else options.builtin_tools
            self._denials = _last(
                (n for kind, names in _PERMISSIONS.items() if kind not in kept for n in names), "deny"
            )

    async def read_project(self) -> None:
        self._project = await project.load(self._options, self._link)

    async def folder(self) -> Path:
        """The session's working folder. A session with no tools gets an empty one, away from the project's plugins."""
        options = self._options
        if options.purpose != Purpose.SESSION:
            return project.empty_folder(self._link)
        if not options.project_settings and (found := await project.find_plugin(self._link, options.cwd)):
            raise UnsupportedFeature("opencode", "project_settings", f"it would load the plugin in {found} regardless")
        return options.cwd

    def environment(self) -> dict[str, str | None]:
        options = self._options
        config = merged(self._given("OPENCODE_CONFIG_CONTENT"), self._config(), self._corrections)
        if options.provider and options.model:
            config = merged(config, provider.config(options.provider, options.model))
        if self._project.instructions:
            config["instructions"] = [*texts(config, "instructions"), *self._project.instructions]
        if options.instructions:
            file = self._link.private_file("instructions.md", options.instructions)
            config["instructions"] = [*texts(config, "instructions"), str(file)]
        if self.gate:
            given = config.get("plugin")
            config["plugin"] = [*(given if isinstance(given, list) else ()), self.gate.as_uri()]
        for name, timeout in mcp.timeouts(options.mcp_servers).items():
            # ACP brings the server, but has no place for a timeout. opencode takes that from its namesake here.
            namesake = {"type": "remote", "url": "http://127.0.0.1", "enabled": False, "timeout": timeout}
            config = merged(config, {"mcp": {name: namesake}})
        if HOST_SERVER in options.mcp_servers:
            limits = {"max_lines": options.max_result_chars + 2, "max_bytes": options.max_result_bytes}
            config = merged(config, {"tool_output": limits})
        asking = dict.fromkeys(_ASKING, "ask")
        projects = project.as_last_keys(self._project.rules)
        rules = merged(self._given("OPENCODE_PERMISSION"), asking, projects, self._denials)
        env: dict[str, str | None] = {
            "OPENCODE_CONFIG_CONTENT": encode(config).decode(),
            "OPENCODE_PERMISSION": encode(merged(rules, mapping(self._corrections, "permission"))).decode(),
            "OPENCODE_ENABLE_QUESTION_TOOL": "1",
            "OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS": "0",  # ACP does not mark the turns that they begin
        }
        if not options.project_settings:
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        if options.purpose != Purpose.SESSION:
            env |= {"OPENCODE_DB": ":memory:", "OPENCODE_PURE": "1", "OPENCODE_DISABLE_CLAUDE_CODE": "1"}
            # opencode still reads the usual settings files. A folder that the user named may hold the provider.
            env["OPENCODE_CONFIG_DIR"] = self._link.env.get("OPENCODE_CONFIG_DIR") or str(
                project.empty_folder(self._link)
            )
        if options.provider or options.sandbox:  # the list is of no use, or cannot be saved
            env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
            given = {name.lower() for name in self._link.env}
            npm = {name: value for name, value in provider.IMPATIENT_NPM.items() if name not in given}
            env |= npm | {"TEAMSTER_UNSET": " ".join(npm)}  # the plugin keeps them from the agent's commands
        return env

    def _config(self) -> Frame:
        if (prompt := generation.system_prompt(self._options)) is not None:
            # Read from a file, the text has no size limit and no `{env:...}` in it is expanded.
            file = self._link.private_file("system.md", prompt)
            self._prompt = {"prompt": f"{{file:{file.as_posix()}}}"}
        read_only = _last(["edit"], "deny") | self._denials  # or `_ASKING` would loosen these agents' own refusal
        agents: Frame = {
            "build": self._prompt,
            "plan": {"permission": read_only, **self._prompt},
            "explore": {"permission": read_only},
        }
        if self._options.purpose == Purpose.GENERATE:
            agents["title"] = {"disable": True}  # it would call the model once more
        kept = {name: rules for name, rules in self._project.agents.items() if rules}
        projects = {name: {"permission": project.as_last_keys(rules) | self._denials} for name, rules in kept.items()}
        return {
            # The keys of `tools` lead the permission table, so the user's own `deny` rules still beat `_ASKING`.
            "tools": dict.fromkeys(_ASKING, True),
            "agent": merged(projects, agents),
        }

    def _given(self, name: str) -> Frame:
        given = parse((self._link.env.get(name) or "{}").encode())
        if given is None:
            raise InvalidConfiguration(f"{name} is not a plain JSON object", option="env")
        return given

    def correct(self, config: Frame, gate_loaded: bool = False) -> bool:
        """Make the next `environment` override what is wrong in `config`. Returns whether anything was wrong."""
        if not self.corrections(config, gate_loaded):
            return False
        self._corrections = merged(self._corrections, self.corrections(config))  # the gate may not load next time
        return True

    def corrections(self, config: Frame, gate_loaded: bool = False) -> Frame:
        """What must be overridden. A loaded gate asks about every command, so `bash` may then keep its allow rules."""
        exempt = ("bash",) if gate_loaded else ()
        needed: Frame = {}
        if not self._options.inherit_mcp:
            running = (name for name, server in mapping(config, "mcp").items() if get(server, "enabled") is not False)
            needed["mcp"] = {name: {"enabled": False} for name in running}
        if self._options.purpose != Purpose.PROBE:
            table = mapping(config, "permission")
            needed["permission"] = _overtaken_denials(table) | self._tightened(table, exempt) | self._reasserted(table)
            for section in ("agent", "mode"):
                agents = {name: self._agent(name, config, exempt) for name in mapping(config, section)}
                needed[section] = {name: change for name, change in agents.items() if change}
            if self._options.provider and self._options.model:
                needed = merged(needed, provider.corrections(config, self._options.model, self._link))
        return {section: change for section, change in needed.items() if change}

    def _reasserted(self, table: Frame) -> Frame:
        """The user's deny rules, repeated so that the project's exceptions to its own rules do not lift them."""
        rules = self._project.rules
        excepted = {name for name, _, action in rules if action != "deny"}
        users = project.flattened({name: rule for name, rule in table.items() if "***" not in name})
        again = [
            (name, pattern, "deny")
            for name in sorted(excepted)
            for key, pattern, action in users
            if action == "deny" and _covers(key, name)
        ]
        return {key: rule for key, rule in project.as_last_keys([*rules, *again]).items() if table.get(key) != rule}

    def _agent(self, name: str, config: Frame, exempt: Collection[str]) -> Frame:
        agent = mapping(config, "agent", name)
        change: Frame = {}
        if (table := mapping(agent, "permission")) and (rules := self._tightened(table, exempt)):
            change["permission"] = rules
        # Each correction costs another start, so only a prompt or a mode of the caller's is worth one for them all.
        may_switch = self._options.system_prompt is not None or bool(self._options.config)
        leads = (may_switch and agent.get("mode") == "primary") or name == config.get("default_agent")
        wanted = generation.system_prompt(self._options)
        if leads and wanted is not None and text(agent, "prompt").split() != wanted.split():
            change |= self._prompt
        return change

    def _tightened(self, table: Frame, exempt: Collection[str]) -> Frame:
        """Each `allow` turned into `ask` where it stands, and our denials at the end."""
        change: Frame = {}
        for name, rule in table.items() if self._options.purpose == Purpose.SESSION else ():
            if name in (*_HARMLESS, *_NO_TOOLS, *exempt) or name.removesuffix(" *") in _HARMLESS:
                continue
            if rule == "allow":
                change[name] = "ask"
                if name == "*":
                    named = [other for other in table if other != "*"]
                    free = (each for each in _HARMLESS if not any(_covers(other, each) for other in named))
                    change |= _last(free, "allow")
            elif allowed := [pattern for pattern, action in mapping(rule).items() if action == "allow"]:
                change[name] = dict.fromkeys(allowed, "ask")
        return change | {key: "deny" for key in self._denials if table.get(key) != "deny"}


def _overtaken_denials(table: Frame) -> Frame:
    """The deny rules for names in the user's `tools`, repeated because `_ASKING` comes later and would win."""
    again: Frame = {}
    for name, rule in takewhile(lambda entry: entry[0] != _ASKING[0], table.items()):
        if name in _HARMLESS or f"{name} *" in table:
            continue
        if rule == "deny":
            again[f"{name} *"] = rule
        elif "deny" in mapping(rule).values():
            again[f"{name} *"] = {pattern: "deny" if action == "deny" else "ask" for pattern, action in rule.items()}
    return again


def _covers(key: str, permission: str) -> bool:
    return fnmatchcase(permission, key.removesuffix(" *"))


def _last(names: Iterable[str], action: str) -> Frame:
    """Rules that go to the end of a table: opencode takes a final ` *` as optional, so these are new keys."""
    return {f"{name} *": action for name in names}


def merged(*tables: Frame) -> Frame:
    whole: Frame = {}
    for table in tables:
        for key, value in table.items():
            whole[key] = merged(mapping(whole, key), value) if isinstance(value, dict) else value
    return whole
