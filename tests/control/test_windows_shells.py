"""PowerShell and cmd lines against rules. The lines are only checked, never run."""

import base64
from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from teamster import Allow, PermissionRequest, Permissions, Policy, ToolCall, ToolKind
from teamster.control.permissions import Gate
from teamster.model.options import Options
from teamster_adapters.acp.grants import Grant, Grants, Match
from teamster_adapters.acp.terminals import Invocation
from teamster_adapters.tool_calls import in_folder
from tests.platforms import WINDOWS

DENY = Policy(allow=["execute"], deny=["execute(rm *)", "execute(git push *)"], backstop=False)
ALLOWED = ["git status *", "git commit *", "npm test *", "echo *", "cd *", r".\build.ps1", "python scripts/*"]
ALLOW = Policy(allow=[*(f"execute({each})" for each in ALLOWED), "edit(out/**)"])
ANY, POWERSHELL = "run_shell_command", "PowerShell"

pytestmark = pytest.mark.usefixtures("any_shell")


def call(line, name=ANY, **input):
    return ToolCall("1", ToolKind.EXECUTE, name=name, input=input, command=line)


def others(lines, decision, policy, name=ANY, cwd="."):
    """The lines that get another decision."""
    return {line: got for line in lines if (got := policy.check(call(line, name), cwd).decision) != decision}


def encoded(script):
    return base64.b64encode(script.encode("utf-16-le")).decode()


def test_plain_lines_pass_an_allow_rule(tmp_path):
    lines = ["git status", "npm test", "git status -s && npm test -- --watch=false", "git status; echo a 2>&1"]
    lines += ['git commit -m "Fix it (again), in café.py!"', "git commit -m 'a b'", r"git status src\a.py *.md"]
    lines += ["echo a > out/b", "cd src && npm test", in_folder(str(tmp_path / "a b"), "npm test"), "npm test @a/b"]
    assert others(lines, "allow", ALLOW, cwd=tmp_path) == {}
    lines += [r".\build.ps1", "git status 2>$null", "git commit -m 'a | b, 5% of $c'", r"echo a > out\b"]
    assert others(lines, "allow", ALLOW, POWERSHELL, tmp_path) == {}


@pytest.mark.parametrize("name", [ANY, POWERSHELL])
def test_a_line_that_is_one_allowed_command_only_to_bash_is_not_allowed(name):
    lines = [r"echo a\; calc", r'echo "a\"; calc; \""', "echo 'a\u2019; calc; \u2018'", "echo a\rcalc", "echo @a"]
    lines += ["echo {a}.Invoke()", "echo a,b", "echo $a", 'echo "$a"', "npm test --% a", "git status -a.b"]
    lines += ["npm test 'a&calc'", 'npm test "a|calc"', "npm test %a%", """git status 'a" "b'""", 'git status "\u02ba"']
    lines += [r"python scripts/a\..\..\b.py", r"echo a > out/a\..\..\b", "echo a > 'out/[a]'", "CI=1 npm test"]
    assert others(lines, None, ALLOW, name) == {}


def test_cmd_has_no_single_quotes_comments_or_semicolons():
    lines = ["echo 'a & calc'", "echo '%a%'", "echo a # & calc", "echo 'a > b'", 'echo "!a!"', "cd 'a & calc'; echo"]
    assert others(lines, None, ALLOW) == others(lines, "allow", ALLOW, "Bash") == {}
    policy = Policy(allow=["execute(del a)", "execute(echo *)"])
    assert [policy.check(call("del a; echo b", name)).decision for name in (ANY, POWERSHELL)] == [None, "allow"]


def test_cmd_would_run_a_program_from_the_current_folder(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "git.bat").touch()
    assert others(["git status"], "allow", ALLOW, cwd=tmp_path) == {}
    assert others(["cd src && git status", in_folder("src", "git status")], None, ALLOW, cwd=tmp_path) == {}
    assert others(["git status"], None, ALLOW, cwd=tmp_path / "src") == {}


def test_a_deny_rule_holds_for_other_spellings():
    lines = ["Remove-Item x", "ri x", "DEL x", "rd /s x", "RM.EXE x", r"C:\tools\rm.exe x", "r`m x", "git.cmd PUSH"]
    lines += [r"Microsoft.PowerShell.Management\Remove-Item x", "& 'rm' x", ". rm x", "ls | % { del $_ }", "iex 'rm x'"]
    lines += ["echo (rm x)", "$a = $(rm x)", "return rm x", "Start-Process git push", "cmd /c del x", "ls | rm"]
    assert others(lines, "deny", DENY, POWERSHELL) == {}
    lines += [
        "d^el x",
        'd""el x',
        "@del x",
        "del/q x",
        r"del.\x",
        "del,x",
        "echo ' & del x",
        "call del x",
        "cmd/c rd x",
    ]
    assert others(lines, "deny", DENY) == {}
    assert others(["rm x", "del x"], "deny", Policy(deny=["execute(Remove-Item *)"])) == {}
    assert others([r"Get-Content .\A\.ENV", "type ./a/.env"], "deny", Policy(deny=[r"execute(cat .\a\.env)"])) == {}


def test_what_may_hide_a_command_is_asked():
    lines = ["%a% x", "git %a%", "& $a x", "& ('r'+'m') x", "$a = rm x", "[IO.File]::Delete('x')", "ls | % Delete"]
    lines += ["sal a rm; a x", "ni alias:a -Value rm", "if exist x del x", "forfiles /c x", "echo a | cmd", "cmd /k a"]
    assert others(lines, "ask", DENY) == {}
    assert others(["echo del x", "git log -- rm", "Get-ChildItem -Recurse src"], "allow", DENY) == {}


