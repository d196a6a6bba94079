"""A session leaves the user's settings byte for byte as they were."""

from pathlib import Path

import pytest

from teamster import Allow
from teamster.testing import RunCommand, WriteFile
from teamster.testing.scripted_model.agents import CLIENTS
from tests.agents.facts import facts_of


@pytest.mark.timeout(300)
async def test_the_users_settings_are_the_same_after_a_session(agent, runtime, scripted):
    model = scripted({"work": [RunCommand("touch ran"), WriteFile("note.txt", "hi\n"), "Done."]})
    options = model.options(agent)
    facts_of(agent).plant_user_server(options["env"], ["true"])
    before = {path: path.read_bytes() for path in Path(options["env"]["HOME"]).rglob("*") if path.is_file()}
    assert before

    # Left to itself, an agent would save an "always" and a change of model.
    async with runtime.open(agent, **options, on_request=lambda _: Allow(always=True)) as session:
        await session.run("work")
        await session.configure("model", CLIENTS[agent].models[1])
    assert sorted(path.name for path in options["cwd"].glob("[!.]*")) == ["note.txt", "ran"]
    changed = {path.name for path, content in before.items() if path.read_bytes() != content}
    assert changed == set(getattr(facts_of(agent), "REWRITES", ()))
    page = Path(__file__).parents[2] / "docs" / "agents" / f"{agent}.md"
    assert [name for name in changed if name not in page.read_text(encoding="utf-8")] == []
