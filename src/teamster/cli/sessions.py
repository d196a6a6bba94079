"""`teamster sessions`."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import anyio
import typer
from rich.text import Text

import teamster
from teamster import InvalidConfiguration, InvalidRequest, Runtime, SavedConversation, Status, Usage
from teamster.cli import completion, flags, notices, saved, stored
from teamster.cli.common import execute
from teamster.cli.exits import reported
from teamster.cli.terminal import Screen, one_line, plain, write, write_json

if TYPE_CHECKING:
    from teamster.cli.past import Entry
    from teamster.store.base import SessionStore, StoredSession

app = typer.Typer()

_LIMIT = 50
_TITLE_CELLS = 48
_Id = Annotated[str, typer.Argument(metavar="ID", help="A session's id, or its start.")]
_Limit = Annotated[int, typer.Option("--limit", "-n", min=1, metavar="COUNT", help="Show at most this many.")]


class Format(StrEnum):
    MARKDOWN = "markdown"
    JSONL = "jsonl"
    ATIF = "atif"


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, limit: _Limit = _LIMIT, as_json: flags.Json = False, store: flags.Store = None
) -> None:
    """List, show, search, export, remove and prune the stored sessions. By itself, it lists them."""
    if context.invoked_subcommand is None:
        list_sessions(limit, as_json, store)
    elif (limit, as_json, store) != (_LIMIT, False, None):
        context.fail(f"Put the options after '{context.invoked_subcommand}'.")


@app.command("list")
def list_sessions(
    limit: _Limit = _LIMIT,
    as_json: flags.Json = False,
    store: flags.Store = None,
    own: Annotated[
        bool, typer.Option("--saved", help="List the conversations that the agents have saved themselves instead.")
    ] = False,
    agent: Annotated[
        str | None,
        typer.Option(
            "--agent", "-a", metavar="ID", help="With --saved, only this agent's.", autocompletion=completion.agents
        ),
    ] = None,
    cwd: Annotated[
        str | None, typer.Option("--cwd", "-C", metavar="FOLDER", help="With --saved, only those in this folder.")
    ] = None,
    status: Annotated[
        Status | None, typer.Option("--status", metavar="STATUS", help=f"Only those that are {', '.join(Status)}.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only those with this metadata. May be repeated.")
    ] = None,
) -> None:
    """List the sessions, the last used first."""
    with reported():
        if own and store is not None:
            raise InvalidConfiguration("--saved lists the agents' own conversations, so it takes no --store")
        if own and (status or where):
            raise InvalidConfiguration("--saved lists the agents' own conversations, which have no status or metadata")
        if not own and (agent, cwd) != (None, None):
            raise InvalidConfiguration("--agent and --cwd need --saved")

    async def list_saved(runtime: Runtime) -> None:
        _list_saved(await saved.conversations(runtime, agent, cwd, limit), as_json)

    async def work(sessions: SessionStore) -> None:
        found = await sessions.list(limit=limit, where=stored.wanted_metadata(where or ()), status=status)
        otherwise = "No session is stored. To start one, run: teamster chat"
        _list(found, as_json, "No session matches." if status or where else otherwise)

    if own:
        execute(list_saved)
    else:
        _with_store(store, work)


@app.command()
def search(
    text: Annotated[str, typer.Argument(help="What to look for, in any case.")],
    limit: _Limit = _LIMIT,
    as_json: flags.Json = False,
    store: flags.Store = None,
) -> None:
    """List the sessions with this text in their title, a prompt or an answer."""

    async def work(sessions: SessionStore) -> None:
        _list(await sessions.search(text, limit=limit), as_json, "No session has that text.")

    _with_store(store, work)


@app.command()
def show(id: _Id, store: flags.Store = None) -> None:
    """Show a conversation as the chat does."""
    from teamster.cli.transcript import TranscriptRenderer

    async def work(sessions: SessionStore) -> None:
        session, screen = await stored.find(sessions, id), Screen()
        screen.print(one_line(session.title or "Untitled", "bold"))
        screen.print(
            one_line(" · ".join([session.id, session.agent, session.cwd, stored.when(session.updated_at)]), "dim")
        )
        screen.print()
        TranscriptRenderer(Path(session.cwd), screen).show_history(await _entries(sessions, session.id))

    _with_store(store, work)


@app.command()
def export(
    id: _Id,
    format: Annotated[
        Format,
        typer.Option(
            "--format", "-f", help="The messages as Markdown, each event as a line of JSON, or an ATIF trajectory."
        ),
    ] = Format.MARKDOWN,
    store: flags.Store = None,
) -> None:
    """Write a session to stdout."""

    async def work(sessions: SessionStore) -> None:
        session = await stored.find(sessions, id)
        if format == Format.JSONL:
            for event in (await sessions.load(session.id)).events:
                write_json(event.to_dict())
        elif format == Format.ATIF:
            write_json(await sessions.export(session.id, format="atif"), indent=2)
        else:
            write(plain("\n\n".join(_markdown(session, await _entries(sessions, session.id)))) + "\n")

    _with_store(store, work)


@app.command()
def remove(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Each session's id, or its start.")],
    store: flags.Store = None,
) -> None:
    """Delete sessions from the store, with their checkpoints. The agents' own records of them stay."""

    async def work(sessions: SessionStore) -> None:
        for session in [await stored.find(sessions, id) for id in ids]:  # a bad id removes none
            if await sessions.remove(session.id):
                Screen().print(one_line(f"Removed {stored.short(session.id)} {session.title}"))

    _with_store(store, work)