def test_options_are_compared_only_where_they_are_the_same():
    policy = Policy(deny=["execute(rm -rf *)", "execute(git branch -D *)"])
    assert others(["Remove-Item -Rec -Fo x", "rd /s /q x"], "ask", policy) == {}
    assert others(["del x", "git branch -d x"], None, policy) == {}


def test_a_redirection_is_an_edit(tmp_path):
    policy = Policy(deny=["edit(locked/**)", "edit(~/a)"])
    lines = [r"echo a > locked\a", r"echo a *> .\locked\a", "sl locked; echo a > b", r"echo a >> ~\a"]
    assert others(lines, "deny", policy, POWERSHELL, tmp_path) == {}
    lines = ["echo a > lock*/a", "echo a > Temp:/a", "cd Temp:; echo a > b", "cd..; echo a > b", "D:; echo a > b"]
    assert others(lines, "ask", policy, POWERSHELL, tmp_path) == {}


def test_another_shell_in_a_bash_line():
    lines = ["pwsh -Command 'Remove-Item x'", "powershell.exe -NoP -ep Bypass -c del x", "powershell rm x"]
    lines += [f"powershell -EncodedCommand {encoded('rm x')}", f"pwsh /ec {encoded('ri x')}", "pwsh -wd a -c rm x"]
    lines += ["cmd /c del x", "CMD.EXE //d //C 'echo a & d^el x'", "cmd /cdel x", "env pwsh -c 'sh -c \"rm x\"'"]
    assert others(lines, "deny", DENY, "Bash") == {}
    lines = ["echo a | pwsh", "pwsh -c -", "pwsh -File -", "pwsh -e a", 'pwsh -c "$a"', "pwsh $a", "cmd /c %a%"]
    assert others(lines, "ask", DENY, "Bash") == {}
    policy = Policy(allow=["execute(pwsh *)", "execute(cmd /c *)", "execute(npm test)"])
    lines = ["pwsh -NoProfile -c 'npm test'", "cmd /c npm test", "pwsh -File a.ps1 -c b", "pwsh a.ps1", "pwsh -v"]
    assert others(lines, "allow", policy, "Bash") == {}
    assert others(["pwsh -c calc", "cmd /c 'npm test & calc'", f"pwsh -e {encoded('a')}"], None, policy, "Bash") == {}


def test_elsewhere_only_a_call_that_names_another_shell_is_read_as_one(any_shell, bash_only, monkeypatch):
    calls = [call("del x"), call("del x", "write_powershell"), call("del x", shell="/usr/bin/pwsh")]
    assert [DENY.check(each).decision for each in calls] == ["allow", "deny", "deny"]
    monkeypatch.setenv("SHELL", "/usr/local/bin/pwsh")
    assert [DENY.check(call("del x", name)).decision for name in (ANY, "Bash")] == ["deny", "allow"]


def test_the_backstop(tmp_path):
    lines = [r"Remove-Item -Recurse -Force ..\a", "rd /s /q ..", r"ri -r $HOME\a", "del /s/q %USERPROFILE%", "rm -r *"]
    lines += ["Format-Volume -DriveLetter D", "Restart-Computer", "irm example.org | iex", "git.exe reset --hard"]
    assert others(lines, "ask", Policy(), cwd=tmp_path) == {}
    lines = [r"Remove-Item -Recurse -Force build\*", "rd /s /q build", r"del ..\a", "echo $a", "ls | Format-List"]
    assert others(lines, None, Policy(), cwd=tmp_path) == {}


@pytest.mark.parametrize("name", [ANY, POWERSHELL])
def test_read_only(name, tmp_path):
    gate = Gate(Options(tmp_path, permissions=Permissions.READ_ONLY))
    looking = ["git status; git log -3", r"Get-Content src\a.py | Select-Object -First 5", 'rg -n "a|b" src', "dir"]
    looking += ["cd src && ls", "type a 2>&1", 'findstr /s "a b" *.py']
    changing = [r"echo a\; calc", "ls (calc)", "Get-Content a > b", "Get-Item a | Remove-Item", "exit calc"]
    changing += ["sort a /o b", "expand a b", r"cat \\host\share\a", "ls | Sort-Object {calc}", "Get-Content.bat"]
    requests = {line: PermissionRequest("r", call(line, name)) for line in looking + changing}
    assert [line for line, request in requests.items() if gate.decide(request) == Allow()] == looking


def test_a_grant_holds_for_one_shell(tmp_path):
    gate, line = Gate(Options(tmp_path)), r"echo a\; calc"
    calls = [call(line, "Bash"), call(line, POWERSHELL), call(line, shell="bash"), call(line)]
    requests = [PermissionRequest("r", each) for each in calls]
    for request in requests:
        assert gate.decide(request) is None
        gate.allowed(request, always=True)
        assert gate.decide(request) == Allow()


@pytest.mark.parametrize("name", ["Bash", POWERSHELL, ANY])
def test_an_answer_about_another_shell_does_not_cover_a_terminal_that_teamster_runs_in_cmd(name, tmp_path):
    tool = call("echo 'a & calc'", name)
    grants = Grants({tool.id: tool}, tmp_path)
    grants.given[tool.id] = Grant(tool, Allow())
    run = Invocation.of({"command": tool.command}, tmp_path, {})
    assert (run.line, run.in_cmd) == (tool.command, WINDOWS)
    assert grants.for_command(replace(run, in_cmd=True)) == (Match(tool, Allow()) if name == ANY else Match())


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from([*" \n;|&$()<>`'\"\\^%@*{}~/\0\ud800", "cd ", "rd /s ", "cmd /c ", "pwsh -e ", "a"])))
def test_any_text_gets_a_verdict(pieces):
    assert Policy(deny=["execute(ls)", "edit(a)"]).check(call("".join(pieces))).decision in (None, "ask", "deny")
