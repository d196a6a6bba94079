"""One conversation, held with the real CLIs to record it and with `replay_agent.py` to replay it."""

import getpass
import re
import tempfile
from pathlib import Path

from teamster import Allow, Deny, TextDelta, TurnFailed
from teamster.testing import Fail, Pause, RunCommand, Say, Think, WriteFile

FOLDER = Path(__file__).resolve().parents[1] / "fixtures" / "recordings"
RECORDED = sorted(path.stem for path in FOLDER.glob("*.jsonl"))


def script():
    return {
        "talk": [Think("A greeting."), Say("Hello there, größer 🚚.")],
        "write": [Say("Writing."), WriteFile("yes.txt", "kept\n"), RunCommand("rm -rf x; echo ran"), Say("Done.")],
        "refuse": [WriteFile("no.txt", "lost\n"), Say("Left it.")],
        "cancel": [Say("Starting on it now. "), Pause()],
        "fail": Fail(400, "no such luck"),
    }


async def converse(runtime, agent, **options):
    """Checks each turn's result."""

    async def decide(request):
        return Deny("No.") if "no.txt" in "".join(request.tool.paths) else Allow()

    async with runtime.open(agent, on_request=decide, **options) as session:
        talk = await session.run("talk")
        assert (talk.stop, talk.text, talk.usage.output_tokens) == ("completed", "Hello there, größer 🚚.", 10)

        write = await session.run("write")
        assert write.text == "Writing.\n\nDone."
        assert [(tool.kind, tool.status) for tool in write.tools] == [("edit", "completed"), ("execute", "completed")]
        assert write.tools[0].diffs[0].new_text == "kept\n"
        assert "ran" in write.tools[1].output

        refuse = await session.run("refuse")
        assert [Path(tool.paths[0]).name for tool in refuse.denied] == ["no.txt"]

        async with session.stream("cancel") as turn:
            async for event in turn:
                if isinstance(event, TextDelta):
                    await session.cancel()
        assert (event.stop, event.inferred) == ("cancelled", False)

        try:
            await session.run("fail")
        except TurnFailed as error:
            assert "no such luck" in str(error)
        else:
            raise AssertionError("the turn did not fail")


def scrubbed(recording, places):
    """Replaces this machine's folders, given as {folder: stand-in}, also where they are spelt with dashes."""
    for folder, stand_in in sorted(places.items(), key=lambda place: -len(str(place[0]))):
        for old, new in ((str(folder), stand_in), (str(folder)[1:], stand_in[1:])):
            recording = recording.replace(old, new).replace(re.sub(r"\W|_", "-", old), new.replace("/", "-"))
    recording = re.sub(rf"{re.escape(tempfile.gettempdir())}/teamster-\w+", "/private", recording)
    return re.sub(rf"/(home/)?{getpass.getuser()}/", "/home/user/", recording)
