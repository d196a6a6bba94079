import base64

import pytest

from teamster import InvalidRequest, Runtime
from teamster.engine.attachments import MAX_INLINE_BYTES
from teamster.testing import Script

JPEG = b"\xff\xd8\xff\xe0 and so on"


async def test_an_image_goes_inline_by_its_content_and_the_rest_by_path(play, tmp_path):
    files = {"misnamed.png": JPEG, "fake.png": b"text", "huge.jpg": JPEG + bytes(MAX_INLINE_BYTES)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    await (await play(script := Script("Hi."))).run("look", list(files))
    [image] = [entry.value for entry in script.received if entry.kind == "image"]
    assert (image.media_type, base64.b64decode(image.base64)) == ("image/jpeg", JPEG)
    assert script.prompts == [
        f"look\n\nAttached file: {tmp_path / 'fake.png'}\n\nAttached file: {tmp_path / 'huge.jpg'}"
    ]


async def test_an_agent_without_images_gets_the_path(tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    async with Runtime.with_mock(script := Script("Hi."), capabilities=[]) as runtime:
        await (await runtime.open("claude", cwd=tmp_path)).run("look", [tmp_path / "a.jpg"])
    assert script.prompts == [f"look\n\nAttached file: {tmp_path / 'a.jpg'}"]


@pytest.mark.parametrize(("given", "cause"), [(["gone.png"], "gone.png"), ("a.png", "list of paths"), ([3], "int")])
async def test_a_bad_attachment_is_refused_before_the_prompt(play, given, cause):
    session = await play(script := Script("Hi."))
    with pytest.raises(InvalidRequest, match=cause):
        await session.run("look", given)
    assert script.prompts == []
