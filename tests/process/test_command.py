import pytest

from teamster.process.programs import check_limits_of_cmd, command_for, command_line
from tests.platforms import NPM_SHIM


def test_an_ordinary_executable_is_started_as_it_is(tmp_path):
    assert command_for(tmp_path / "my agent") == [str(tmp_path / "my agent")]


@pytest.mark.parametrize("runner", ["node", "bun"])
@pytest.mark.parametrize("flags", ["", "--no-warnings=DEP0040 --expose-gc"])
@pytest.mark.parametrize("beside", [False, True])
def test_an_npm_shim_is_replaced_by_what_it_starts(runner, flags, beside, tmp_path):
    text = NPM_SHIM.format(runner=runner, flags=flags, target="node_modules\\x\\cli.js")
    (shim := tmp_path / "x.CMD").write_text(text, newline="\r\n")
    if beside:
        (runner := tmp_path / f"{runner}.exe").touch()
    assert command_for(shim) == [str(runner), *flags.split(), str(tmp_path / "node_modules/x/cli.js")]


def test_an_npm_shim_for_a_native_program_is_replaced_by_it(tmp_path):
    head = NPM_SHIM.partition("\nIF EXIST")[0]
    (shim := tmp_path / "x.cmd").write_text(head + '"%dp0%\\node_modules\\x\\x.exe"   %*\n', newline="\r\n")
    assert command_for(shim) == [str(tmp_path / "node_modules/x/x.exe")]


@pytest.mark.parametrize(
    "text",
    [
        '@python "%~dp0\\agent.py" %*',
        '@SET "NODE_PATH=x"\n@IF EXIST "%~dp0\\node.exe" (\n  "%~dp0\\node.exe"  "%~dp0\\cli.js" %*\n)',
        NPM_SHIM.format(runner="node", flags="", target="cli.js").replace("\nIF EXIST", "@SET A=1\nIF EXIST"),
    ],
)
def test_any_other_batch_file_is_run_itself(text, tmp_path):
    (batch := tmp_path / "x.cmd").write_text(text)
    assert command_for(batch) == [str(batch)]


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("--acp", "--acp"),
        ("", '""'),
        ("a&b", '"a&b"'),
        ('{"a":"b&c"}', '"{""a"":""b&c""}"'),
        ('\\" & calc', '"\\\\"" & calc"'),
        ("C:\\a b\\", '"C:\\a b\\\\"'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
    ],
)
def test_an_argument_of_a_batch_file_stays_text(word, quoted):
    assert command_line(["x.cmd", word]).endswith(f' /d /e:on /v:off /s /c "x.cmd {quoted}"')


@pytest.mark.parametrize(("word", "cause"), [("a\ncalc", "line break"), ("a\r", "line break"), ("a" * 9000, "8191")])
def test_an_argument_that_cmd_would_cut_is_refused(word, cause):
    with pytest.raises(OSError, match=cause):
        command_line(["x.bat", word])


def test_cmd_gets_one_line_since_it_would_drop_the_others():
    assert command_line(["cmd.exe", "/c", "\nbuild\r\n"]) == 'cmd.exe /s /c "build"'
    with pytest.raises(OSError, match="line break"):
        command_line(["cmd.exe", "/c", "build\ntest"])


def test_a_line_for_cmd_keeps_its_own_quotes():
    assert command_line(["C:\\cmd.exe", "/d", "/c", '"a b" "c"']) == 'C:\\cmd.exe /d /s /c ""a b" "c""'


@pytest.mark.parametrize("program", ["C:\\x.CMD", "C:\\Windows\\System32\\cmd.exe"])
@pytest.mark.parametrize(
    ("cwd", "value", "cause"),
    [("\\\\server\\share\\a", "", "network folder"), ("C:\\a", "a" * 8192, "ignores RULES")],
    ids=["folder", "variable"],
)
def test_what_cmd_would_go_on_without_is_refused(program, cwd, value, cause):
    with pytest.raises(OSError, match=cause):
        check_limits_of_cmd(program, cwd, {"RULES": value})
    check_limits_of_cmd("C:\\x.exe", cwd, {"RULES": value})


def test_a_long_variable_of_the_hosts_own_does_not_stop_cmd(monkeypatch):
    monkeypatch.setenv("LONG", "a" * 8192)
    check_limits_of_cmd("x.cmd", "C:\\a", {"LONG": "a" * 8192})
