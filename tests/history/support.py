import json

from teamster.store.replay import CLOSING
from teamster.testing.scenarios.stage import only as only
from tests.faults.support import read_until

until = read_until


def sent(script, kind):
    return [entry.value for entry in script.received if entry.kind == kind]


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
