"""A search's output on Windows has the paths that it has elsewhere, whichever slash the agent used."""

from pathlib import PurePosixPath, PureWindowsPath

import pytest

from teamster_adapters.tool_calls import relative_lines, relative_path, with_slashes

CWD = PureWindowsPath(r"C:\My (work)\app")


@pytest.mark.parametrize("path", [r"C:\My (work)\app\src\a.py", "c:/my (work)/app/src/a.py", r".\src\a.py"])
@pytest.mark.parametrize("rest", ["", ":3", r":1:print('\n')", r"-2-x = '\n'"])
def test_the_path_is_relative_and_the_line_is_kept(path, rest):
    assert relative_path(path, CWD) == "src/a.py"
    assert relative_lines(f"{path}{rest}\n--\n{path}{rest}", CWD) == f"src/a.py{rest}\n--\nsrc/a.py{rest}"
    assert with_slashes(rf"src\a.py{rest}", CWD) == f"src/a.py{rest}"


def test_a_path_outside_stays_whole():
    assert relative_path(r"D:\a\b", CWD) == "D:/a/b"
    assert with_slashes(r"D:\a\b:1:\x", CWD) == r"D:/a/b:1:\x"
    assert relative_lines(line := r"C:\My (work)\apple\a:1:x", CWD) == line


def test_elsewhere_a_backslash_is_part_of_a_name():
    cwd = PurePosixPath("/p")
    assert {each(r"./a\b", cwd).removeprefix("./") for each in (relative_path, relative_lines, with_slashes)} == {
        r"a\b"
    }
