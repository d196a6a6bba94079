import json

from teamster.store.replay import CLOSING


def sent(script, kind):
    return [entry.value for entry in script.received if entry.kind == kind]


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


async def until(stream, kind):
    seen = []
    async for event in stream:
        seen.append(event)
        if isinstance(event, kind):
            return seen
    raise AssertionError(f"no {kind.__name__} in {seen}")


async def stored(store, id):
    return [event async for event in store.events(id)]


async def texts(session):
    return [message.text for message in await session.history()]


def record_in(prompt):
    """The replay's entries, or None if the prompt has none."""
    if CLOSING not in prompt:
        return None
    block = prompt.partition("<earlier_conversation>\n")[2].partition(CLOSING)[0]
    return [json.loads(line) for line in block.splitlines()]


def replayed(prompt):
    record = record_in(prompt)
    return record and [entry.get("text") or entry.get("result") for entry in record]
