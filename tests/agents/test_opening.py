import contextlib

import pytest

from teamster import AuthRequired, UnsupportedFeature
from tests.agents.facts import facts_of
from tests.agents.install import PINS


async def test_a_login_is_reported_and_a_missing_one_names_its_command(agent, runtime, scripted):
    model = scripted([])
    assert (await runtime.probe_auth(agent, **model.options(agent))).logged_in is not False
    assert model.requests == []
    if facts_of(agent).NEEDS_LOGIN:
        with pytest.raises(AuthRequired, match="Log in with: "):
            await runtime.open(agent, **scripted([]).options(agent, logged_in=False))


@pytest.mark.timeout(300)
async def test_hooks_and_servers_start_only_when_they_are_wanted(agent, runtime, scripted, tmp_path):
    project, by_project, by_user = tmp_path / "project", tmp_path / "by-project", tmp_path / "by-user"
    project.mkdir()
    options = scripted("Hi.").options(agent, cwd=project)
    facts_of(agent).plant_in_project(project, ["touch", str(by_project)])
    facts_of(agent).plant_user_server(options["env"], ["touch", str(by_user)])

    async def converse(**more):
        async with runtime.open(agent, **options, **more) as session:
            await session.run("hello")

    assert (await runtime.probe(agent, **options)).version == PINS["agents"][agent]["version"]
    with contextlib.suppress(UnsupportedFeature):  # a refusal starts nothing either
        await runtime.generate("hello", agent, **options)
    with contextlib.suppress(UnsupportedFeature):
        await converse(project_settings=False, inherit_mcp=False)
    assert (by_project.exists(), by_user.exists()) == (False, False)
    await converse()
    assert by_user.exists()
    assert by_project.exists() == getattr(facts_of(agent), "RUNS_PROJECT_PROGRAMS", True)
