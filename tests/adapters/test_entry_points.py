"""Another package adds an agent. The package is the one that docs/adding-agents.md walks through."""

import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from teamster import Agent, Profile, Runtime
from teamster_adapters.catalog import PROFILES, installed_profiles

ROOT = Path(__file__).parents[2]
SYNTHETIC = ROOT / "tests" / "synthetic_agent.py"
PAGE = (ROOT / "docs" / "adding-agents.md").read_text(encoding="utf-8")
MODULE = re.search(r"```python\n(# teamster_acme.py\n.*?)```", PAGE, re.DOTALL)[1]
DECLARED = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["project"]["entry-points"]


def distribution(**more):
    [(group, entries)] = DECLARED.items()
    lines = "".join(f"{name} = {value}\n" for name, value in (entries | more).items())
    return {
        "teamster_acme.py": MODULE,
        "teamster_acme-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: teamster-acme\nVersion: 1.0\n",
        "teamster_acme-1.0.dist-info/entry_points.txt": f"[{group}]\n{lines}",
    }


@pytest.fixture(autouse=True)
def forgotten_afterwards():
    yield
    sys.modules.pop("teamster_acme", None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(files):
        for name, content in files.items():
            (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "site" / name).write_text(content, encoding="utf-8")
        monkeypatch.syspath_prepend(tmp_path / "site")

    return install


def added():
    assert installed_profiles()[: len(PROFILES)] == PROFILES
    return [profile.id for profile in installed_profiles()[len(PROFILES) :]]


async def test_its_agent_is_discovered_and_runs(install, executable, runtime, tmp_path, monkeypatch):
    install(distribution())
    path = executable(SYNTHETIC, "acme-agent")
    assert runtime.discover(tmp_path).agents == (Agent("acme", path),)
    monkeypatch.setenv("TEAMSTER_ACME_BIN", str(path))
    async with runtime.open("acme", cwd=tmp_path) as session:
        assert (await session.run("hello")).text == "t001 ok"


def test_a_package_in_a_zip_archive_counts(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        for name, content in distribution().items():
            archive.writestr(name, content)
    monkeypatch.syspath_prepend(tmp_path / "app.zip")
    assert added() == ["acme"]


def test_a_broken_entry_point_is_logged_by_name_and_hides_no_other(install, caplog):
    broken = {"absent": "no_such_module:PROFILE", "again": "teamster_acme:PROFILE", "a_function": "os:getcwd"}
    install(distribution(**broken))
    assert added() == ["acme"]
    assert {re.search(r"entry point (\w+)", message)[1] for message in caplog.messages} == set(broken)


def test_a_package_replaces_no_built_in_agent(install, caplog):
    install(distribution() | {"teamster_acme.py": MODULE.replace('id="acme"', 'id="codex"')})
    assert added() == []
    assert "already an agent with the id 'codex'" in caplog.text


def test_a_damaged_list_of_entry_points_leaves_the_built_in_agents(install, caplog):
    install(distribution() | {"teamster_acme-1.0.dist-info/entry_points.txt": "[teamster.agents]\nno equals sign\n"})
    assert added() == []
    assert "entry_points.txt" in caplog.text


def test_the_applications_own_profile_wins(install):
    install(distribution())
    found = Runtime(profiles=[Profile("acme", "Ours", "unused:Adapter", install="ours")]).discover()
    assert [each.install for each in found.missing if each.id == "acme"] == ["ours"]


async def test_a_built_in_id_loads_no_entry_point(install, executable, runtime, tmp_path):
    install(distribution())
    async with runtime.open(Agent.at("codex", executable(SYNTHETIC)), cwd=tmp_path) as session:
        await session.run("hello")
    assert "teamster_acme" not in sys.modules


def test_with_no_such_package_discovery_does_not_import_importlib_metadata():
    code = "import sys, teamster; teamster.Runtime().discover(); print('importlib.metadata' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
