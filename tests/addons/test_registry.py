import json
import os
import platform
from pathlib import Path

import pytest

import teamster as t
from teamster.addons.registry import MAX_INDEX_BYTES
from teamster_adapters.catalog import PROFILES

PLATFORMS = [f"{system}-{machine}" for system in ("darwin", "linux", "windows") for machine in ("aarch64", "x86_64")]
SYNTHETIC = Path(__file__).parents[1] / "synthetic_agent.py"


def binary(id, cmd, platforms=PLATFORMS, **more):
    target = {"archive": "https://example.org/agent.zip", "cmd": cmd, **more}
    return {"id": id, "name": f"Café {id}", "distribution": {"binary": dict.fromkeys(platforms, target)}}


def package(id, kind, name, **more):
    return {"id": id, "name": id, "distribution": {kind: {"package": name, **more}}}


@pytest.fixture
def index(tmp_path):
    def save(*agents, encoding="utf-8"):
        text = json.dumps({"version": "1.0.0", "agents": agents}, ensure_ascii=False, indent=1)
        (tmp_path / "registry.json").write_text(text, encoding, newline="\r\n")
        return tmp_path / "registry.json"

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_discover_finds_those_that_are_installed_and_starts_none(encoding, index, executable, tmp_path):
    file = index(
        binary("one", "./dist/one-acp.exe", args=["acp"]),
        package("two", "npx", "@maker/two-cli@1.2.3"),
        package("three", "uvx", "three-agent[acp]==2.0"),
        package("four", "npx", "@maker/cli@1"),
        binary("five", "./bin/node"),
        encoding=encoding,
    )
    for name in ("one-acp", "two-cli", "three-agent", "cli", "node"):
        executable(f"open({str(tmp_path / 'started')!r}, 'w')", name)
    profiles = t.load_registry(file)
    found = t.Runtime(profiles=profiles).discover(tmp_path)
    assert [(each.id, each.path.stem) for each in found.agents] == [
        ("one", "one-acp"),
        ("two", "two-cli"),
        ("three", "three-agent"),
    ]
    assert [(each.id, each.install) for each in found.missing[-2:]] == [
        ("four", "npm install -g @maker/cli"),
        ("five", None),
    ]
    assert (profiles[0].name, profiles[0].args, "one" in found.untested) == ("Café one", ("acp",), True)
    assert not (tmp_path / "started").exists()


def test_an_installed_npm_package_names_its_own_program(index, tmp_path, monkeypatch):
    (folder := tmp_path / "lib" / "node_modules" / "@maker" / "helper-cli").mkdir(parents=True)
    (folder / "package.json").write_text('{"bin": {"hlp": "main.js"}}')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    assert t.load_registry(index(package("helper", "npx", "@maker/helper-cli@1")))[0].executables == ("hlp",)


async def test_a_listed_agent_starts_with_its_arguments_and_variables(
    index, executable, tmp_path, monkeypatch, anyio_backend
):
    source = f"""
import json, os, runpy, sys
json.dump([sys.argv[1:], os.environ["QUIET"], os.environ["COLOUR"]], open("launch.json", "w"))
runpy.run_path({str(SYNTHETIC)!r}, run_name="__main__")
"""
    executable(source, "one")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    profiles = t.load_registry(index(binary("one", "./one", args=["acp"], env={"QUIET": "1", "COLOUR": "red"})))
    async with (
        t.Runtime(profiles=profiles) as runtime,
        runtime.open("one", cwd=tmp_path, env={"COLOUR": "blue"}) as session,
    ):
        assert (await session.run("hello")).stop == "completed"
    assert json.loads((tmp_path / "launch.json").read_text()) == [["acp"], "1", "blue"]


def test_an_agent_of_the_catalog_keeps_its_own_profile(index):
    known = {profile.id: profile for profile in PROFILES}
    file = index(
        package("gemini", "npx", "@google/gemini-cli@0.1", args=["--old"]),
        package("qwen-code", "npx", "@qwen-code/qwen-code@0.9"),
        binary("open-code", "./opencode"),
    )
    assert t.load_registry(file) == (known["gemini"], known["qwen"], known["opencode"])


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (None, "'number 2'"),
        ({"name": "Nameless"}, "'Nameless': id"),
        ({"id": "bad"}, "'bad': distribution"),
        (binary("../bad\x1b[2J", "./bad"), r"'../bad\x1b[2J'"),
        (binary("bad", ".."), "names no program"),
        (binary("bad", 7), "'bad': cmd"),
        (binary("bad", "./bad", args="acp"), "'bad': args"),
        (binary("bad", "./bad", env={"A=B": "c"}), "'bad': env"),
        (
            binary("bad", "./bad", [each for each in PLATFORMS if platform.system().lower() not in each]),
            "this platform",
        ),
        (package("bad", "npx", "--prefix /"), "no package's name"),
        (package("bad", "docker", "bad"), "this platform"),
        (binary("first", "./other"), "'first': an earlier entry"),
    ],
)
def test_a_bad_entry_is_skipped_by_name(entry, words, index, caplog):
    profiles = t.load_registry(index(binary("first", "./first"), entry, binary("last", "./last")))
    assert [each.executables for each in profiles] == [("first",), ("last",)]
    assert [words in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        ("", "Expecting value"),
        ("[]", "no list of agents"),
        ("[" * 100_000, "while decoding"),
        (MAX_INDEX_BYTES, "more than"),
    ],
    ids=range(5),
)
def test_a_file_that_is_no_index_is_refused(content, words, tmp_path):
    if content is not None:
        (tmp_path / "r.json").write_text(content if isinstance(content, str) else "{}" + " " * content)
    with pytest.raises(t.InvalidConfiguration, match=f"r.json.*{words}"):
        t.load_registry(tmp_path / "r.json")