@app.command()
def prune(
    before: Annotated[
        str, typer.Option(metavar="DATE|AGE", help="A date such as 2026-01-31, or an age such as 12h, 30d or 8w.")
    ],
    store: flags.Store = None,
) -> None:
    """Delete the sessions that were last used before then, as 'remove' does. Open sessions stay."""

    async def work(sessions: SessionStore) -> None:
        count = await sessions.prune(before=(moment := stored.cutoff(before)))
        Screen().print(f"Removed {count} session{'s' * (count != 1)} last used before {stored.when(moment)}")

    _with_store(store, work)


async def _entries(store: SessionStore, id: str) -> list[Entry]:
    from teamster.cli import past

    events = (await store.load(id)).events
    return [*past.entries(events), *past.unfinished(events)]


def _with_store(place: str | None, work: Callable[[SessionStore], Awaitable[None]]) -> None:
    async def in_store() -> None:
        store = stored.store_at(place)
        if place is not None and isinstance(store, teamster.SqliteStore) and not store.path.exists():
            raise InvalidRequest(f"there is no store at {store.path}")
        async with store:
            await work(store)

    with reported():
        anyio.run(in_store)


def _list(sessions: Sequence[StoredSession], as_json: bool, otherwise: str) -> None:
    if as_json:
        from teamster.model import codec

        records = [codec.dump(session) for session in sessions]
        for record in records:
            del record["state"]  # it is for the session's next holder alone
        write_json({"sessions": records}, indent=2)
        return
    if not sessions:
        Screen(stderr=True).print(otherwise)
        return
    screen = Screen()
    for line in _aligned(list(map(_row, sessions))):
        if screen.is_terminal:
            line.truncate(screen.width, overflow="ellipsis")
        screen.print(line)


def _list_saved(conversations: Sequence[SavedConversation], as_json: bool) -> None:
    if as_json:
        from teamster.model import codec

        write_json({"conversations": [codec.dump(each) for each in conversations]}, indent=2)
    elif conversations:
        # The token is last and is never cut, since it is there to be copied, and may be a long path.
        rows = [[*_cells(each), one_line(each.resume_token, "cyan")] for each in conversations]
        for *_, title, _token in rows:
            title.truncate(_TITLE_CELLS, overflow="ellipsis")
        Screen().print(*_aligned(rows), sep="\n")
    else:
        Screen(stderr=True).print("No saved conversation was found.")


def _row(session: StoredSession) -> list[Text]:
    *cells, title = _cells(session)
    status = Text(session.status, "dim" if session.status == Status.IDLE else "yellow")
    cost = Text(notices.cost(sum(session.usage.values(), Usage())) or "-", "dim")
    return [one_line(stored.short(session.id), "cyan"), *cells, status, cost, title]


def _cells(about: StoredSession | SavedConversation) -> list[Text]:
    return [
        Text(stored.when(about.updated_at), "dim"),
        one_line(about.agent),
        one_line(Path(about.cwd).name, "dim"),
        one_line(about.title or "Untitled"),
    ]


def _aligned(rows: Sequence[Sequence[Text]]) -> list[Text]:
    for column in [*zip(*rows, strict=True)][:-1]:
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("left", width)
    return [Text("  ").join(row) for row in rows]


def _markdown(session: StoredSession, messages: Sequence[Entry]) -> Iterator[str]:
    yield f"# {' '.join(session.title.split()) or 'Untitled'}"
    for message in messages:
        if isinstance(message, str):
            yield f"## Note\n\n{message}"
            continue
        if (tool := message.tool) is None:
            yield f"## {message.role.capitalize()}\n\n{message.text.strip()}"
            continue
        yield f"## Tool ({tool.status})"
        yield _fenced("\n\n".join(filter(None, [tool.command or tool.title, tool.output])), "text")
        yield from (_fenced(change.unified(), "diff") for change in tool.diffs)


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
