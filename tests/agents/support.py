"""What the real-CLI tests share."""

import anyio

from teamster import TextDelta


async def events_of(session, prompt, **keywords):
    """Runs a turn, and returns its events and its result."""
    async with session.stream(prompt, **keywords) as turn:
        events = [event async for event in turn]
    return events, turn.result


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def text_of(events):
    return "".join(event.text for event in only(TextDelta, events))


async def until(condition, seconds=30):
    with anyio.fail_after(seconds):
        while not condition():
            await anyio.sleep(0.02)


def last_turn_request(model):
    return [request for request in model.requests if not request.side][-1]
