"""A prompt that is only an image, on each real CLI."""

import base64

import anyio
import pytest

import teamster as t
from teamster.testing import RunCommand
from teamster.testing.scenarios.stage import until, waiting_command

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAIAAAD8GO2jAAAAJ0lEQVR42u3NsQkAAAjAsP"
    "7/tF7hIASyp6lTCQQCgUAgEAgEgi/BAjLD/C5w/SM9AAAAAElFTkSuQmCC"
)


@pytest.mark.timeout(300)
async def test_an_image_with_no_text_reaches_the_model(agent, runtime, scripted):
    def seen():
        """How often the latest request holds the image, inline or by its name."""
        request = [each for each in model.requests if not each.side][-1]
        inline = session.info.details.capabilities.supports("images")
        return request.images if inline else request.text.count("shot.png")

    model = scripted({"walrus": [RunCommand(waiting_command("pid", "go")), "Done."], "": "Red."})
    options = model.options(agent)
    (options["cwd"] / "shot.png").write_bytes(PNG)
    async with runtime.open(agent, **options, permissions="allow_all") as session:
        assert ((await session.run("", ["shot.png"])).text, seen()) == ("Red.", 1)
        async with session.stream("", ["shot.png"]) as turn:
            assert isinstance([event async for event in turn][-1], t.TurnEnded)
        assert (turn.result.text, seen()) == ("Red.", 2)
        await session.prompt("walrus")
        await until((options["cwd"] / "pid").exists, "the command")
        await session.prompt("", ["shot.png"])  # it steers, or else waits for a turn of its own
        await anyio.sleep(1)  # the agent must have read it before its tool ends
        (options["cwd"] / "go").touch()
        await until(lambda: session.status == "idle", "the session to be idle")
        assert seen() == 3
