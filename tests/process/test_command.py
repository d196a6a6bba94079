import pytest

from teamster.process.discovery import command_for

SHIM = '@ECHO off\r\nIF EXIST "%dp0%\\node.exe" (\r\n)\r\nendLocal & "%_prog%"  "%dp0%\\node_modules\\x\\{}" %*\r\n'


def test_an_ordinary_executable_is_started_as_it_is(tmp_path):
    assert command_for(tmp_path / "my agent") == [str(tmp_path / "my agent")]


@pytest.mark.parametrize(("target", "own_node"), [("cli.js", False), ("cli.js", True), ("x.exe", True)])
def test_an_npm_shim_is_replaced_by_what_it_starts(target, own_node, tmp_path):
    (shim := tmp_path / "x.CMD").write_text(SHIM.format(target))
    if own_node:
        (tmp_path / "node.exe").touch()
    node = [] if target.endswith(".exe") else [str(tmp_path / "node.exe") if own_node else "node"]
    assert command_for(shim) == [*node, str(tmp_path / "node_modules/x" / target)]


def test_any_other_batch_file_is_refused(tmp_path):
    (batch := tmp_path / "x.bat").write_text("@echo hi")
    with pytest.raises(OSError, match="not an npm shim"):
        command_for(batch)
