import subprocess
import sys

from tests.platforms import WINE

SUITE = """
import sys
import urllib.request

import pytest


def test_it_costs_nothing_until_used():
    assert "pytest_teamster" in sys.modules
    assert "teamster" not in sys.modules


@pytest.mark.anyio
async def test_async(mock_runtime):
    session = await mock_runtime("Hi.").open("claude", cwd=".")
    assert (await session.run("Hello.")).text == "Hi."


def test_blocking(sync_mock_runtime, scripted_model):
    global session, model
    session = sync_mock_runtime("Hi.").open("claude", cwd=".")
    assert session.run("Hello.").text == "Hi."
    model = scripted_model("Hi.")
    assert model.options("claude")["env"]["ANTHROPIC_BASE_URL"].startswith(model.url)


def test_both_were_closed():
    assert session.closed
    with pytest.raises(Exception, match="not running"):
        model.url
"""


def test_the_fixtures_in_a_suite_of_its_own(tmp_path):
    (tmp_path / "test_app.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "-p", "no:hypothesispytest"]
    command += ["-k", "not trio"] if WINE else []
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, f"{4 if WINE else 5} passed" in run.stdout, run.stderr) == (0, True, ""), run.stdout
