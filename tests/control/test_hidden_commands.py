"""Commands that hide where Bash evaluates text as code. Real Bash is the judge of which lines run one."""

import shutil
import subprocess

import pytest

from teamster import Policy
from tests.control.shell_lines import denied_when_read_only, read_lines, run_in_bash
from tests.platforms import needs_sh

HIDDEN = read_lines("hidden")
EARLIER = "x='a[$(touch out)]'\n"
PLAIN = [
    *("echo $((1 + 2 * 3))", "echo $(( (1 << 4) % 0x3 + 2#10 ))", "((1 < 2))", "let 'y = 1 + 2'", "echo $[1 + 1]"),
    *("x=1; echo $((x + 1))", "x=1 && echo $(($x * ${x}))", "x=0; while ((x < 3)); do x=$((x + 1)); done"),
    *("for x in 1 2; do echo $((x)); done", "for x in {1..3}; do echo $((x)); done", "x=0; ((x++)); let x+=1"),
    *("for ((x = 0; x < 2; x++)); do echo $((x)); done", "x=$(ls | wc -l); echo $((x - 1))", "echo $((RANDOM % 6))"),
    *("echo $(($# + $? + ${#x}))", "x=$(date +%s); echo $(($(date +%s) - x))"),
    *("echo ${x:1:2} ${x: -1} ${x:-b} ${x#a} ${x/a/b} ${x^^} ${x@Q} ${#x}", 'a=(1 2); echo ${a[0]} "${a[@]}" ${!a[@]}'),
    *("a[0]=1", "[[ $? -eq 0 ]]", '[[ -v x && -n "$x" && $x == a* ]]', '[ "$x" -eq 1 ]', '[ "$x" = "$x" ]'),
    *('[ -f "$x" ]', "y=a; [ -f $y ]", "read -r y z <<< a", 'read -p "$x" y <<< a', "printf -v y %s a", "unset x"),
    *('printf "%d" "$x"', 'printf "$x"', 'export y="$x" z=$x', "declare -a y=(1 2)", "mapfile -t y <<< a"),
    *("true & wait $!", "set -euxo pipefail", "ENV=test true", "hash -r", "trap - EXIT", "echo '$((x))' \\$[x]"),
    *("cat <<'E'\n$((x)) ${!x}\nE", "cat <<E\n${x} ${x:-a}\nE", "ls 2>&1 >&2", "export PATH=$PATH:bin"),
]
# zsh, the usual shell of macOS, runs the command in these. Bash does not.
IN_ZSH = ["=touch out", "noglob touch out", "nocorrect touch out", "repeat 1 touch out", "true; - touch out"]
IN_ZSH += ['echo "$x[x]"', "echo $path[x]", '[ -t "$x" ]', "[[ -t $x ]]", "echo a >! out"]
NUMBERS_IN_ZSH = ['printf %d "$x"', 'printf "%s %d" 1 "$x"', 'printf "%*s" "$x" a', 'exit "$x"', 'read -t "$x" y']
DENY = Policy(allow=["execute"], deny=["execute(touch *)"])

pytestmark = pytest.mark.usefixtures("bash_only")


def has_bash_5():
    version = ["bash", "-c", "((BASH_VERSINFO[0] * 10 + BASH_VERSINFO[1] >= 51))"]
    return shutil.which("bash") and subprocess.run(version).returncode == 0


def runs_the_command(line, folder):
    run_in_bash(f"{EARLIER}{line}", folder)
    ran = (folder / "out").exists()
    (folder / "out").unlink(missing_ok=True)
    return ran


@needs_sh
def test_bash_runs_the_command_in_the_hidden_lines_and_in_no_plain_one(tmp_path):
    if not has_bash_5():
        pytest.skip("needs Bash 5.1")
    assert [line for line in HIDDEN if not runs_the_command(line, tmp_path)] == []
    assert [line for line in PLAIN if runs_the_command(line, tmp_path)] == []


@pytest.mark.parametrize("start", ["", EARLIER])
def test_no_hidden_command_passes_a_deny(start):
    lines = [*HIDDEN, "enable -f ./a.so a", "PROMPT_COMMAND=a", "fc -s", "bind -x a", "complete -C a b"]
    assert [line for line in lines if DENY.check(f"execute({start}{line})").decision not in ("ask", "deny")] == []


def test_no_command_that_only_zsh_runs_passes_a_deny():
    assert [line for line in IN_ZSH if DENY.check(f"execute({line})").decision not in ("ask", "deny")] == []


def test_no_allow_pattern_covers_a_hidden_command():
    names = """echo cat true : let [ test read printf unset wait declare typeset local export readonly mapfile readarray
        trap set shopt alias hash compgen jobs source bash env ls eval getopts wc"""
    policy = Policy(allow=[f"execute({name} *)" for name in names.split()])
    assert policy.check("execute(let 1+1; echo $((2)))").decision == "allow"
    assert [line for line in HIDDEN if policy.check(f"execute(true; {line})").decision == "allow"] == []


async def test_no_hidden_command_runs_in_a_read_only_session(tmp_path):
    lines = [f"true; {line}" for line in [*HIDDEN, *IN_ZSH, *NUMBERS_IN_ZSH]]
    assert await denied_when_read_only(lines, tmp_path) == lines


@pytest.mark.parametrize("line", PLAIN)
def test_plain_arithmetic_and_expansions_stay_understood(line):
    assert DENY.check(f"execute({line})").decision == "allow"
