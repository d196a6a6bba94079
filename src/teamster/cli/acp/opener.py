"""Opens a session with the options of the command line. Nothing that the editor sends can replace one."""

import re
from collections.abc import Mapping
from typing import Any

from teamster import (
    BUILTIN_COMMANDS,
    Command,
    InvalidConfiguration,
    McpServer,
    Permissions,
    Runtime,
    Session,
    SessionStore,
    StoredSession,
    TeamsterError,
    Withdraw,
)
from teamster.cli.acp.params import NewSession
from teamster.cli.acp.settings import AGENTS_OWN
from teamster.cli.common import found_agents
from teamster.engine.binding import NOT_HANDED_OVER, SETTINGS
from teamster.engine.stored_options import agent_of, unstored_of
from teamster.model.host_tools import HOST_SERVER

# The editor lists and loads sessions itself, and `/agents` would hand over without the next agent's options.
_COMMANDS = tuple(each for each in BUILTIN_COMMANDS if each.name not in ("sessions", "resume", "agents"))


class Opener:
    def __init__(self, runtime: Runtime, store: SessionStore, options: Mapping[str, Any], asked: NewSession) -> None:
        self.store = store
        self.agents = [agent.id for agent in runtime.discover().agents]
        self.warnings: list[str] = []
        """For the editor to show, once it has the session."""
        self._runtime, self._cwd, self._options = runtime, asked.cwd, dict(options)
        self._first: str = self._options.pop("agent", None) or found_agents(runtime)[0].id
        entries = self._options.pop("fallback", ())
        self._fallback: list[tuple[str, dict[str, Any]]] = [(e, {}) if isinstance(e, str) else e for e in entries]
        self._is_read_only = self._options.get("permissions") == Permissions.READ_ONLY
        self.is_sandboxed = bool(self._options.get("sandbox"))
        self._servers = self._editors_servers(asked)

    async def open(self, earlier: StoredSession | None) -> Session:
        agent = earlier.agent if earlier else self._first
        options = self._with_servers(self._options | self._options_for(agent))
        if bool(options.get("sandbox")) != self.is_sandboxed:  # the engine would take this entry for the session's own
            raise InvalidConfiguration("sandbox: either all agents of a session have one, or none", option="sandbox")
        if self._fallback:
            options["fallback"] = [(id, self._in_place_of_others(own)) for id, own in self._fallback]
        if earlier:
            options |= {
                "session_id": earlier.id,
                "worktree": options.get("worktree") or earlier.options.get("worktree"),
            }
            if _mode_of(earlier).forbids_changes and not self._is_read_only:
                options["permissions"] = _mode_of(earlier)  # from the start, since a switch would restart the agent
        commands = (*_COMMANDS, Command("agent", self._agent_command, "Show or change the agent", "[id]"))
        session = await self._runtime.open(
            agent, cwd=self._cwd, store=self.store, commands=commands, on_request="manual", **options
        )
        try:
            if earlier:
                await self._restore(session, earlier)
        except BaseException:
            await session.aclose()
            raise
        if session.worktree:
            self.warnings.append(f"The agent works in {session.worktree.path}. The close leaves its work on a branch.")
        return session

    async def hand_off(self, session: Session, agent: str) -> None:
        if agent != session.info.agent.id:
            await session.handoff(agent, **self._options_for(agent))

    async def _agent_command(self, session: Session, agent: str) -> str:
        if agent:
            await self.hand_off(session, agent)
        return f"Agent: {session.info.agent.id}"

    async def _restore(self, session: Session, earlier: StoredSession) -> None:
        for request in session.requests:  # left by a process that was killed. The editor has no turn to ask in
            await session.answer(request.id, Withdraw())
        # After a fallback, the stored model may be the first agent's.
        own = AGENTS_OWN if session.info.agent.id == agent_of(earlier) else ()
        settings = {id: earlier.options[id] for id in own if id in earlier.options}
        if not self._is_read_only and _has_same_guards(await self.store.get(session.id), earlier):
            settings["permissions"] = _mode_of(earlier)
        for id, value in settings.items():
            try:
                await session.configure(id, value)
            except TeamsterError as error:
                self.warnings.append(f"The session's {id} was not restored: {error}")

    def _options_for(self, agent: str) -> dict[str, Any]:
        """The first agent has the flags' model and home, and any other has its entry in `fallback`."""
        firsts = {name: self._options[name] for name in NOT_HANDED_OVER if name in self._options}
        own = firsts if agent == self._first else next((own for id, own in self._fallback if id == agent), {})
        unset = dict.fromkeys(firsts)
        if self._options.get("provider") and "provider" not in own:
            unset.pop("model", None)  # a server's model goes with the server
        return unset | self._in_place_of_others(own)

    def _in_place_of_others(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """A loaded session may open with an entry's options, such as a key in `env`, which must not carry over."""
        names = {name for _, entry in self._fallback for name in entry} - {*SETTINGS}
        options = {name: None if name in NOT_HANDED_OVER else self._options.get(name) for name in names} | dict(own)
        return self._with_servers(options) if "mcp_servers" in options else options

    def _with_servers(self, options: dict[str, Any]) -> dict[str, Any]:
        if not self._servers:
            return options
        return options | {"mcp_servers": self._servers | dict(options.get("mcp_servers") or {})}

    def _editors_servers(self, asked: NewSession) -> dict[str, McpServer]:
        servers: dict[str, McpServer] = {}
        for each in asked.mcp_servers:
            name = re.sub(r"[^A-Za-z0-9-]+", "_", each.name).strip("_") or "server"  # an editor takes any name
            while name in (*servers, HOST_SERVER):
                name += "-2"
            if self.is_sandboxed:  # it shows a server's program, and lets a server's host be reached
                reason = "it would widen the sandbox. To use it, put it in the preset's mcp_servers"
            elif name in self._options.get("mcp_servers", ()):  # the policy's rules go by the name
                reason = "the preset has one of that name"
            else:
                servers[name] = each.server()
                if name != each.name:
                    self.warnings.append(f"The agent and the policy know the MCP server {each.name!r} as {name!r}.")
                continue
            self.warnings.append(f"The editor's MCP server {each.name!r} is left out, since {reason}.")
        return servers


def _mode_of(session: StoredSession) -> Permissions:
    return Permissions(session.options.get("permissions", Permissions.ASK))


def _has_same_guards(now: StoredSession | None, earlier: StoredSession) -> bool:
    """A mode such as `allow_all` was chosen under a certain policy or sandbox, and must not outlast them."""
    if now is None or not earlier.options or {"hooks", "launcher", "policy"} & {*unstored_of(earlier)}:
        return False
    guards = ("policy", "sandbox", "worktree")
    return all((now.options.get(name) or None) == (earlier.options.get(name) or None) for name in guards)
