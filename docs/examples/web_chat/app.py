"""A chat page for one agent in one folder. It streams, asks for approvals, and survives a reload or a restart."""

import argparse
import asyncio
import contextlib
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, Header, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles

from teamster import Answer, Runtime, Session, SqliteStore, TeamsterError

# Only our own files may run, and no other site may frame the page to have Allow clicked.
CONTENT_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


class Chat:
    """The folder's conversation. Under the same `session_id`, a new process takes it up from the store."""

    def __init__(self, runtime: Runtime, agent: str, cwd: Path) -> None:
        self._open = partial(runtime.open, agent, cwd=cwd, session_id=f"web-chat:{cwd}")
        self._session: Session | None = None
        self._lock = asyncio.Lock()

    async def session(self) -> Session:
        async with self._lock:
            if self._session and self._session.closed:  # the agent died
                await self._session.aclose()
                self._session = None
            if self._session is None:
                self._session = await self._open()
                self._session.subscribe()  # so that `prompt` does not fill `events`, which nobody here reads
            return self._session


def create_app(chat: Chat, port: int) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.middleware("http")
    async def only_our_page(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        # Any site can make a browser post to loopback, or point a name of its own at 127.0.0.1.
        host = request.headers.get("host")
        if host not in (f"127.0.0.1:{port}", f"localhost:{port}"):
            return JSONResponse({"detail": "unknown host"}, 403)
        if request.method != "GET" and request.headers.get("origin") != f"http://{host}":
            return JSONResponse({"detail": "only this server's own page may post"}, 403)
        response = await proceed(request)
        response.headers["Content-Security-Policy"] = CONTENT_POLICY
        return response

    @app.exception_handler(TeamsterError)
    async def explain(_: Request, error: TeamsterError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.get("/info")
    async def info() -> dict[str, str]:
        session = await chat.session()
        return {"agent": session.info.agent.id, "folder": session.info.cwd.name}

    @app.get("/events")
    async def events(last_event_id: Annotated[int, Header(ge=0)] = 0) -> Response:
        """A new page gets every event. After a dropped link, the browser itself says which one it saw last."""
        subscription = (await chat.session()).subscribe(after=last_event_id)

        async def frames() -> AsyncIterator[str]:
            yield "retry: 1000\n\n"
            with contextlib.suppress(TeamsterError):  # the agent died, and the browser's next try starts it again
                async for event in subscription:
                    yield f"id: {event.sequence}\ndata: {event.to_json()}\n\n"

        return StreamingResponse(frames(), media_type="text/event-stream", headers={"Cache-Control": "no-store"})

    @app.post("/prompt")
    async def prompt(text: Annotated[str, Body(embed=True)]) -> None:
        await (await chat.session()).prompt(text)

    @app.post("/answer")
    async def answer(request_id: Annotated[str, Body()], answer: Annotated[Answer, Body(discriminator="type")]) -> bool:
        return await (await chat.session()).answer(request_id, answer)

    @app.post("/cancel")
    async def cancel() -> None:
        await (await chat.session()).cancel(clear_queue=True)

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


async def main(agent: str, cwd: Path, port: int) -> None:
    with socket.create_server(("127.0.0.1", port)) as listener:
        port = listener.getsockname()[1]
        async with SqliteStore() as store, Runtime(store=store) as runtime:
            chat = Chat(runtime, agent, cwd.resolve())
            await chat.session()
            print(f"Open http://127.0.0.1:{port}", flush=True)

            class Server(uvicorn.Server):
                async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                    await runtime.aclose()  # ends the event streams, which uvicorn would wait on for ever
                    await super().shutdown(sockets)

            await Server(uvicorn.Config(create_app(chat, port), log_level="warning")).serve([listener])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", help="an id from 'teamster list'")
    parser.add_argument("--cwd", type=Path, default=Path(), help="where the agent works")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one")
    given = parser.parse_args()
    try:
        asyncio.run(main(given.agent, given.cwd, given.port))
    except KeyboardInterrupt:
        pass
    except (TeamsterError, OSError, OverflowError) as error:
        sys.exit(f"error: {error}")
