"""`BUILTIN_COMMANDS`: the usual slash commands, the same on every agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from teamster.control.policy import Policy
from teamster.model.commands import Command, CommandResult
from teamster.model.errors import InvalidRequest, UnsupportedFeature
from teamster.model.history import Role
from teamster.model.hooks import Rewrite
from teamster.model.tools import ToolCall, ToolKind, ToolStatus
from teamster.model.usage import Usage

if TYPE_CHECKING:
    from teamster.engine.session import Session
    from teamster.store.base import SessionStore


async def _help(session: Session, _: str) -> str:
    usages = ((f"/{each.name} {each.argument_hint}".rstrip(), each) for each in session.info.details.commands)
    return "\n".join(f"{usage:24}  {_first_line(each.description)}".rstrip() for usage, each in usages)


async def _clear(session: Session, _: str) -> str:
    await session.clear()
    return "The conversation is cleared."


async def _compact(session: Session, _: str) -> str:
    await session.compact()
    return "The conversation is compacted."


async def _cost(session: Session, _: str) -> str:
    lines = [f"{model}: {_describe_usage(usage)}" for model, usage in session.usage.items()]
    if len(lines) > 1:
        lines.append(f"Total: {_describe_usage(sum(session.usage.values(), Usage()))}")
    return "\n".join(lines) or "No usage has been reported."


def _describe_usage(usage: Usage) -> str:
    counts = {
        "input": usage.input_tokens,
        "output": usage.output_tokens,
        "cache read": usage.cache_read_tokens,
        "cache write": usage.cache_write_tokens,
    }
    cost = "cost unknown" if usage.cost_usd is None else f"{'about ' * usage.cost_estimated}${usage.cost_usd:.4f}"
    return ", ".join([*(f"{count:,} {name} tokens" for name, count in counts.items() if count is not None), cost])


async def _context(session: Session, _: str) -> str:
    if (context := session.context) is None:
        return "The agent has reported no figure for this context."
    used, window = context.used_tokens, context.window_tokens
    return f"{used:,} of {window:,} tokens ({used / window:.0%})" if window else f"{used:,} tokens"


async def _model(session: Session, name: str) -> str:
    if name:
        await session.configure("model", name)
    offered = [] if name else [f"  {model.id}" for model in session.info.details.models]
    return "\n".join([f"Model: {session.info.model or name or 'the default'}", *offered])


async def _tools(session: Session, _: str) -> str:
    lines = [f"{tool.name}: {_first_line(tool.description)}" for tool in session.tools]
    if used := sorted({call.name or call.kind for call in await _calls(session)}):
        lines.append(f"Called so far: {', '.join(used)}")
    return "\n".join(lines) or "The application gives no tools, and the agent has called none of its own."


async def _mcp(session: Session, _: str) -> str:
    # A URL or a command line may hold a key.
    lines = (f"{name} ({server.transport})" for name, server in session.mcp_servers.items())
    return "\n".join(lines) or "The application gives no MCP servers."


async def _permissions(session: Session, mode: str) -> str:
    if mode:
        await session.configure("permissions", mode)
    lines = [f"Permissions: {session.permissions}"]
    if isinstance(policy := session.policy, Policy):
        rules = {"deny": policy.deny, "ask": policy.ask, "allow": policy.allow}
        lines += [f"  {decision} {rule}" for decision in rules for rule in rules[decision]]
    return "\n".join(lines)


async def _memory(session: Session, args: str) -> str:
    memory = _store(session).memory
    match args.split(maxsplit=2):
        case []:
            return "\n".join(f"{each.key}: {each.text}" for each in await memory.list()) or "The memory is empty."
        case ["write", key, text]:
            await memory.write(key, text)
            return f"Saved {key}."
        case ["delete", _, *_]:
            key = args.split(maxsplit=1)[1]
            return f"Deleted {key}." if await memory.delete(key) else f"There is no entry {key}."
    raise InvalidRequest("use /memory, /memory write KEY TEXT or /memory delete KEY")


async def _sessions(session: Session, text: str) -> str:
    found = await (_store(session).search(text) if text else _store(session).list())
    lines = (
        f"{'*' if each.id == session.id else ' '} {each.id}  {each.updated_at.astimezone():%Y-%m-%d %H:%M}  "
        f"{each.agent}  {_first_line(each.title)}".rstrip()
        for each in found
    )
    return "\n".join(lines) or "No session was found."


async def _resume(session: Session, id: str) -> str:
    if not id:
        return await _sessions(session, "")
    if id == session.id:
        return f"This is {id} already."
    if not (history := await _store(session).history(id)):
        raise InvalidRequest(f"the session {id!r} has no messages")
    await session.clear(history)
    return f"This session goes on from the {len(history)} messages of {id}."


async def _rename(session: Session, title: str) -> str:
    if not title:
        raise InvalidRequest("use /rename TITLE")
    await _store(session).rename(session.id, title)
    return f"Renamed to {title}"


async def _diff(session: Session, _: str) -> str:
    try:
        return await session.diff() or "No file has changed."
    except UnsupportedFeature:
        done = (call for call in await _calls(session) if call.status == ToolStatus.COMPLETED)
        return "".join(diff.unified() for call in done for diff in call.diffs) or "The agent has reported no edits."


async def _files(session: Session, _: str) -> str:
    kinds: dict[str, set[str]] = {}
    for call in await _calls(session):
        for path in call.paths if call.status == ToolStatus.COMPLETED else ():
            kinds.setdefault(path, set()).add(call.kind)
    lines = (f"{path} ({', '.join(sorted(kinds[path]))})" for path in sorted(kinds))
    return "\n".join(lines) or "The agent has reported no files."


async def _tasks(session: Session, _: str) -> str:
    lines = [f"[{step.status}] {step.text}" for step in session.plan]
    lines += [f"[{call.status}] {call.title}" for call in await _calls(session) if not call.status.final]
    return "\n".join(lines) or "There are no tasks."


async def _agents(session: Session, id: str) -> str:
    if id:
        await session.handoff(id)
    lines = [f"Agent: {session.info.agent.id} {session.info.details.version or ''}".rstrip()]
    subagents = (call for call in await _calls(session) if call.kind == ToolKind.SUBAGENT)
    return "\n".join(lines + [f"  subagent [{call.status}] {_first_line(call.title)}" for call in subagents])


async def _export(session: Session, _: str) -> str:
    parts = []
    for message in await session.history():
        text = message.text
        if message.role == Role.TOOL and (call := message.tool):
            lines = f"{call.title} [{call.status}]\n{call.output or ''}".splitlines()
            text = "\n".join(f"    {line}" for line in lines)
        parts.append(f"## {message.role.capitalize()}\n\n{text}")
    return "\n\n".join(parts) or "There are no messages."


async def _review(_: Session, what: str) -> Rewrite:
    return Rewrite(
        f"Review {what or 'the uncommitted changes in this repository'}. Look for bugs, security faults and missing "
        "tests. List what you find, the worst first, each with its file and line. Change nothing."
    )


async def _init(_: Session, wishes: str) -> Rewrite:
    return Rewrite(
        "Study this project and write AGENTS.md at its root, or improve the one that is there: what the project is, "
        f"its layout, the commands that build, test and lint it, and its conventions. Keep it short. {wishes}".rstrip()
    )


async def _calls(session: Session) -> list[ToolCall]:
    return [message.tool for message in await session.history() if message.tool]


def _store(session: Session) -> SessionStore:
    if session.store is None:
        raise InvalidRequest("this command needs a store, such as Runtime(store=SqliteStore())")
    return session.store


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


def _command(
    name: str, function: Callable[[Session, str], Awaitable[CommandResult]], description: str, hint: str = ""
) -> Command:
    async def call(session: Session, args: str) -> CommandResult:
        if args and not hint:
            raise InvalidRequest(f"/{name} takes no arguments")
        return await function(session, args)

    return Command(name, call, description, hint)


BUILTIN_COMMANDS: tuple[Command, ...] = (
    _command("help", _help, "List the commands"),
    _command("clear", _clear, "Begin a new conversation"),
    _command("compact", _compact, "Summarise the conversation, to free its context"),
    _command("cost", _cost, "Show the tokens and cost so far"),
    _command("context", _context, "Show how full the context is"),
    _command("model", _model, "Show or change the model", "[name]"),
    _command("tools", _tools, "List the application's tools, and those called so far"),
    _command("mcp", _mcp, "List the application's MCP servers"),
    _command("permissions", _permissions, "Show the mode and the rules, or change the mode", "[mode]"),
    _command("memory", _memory, "Show or edit the memory", "[write KEY TEXT | delete KEY]"),
    _command("sessions", _sessions, "List or search the stored sessions", "[text]"),
    _command("resume", _resume, "Go on from a stored session's messages", "[id]"),
    _command("rename", _rename, "Set this session's title", "TITLE"),
    _command("diff", _diff, "Show what this conversation changed"),
    _command("files", _files, "List the files that the agent's tools used"),
    _command("tasks", _tasks, "Show the task list and the background work"),
    _command("agents", _agents, "Show the agent and its subagents, or hand over to another", "[id]"),
    _command("export", _export, "Show the conversation as Markdown"),
    _command("review", _review, "Have the agent review the changes", "[what]"),
    _command("init", _init, "Have the agent write AGENTS.md", "[wishes]"),
)
"""The usual slash commands, such as `/help`, `/clear` and `/cost`, for `open(commands=...)` on any agent."""
