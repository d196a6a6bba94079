"""The other names that Windows and macOS have for a file."""

import os

import pytest

from teamster import PermissionRequest, Permissions, Policy, ToolCall, ToolKind
from teamster.control.paths import windows_spellings, without_prefix
from teamster.control.permissions import Gate
from teamster.model.options import Options
from tests.platforms import WINDOWS, needs_symlinks, windows_lacks

on_windows = pytest.mark.skipif(not WINDOWS, reason="only Windows has such paths")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".claude").mkdir(parents=True)
    (tmp_path / "project" / ".claude" / "settings.json").touch()
    return tmp_path / "project"


def decisions(policy, paths, cwd):
    return {path: policy.check(f"edit({path})", cwd).decision for path in paths}


def edits_unasked(path, cwd):
    request = PermissionRequest("r", ToolCall("t", ToolKind.EDIT, paths=(path,)))
    return Gate(Options(cwd, permissions=Permissions.ACCEPT_EDITS)).decide(request) is not None


@pytest.mark.parametrize(
    "path",
    [
        *(r"C:\app\.env", "C:/app/.env", r"\\?\C:\app\.env", "//./C:/app/.env", r"\??\C:\app\.env", r"C:\app.\.env. ."),
        *(r"C:\app\.env::$DATA", r"C:\app::$INDEX_ALLOCATION\.env:a", r"C:\app\a\.. \.env", r"\\localhost\c$\app\.env"),
        *(r"\\?\UNC\localhost\C$\app\.env", "/c/app/.env", r"D:\c\app\.env", "/cygdrive/c/app/.env", "/mnt/c/app/.env"),
    ],
)
def test_windows_spellings(path):
    assert r"C:\app\.env" in windows_spellings(without_prefix(path), r"C:\app", {"c:", "C:"}.__contains__)


def test_a_folder_of_one_letter_is_not_always_a_drive():
    assert windows_spellings(r"D:\a\app\b", r"D:\a\app", lambda _: True) == {r"D:\a\app\b"}
    assert windows_spellings(r"D:\a\b", r"D:\app", lambda _: False) == {r"D:\a\b"}


@on_windows
def test_on_windows_a_deny_rule_and_protection_hold_for_every_spelling(project):
    import ctypes

    file, short = project / ".claude" / "settings.json", ctypes.create_unicode_buffer(1000)
    assert ctypes.windll.kernel32.GetShortPathNameW(str(file), short, len(short))
    drive, rest = file.drive[0], file.as_posix()[2:]
    paths = [r".claude\settings.json", ".CLAUDE./Settings.json ", f"{file}::$DATA", rf"\\?\{file}", f"//./{file}", rest]
    paths += [short.value, f"{short.value}:a", f"/{drive.lower()}{rest}", f"{drive}:.claude/settings.json"]
    paths += [f"//localhost/{drive}${rest}"]
    for rule in (".claude/settings.json", r".claude\**", r"**\*.json", file, f"/{drive}{rest}", "/**/settings.json"):
        assert decisions(Policy(deny=[f"edit({rule})"]), paths, project) == dict.fromkeys(paths, "deny"), rule
    assert [path for path in paths if edits_unasked(path, project)] == []
    line = f"cd /{drive.lower()}{project.as_posix()[2:]}/.claude && echo a > b"
    bash = ToolCall("1", ToolKind.EXECUTE, name="Bash", command=line)
    assert Policy(deny=["edit(.claude)"]).check(bash, project).decision == "deny"
    assert Policy(deny=["edit(/**/.env)"]).check(r"edit(Q:\a\.env)", project).decision == "deny"


@on_windows
def test_on_windows_an_allow_rule_covers_its_own_files(project):
    inside = [r"src\a.py", "src/a.py", str(project / "src" / "a.py").swapcase(), rf"\\?\{project}\src\a.py"]
    outside = [r"src\..\a.py", r"src\.. \a.py", r"\src\a.py", r"Q:src\a.py"]
    expected = dict.fromkeys(inside, "allow") | dict.fromkeys(outside)
    assert decisions(Policy(allow=[r"edit(src\**)"]), expected, project) == expected
    assert all(edits_unasked(path, project) for path in inside)


@on_windows
def test_on_windows_a_share_or_a_device_may_lead_anywhere_and_is_not_opened(project, monkeypatch):
    resolved = []
    monkeypatch.setattr(os.path, "realpath", lambda path: resolved.append(path) or os.path.abspath(path))
    paths = [r"\\localhost\share\a", r"\\?\UNC\localhost\share\a", r"\\?\GLOBALROOT\Device\HarddiskVolume1\a", "Q:a"]
    assert decisions(Policy(allow=["edit"], deny=["edit(.env)"]), paths, project) == dict.fromkeys(paths, "ask")
    assert decisions(Policy(deny=["edit(//localhost/share/a)"]), paths[:2], project) == dict.fromkeys(paths[:2], "deny")
    assert not any(edits_unasked(path, project) for path in paths)
    assert resolved
    assert [path for path in resolved if str(path).startswith("\\\\")] == []


@windows_lacks("the paths of macOS")
def test_macos_spellings(project, monkeypatch):
    monkeypatch.setattr("teamster.control.paths._ON_MACOS", True)
    monkeypatch.setattr("teamster.control.paths._IGNORES_CASE", True)
    paths = [".ENV", ".e\u200cnv", f"/System/Volumes/Data{project}/.env", f"/.nofollow{project}/.env"]
    paths += [".env/..namedfork/rsrc"]
    expected = dict.fromkeys(paths, "deny") | {"/.vol/1/2": "ask", "a": None}
    assert decisions(Policy(deny=["edit(.env)"]), expected, project) == expected
    assert [path for path in [*expected, "new/head"] if edits_unasked(path, project)] == ["a"]


@needs_symlinks
@pytest.mark.parametrize("decision", ["allow", "deny"])
def test_a_rule_holds_through_a_link_such_as_tmp_on_macos(decision, project):
    (link := project.parent / "tmp").symlink_to(real := project.parent / "private")
    real.mkdir()
    for named in (link, real):
        paths = [str(link / "a"), str(real / "a")]
        assert decisions(Policy(**{decision: [f"edit({named}/*)"]}), paths, project) == dict.fromkeys(paths, decision)
