import os
from pathlib import Path

import pytest

from teamster import Agent, InvalidConfiguration, NotInstalled, Profile, Runtime
from tests.platforms import WINDOWS


@pytest.fixture(autouse=True)
def no_override(monkeypatch, sealed_environment):
    monkeypatch.delenv("TEAMSTER_CLAUDE_BIN")


def install(folder, name="claude", mode=0o755):
    folder.mkdir(parents=True, exist_ok=True)
    name += ".cmd" if WINDOWS and mode & 0o100 else ""
    (folder / name).write_text('#!/bin/sh\n: > "$0.started"\n')
    (folder / name).chmod(mode)
    return folder / name


def test_the_override_then_path_then_the_usual_folders_and_nothing_is_started(tmp_path, monkeypatch):
    folders = [Path.home() / ".local/bin", Path.home() / ".claude/local", tmp_path / "on path", tmp_path / "named"]
    monkeypatch.setenv("PATH", str(folders[2]))
    for folder in folders:
        path = install(folder)
        if folder.name == "named":
            monkeypatch.setenv("TEAMSTER_CLAUDE_BIN", str(path))
        assert Runtime().discover().agents == (Agent("claude", path),)
    assert [os.listdir(folder) for folder in folders] == [[path.name]] * 4


def test_a_wrong_override_is_reported_rather_than_passed_over(tmp_path, monkeypatch):
    install(Path.home() / ".local/bin")
    monkeypatch.setenv("TEAMSTER_CLAUDE_BIN", str(tmp_path))
    with pytest.raises(NotInstalled, match=r"TEAMSTER_CLAUDE_BIN names .* not an executable"):
        Runtime().discover().require("claude")


@pytest.mark.parametrize("form", [str, Path, lambda path: ["", path], lambda path: f"{path}/none{os.pathsep}{path}"])
def test_path_looks_only_there(form, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAMSTER_CLAUDE_BIN", str(install(Path.home() / ".local/bin")))
    gemini = install(tmp_path, "gemini")
    assert Runtime().discover(form(tmp_path)).agents == (Agent("gemini", gemini),)


def test_folders_plain_files_and_relative_entries_are_passed_over(tmp_path, monkeypatch):
    install(tmp_path)
    install(tmp_path / "plain", mode=0o644)
    (tmp_path / "nested/claude").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join(["", ".", f"{tmp_path}/plain", f"{tmp_path}/nested"]))
    assert Runtime().discover().agents == ()


def test_a_missing_agent_has_its_install_command_and_the_places_searched():
    found = Runtime().discover()
    assert all(missing.install for missing in found.missing)
    with pytest.raises(NotInstalled, match="npm install -g @anthropic-ai/claude-code") as caught:
        found.require("claude")
    assert {*os.get_exec_path(), str(Path.home() / ".local/bin")} <= set(caught.value.searched)
    with pytest.raises(InvalidConfiguration, match=r"'nope'.*claude"):
        found.require("nope")


def test_an_added_profile_is_found_too(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAMSTER_MY_AGENT_BIN", str(path := install(tmp_path, "mine")))
    assert Runtime(profiles=[Profile("my-agent", "Mine", "unused:Adapter")]).discover().require("my-agent").path == path
