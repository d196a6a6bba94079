"""What can go into a turn: steering, attachments and slash commands."""

from base64 import b64decode

import anyio

from teamster import Capability, TurnStarted, UserMessage
from teamster.testing.scenarios.stage import (
    Stage,
    check,
    expect,
    gather,
    only,
    scenario,
    turn_ended,
    until,
    waiting_command,
)
from teamster.testing.scripted_model.agents import CLIENTS
from teamster.testing.steps import Pause, RunCommand

_PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAIAAAD8GO2jAAAAJ0lEQVR42u3NsQkAAAjAsP"
    "7/tF7hIASyp6lTCQQCgUAgEAgEgi/BAjLD/C5w/SM9AAAAAElFTkSuQmCC"
)


@scenario(Capability.STEER)
async def steer(stage: Stage) -> None:
    """A prompt joins the running turn, and one that comes too late for that is not lost."""
    stage.script(
        {
            "work": [RunCommand(waiting_command("pid", "go")), "Done."],
            "talk": ["Nearly ", Pause(), "done."],
            "": "Noted.",
        }
    )
    async with stage.open(permissions="allow_all") as session:
        started = await session.prompt("work")
        await until((stage.folder / "pid").exists, "the command")
        steered = await session.prompt("use blue")
        expect((steered.kind, steered.turn_id), ("steered", started.turn_id), "the delivery")
        await anyio.sleep(1)  # the agent must have read it before its tool ends
        (stage.folder / "go").touch()
        events = await gather(session, turn_ended, "the turn's end")
        expect([event.prompt.text for event in only(UserMessage, events)], ["use blue"], "the steering messages")
        expect((len(only(TurnStarted, events)), session.queue), (1, ()), "the turns, and the queue")
        expect(stage.request.text.count("use blue"), 1, "how often the model read it")

        await session.prompt("talk")
        await stage.model.script.pause().wait()
        await session.prompt("use green")
        stage.model.script.pause().release()
        await until(lambda: session.status == "idle", "the session to be idle")
        expect(stage.request.text.count("use green"), 1, "how often the model read the late one")


@scenario(Capability.IMAGES)
async def images(stage: Stage) -> None:
    """An image goes to the model inline, and another file as its path."""
    (stage.folder / "red.png").write_bytes(_PNG)
    (stage.folder / "notes.txt").write_text("x")
    stage.script("Red.")
    async with stage.open() as session:
        await session.run("what colour?", ["red.png", "notes.txt"])
    expect(stage.request.images, 1, "the images in the request")
    check(str(stage.folder / "notes.txt") in stage.request.text, "the other file is named")


@scenario(Capability.SLASH_COMMANDS)
async def slash_commands(stage: Stage) -> None:
    """The agent lists its slash commands and runs them, unless the prompt is literal."""
    stage.script("Hi.")
    command = CLIENTS[stage.agent.id].slash_command
    async with stage.open() as session:
        await until(
            lambda: any(each.name == command for each in session.info.details.commands), f"/{command} to be listed"
        )
        result = await session.run(f"/{command}")
        check(result.text, "the command gave an answer")
        check(not any(each.strip() == f"/{command}" for each in stage.model.script.prompts), "the agent ran it")
        await session.run(f"/{command}", literal=True)
        check(stage.request.prompt.strip().endswith(f"/{command}"), "the literal one reached the model as text")
