"""What the readers of saved files share."""

import os
import shutil
from pathlib import Path, PureWindowsPath

import pytest

import teamster as t
from teamster_adapters import saved_files
from tests.adapters.saved import test_pi
from tests.adapters.saved.homes import save
from tests.platforms import needs_fifos, needs_launcher


@pytest.mark.parametrize(("size", "first", "last"), [(8, [1], [3]), (9, [1], [3]), (18, [1, 2], [2, 3])])
def test_the_ends_of_a_file_hold_only_whole_records(tmp_path, size, first, last):
    (path := tmp_path / "a").write_bytes(b'{"n":1}\n{"n":2}\n{"n":3}\n')
    assert [each["n"] for each in saved_files.head(path, size)] == first
    assert [each["n"] for each in saved_files.tail(path, size)] == last


@needs_fifos
def test_only_regular_files_are_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("missing")
    file = save(tmp_path / "file", [])
    assert [path for path, _ in saved_files.newest_first([tmp_path, *tmp_path.iterdir()])] == [file]


@pytest.mark.parametrize("id", ["claude", "codex", "pi", "opencode", "grok", "hermes"])
@needs_launcher
async def test_files_behind_a_launcher_are_refused(runtime, executable, tmp_path, id):
    executable("", id)
    for tool in ("od", "tr", "find"):
        (tmp_path / tool).symlink_to(shutil.which(tool, path=os.defpath))
    options = {"launcher": t.Launcher(["env", f"PATH={tmp_path}:{os.environ['PATH']}"]), "cwd": tmp_path}
    with pytest.raises(t.UnsupportedFeature, match=r"conversations: .* behind a launcher"):
        await runtime.conversations(id, **options)
    with pytest.raises(t.UnsupportedFeature, match=r"conversations: .* behind a launcher"):
        await runtime.read_conversation(id, "token", **options)


@pytest.mark.parametrize("saved", ["C:\\Work\\app", "c:/work/app/", "\\\\?\\C:\\Work\\app"])
def test_a_folder_on_windows_is_known_by_any_spelling(saved):
    assert saved_files.same_folder(saved, PureWindowsPath("C:/Work/app"))
    assert not saved_files.same_folder(saved, PureWindowsPath("D:/Work/app"))


async def test_one_agents_home_is_not_given_to_all(runtime, tmp_path):
    with pytest.raises(t.InvalidConfiguration, match="with config_home, name the agent"):
        await runtime.conversations(config_home=tmp_path)


async def test_a_reader_that_breaks_hides_no_other_agent(runtime, executable, monkeypatch, caplog):
    for id in ("claude", "pi"):
        monkeypatch.setenv(f"TEAMSTER_{id.upper()}_BIN", str(executable("", id)))
    save(Path.home() / ".pi/agent/sessions/--project--/1.jsonl", test_pi.ENTRIES)
    monkeypatch.setattr("teamster_adapters.claude.saved._projects", lambda adapter: 1 / 0)
    assert [each.agent for each in await runtime.conversations()] == ["pi"]
    assert "left out: claude: ZeroDivisionError" in caplog.text
