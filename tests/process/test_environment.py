import json
import os
import stat
from pathlib import Path

import pytest

from teamster import Agent, InvalidConfiguration
from tests.platforms import WINDOWS, windows_lacks

SYNTHETIC = Path(__file__).parents[1] / "synthetic_agent.py"


@pytest.fixture
def launched(runtime, executable, tmp_path):
    """Opens a session, and returns how its process was started."""
    report = tmp_path / "report.json"
    path = executable(
        "import json, os, runpy, sys\n"
        f"with open({str(report)!r}, 'w') as file: json.dump([dict(os.environ), sys.argv[1:], os.getcwd()], file)\n"
        f"runpy.run_path({str(SYNTHETIC)!r}, run_name='__main__')"
    )

    async def launch(**options):
        async with runtime.open(Agent.at("claude", path), cwd=tmp_path, **options):
            return json.loads(report.read_text())

    return launch


async def test_process_options_reach_the_agent(launched, tmp_path, monkeypatch):
    for name in ("KEPT", "UNSET", "REPLACED", "CLAUDECODE"):
        monkeypatch.setenv(name, "host")
    (home := tmp_path / "my {home}").mkdir()
    args = ["--x", "a b; $(c) 'd'", ""]
    env, argv, cwd = await launched(
        env={"UNSET": None, "REPLACED": "ours", "ADDED": tmp_path}, args=args, config_home=home, instructions="secret"
    )
    assert (env["KEPT"], env["REPLACED"], env["ADDED"]) == ("host", "ours", str(tmp_path))
    assert not {"UNSET", "CLAUDECODE"} & set(env)
    assert (env["CLAUDE_CONFIG_DIR"], argv[-3:], cwd, env["PWD"]) == (str(home), args, str(tmp_path), str(tmp_path))
    assert "secret" not in " ".join(argv)
    assert os.environ["UNSET"] == os.environ["REPLACED"] == "host"


async def test_without_inherit_env_only_the_basics_pass(launched, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "dummy")
    env, _, _ = await launched(inherit_env=False, env={"GIVEN": "1"})
    assert "HOST_SECRET" not in env
    assert (env["GIVEN"], env["HOME"], env["PATH"]) == ("1", os.environ["HOME"], os.environ["PATH"])


@pytest.mark.parametrize("existed", [False, True])
async def test_record_wire_is_private_and_has_both_directions(existed, launched, tmp_path):
    wire = tmp_path / "wire.jsonl"
    if existed:
        wire.touch(0o644)
    await launched(record_wire=wire)
    assert stat.S_IMODE(wire.stat().st_mode) == (0o666 if WINDOWS else 0o600)
    assert [list(json.loads(line)) for line in wire.read_text().splitlines()][:2] == [["sent"], ["received"]]


async def test_record_wire_in_a_missing_folder_names_the_option(launched, tmp_path):
    with pytest.raises(InvalidConfiguration, match=r"record_wire: .*No such file"):
        await launched(record_wire=tmp_path / "none/wire.jsonl")


@pytest.mark.parametrize(
    ("given", "exempt"),
    [
        ({}, [None, None]),
        ({"HTTP_PROXY": ""}, [None, None]),
        ({"HTTPS_PROXY": "http://proxy:3128"}, ["127.0.0.1", "127.0.0.1"]),
        ({"all_proxy": "socks5://proxy", "NO_PROXY": ".corp"}, [".corp,127.0.0.1", ".corp,127.0.0.1"]),
        pytest.param(
            {"http_proxy": "http://proxy", "no_proxy": "a", "NO_PROXY": "b"},
            ["a,127.0.0.1", "b,127.0.0.1"],
            marks=windows_lacks("variables that differ only in case"),
        ),
        ({"http_proxy": "http://proxy", "no_proxy": "*"}, ["*", "*"]),
    ],
)
async def test_a_proxy_stays_set_and_spares_loopback(launched, given, exempt):
    env, _, _ = await launched(env=given)
    spelt = str.upper if WINDOWS else str
    assert [env.get(spelt("no_proxy")), env.get("NO_PROXY")] == exempt
    assert all(env[spelt(name)] == value for name, value in given.items() if name.lower() != "no_proxy")
