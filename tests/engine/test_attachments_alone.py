"""A prompt may be attachments with no text."""

import pytest

import teamster as t
from teamster.testing import Pause, Script

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize("options", [{}, {"commands": t.BUILTIN_COMMANDS, "checkpoints": True}])
@pytest.mark.parametrize("text", ["", " \n"])
async def test_run_stream_prompt_and_steer(play, tmp_path, until, text, options):
    (tmp_path / "shot.png").write_bytes(PNG)
    (tmp_path / "notes.txt").touch()
    session = await play(script := Script(["One.", "Two.", [Pause(), "Three."]]), **options)
    assert (await session.run(text, ["shot.png"])).text == "One."
    async with session.stream(text, ["notes.txt"]) as turn:
        assert (await anext(turn)).prompt.text == text
        [event async for event in turn]
    await session.prompt(text, ["shot.png"])
    await script.pause().wait()
    assert (await session.prompt(text, ["notes.txt"])).kind == "steered"
    await until(session, t.UserMessage)
    named = f"Attached file: {tmp_path / 'notes.txt'}"
    assert script.prompts[1] == named and all(prompt.strip() for prompt in script.prompts)
    assert [each.value for each in script.received if each.kind == "steer"] == [named]
    assert len([each for each in script.received if each.kind == "image"]) == 2
    with pytest.raises(t.InvalidRequest, match="empty"):
        await session.run(text)
