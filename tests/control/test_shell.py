"""Shell lines against rules. The lines are only checked, never run."""

import shlex

import pytest
from hypothesis import given, settings, strategies as st

from teamster.control.policy import Policy
from teamster.control.read_only import is_read_only
from teamster_adapters.tool_calls import in_folder

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)
DENY = Policy(allow=["execute"], deny=["execute(rm *)", "execute(git push *)"], backstop=False)
ALLOW = Policy(allow=["execute(git status *)", "execute(echo *)", "execute(A=* make)", "edit(out/**)"], backstop=False)

pytestmark = pytest.mark.usefixtures("bash_only")


def decide(policy, line, cwd="."):
    return policy.check(f"execute({line})", cwd).decision


@pytest.mark.parametrize(
    "line",
    [
        *("rm", "/bin/rm x", "'r'\"m\" x", "\\rm x", "$'\\x72m' x", "r\\\nm x", "ls\n\\rm x", "A=1 rm x", ">f rm x"),
        *("ls | rm x", "ls || rm x &", "(rm x)", "f() { rm x; }", "! rm x", "time { rm x; }", "coproc rm x"),
        *("echo $(rm x)", "echo `rm x`", 'echo "`ls` `rm x`"', "echo `ls \\`rm x\\``", "cat <(rm x)", "a=$(rm x)"),
        *("echo ${a:-`rm x`}", "echo ${a:-$(rm x)}", "echo \"${a:-'$(rm x)'}\"", "ls >$(rm x)", "[ -f $(rm x) ]"),
        *("cat <<E\n`rm x`\nE", "cat <<E\n  $(rm x)\nE", "cat <<E && rm x\na\nE", "cat <<E | rm x\na\nE"),
        *("bash <<'E'\nrm x\nE", "sh <<< 'rm x'", "sudo sh -s <<E\nrm x\nE", "bash -o pipefail -lc 'rm x'"),
        *("eval rm x", "trap 'rm x' EXIT", "xargs -n 1 rm", "xargs -I{} sh -c 'rm {}'", "find . -exec rm {} +"),
        *("env -u A B=1 rm x", "env -S 'rm x'", "sudo -u me -- rm x", "timeout -s KILL 5 rm x", "su -c 'rm x'"),
        *("git -C a push", "git >f push", "ls && git 2>&1 push", "git 0<f push", "export A=$(rm x)", "rm $x"),
    ],
)
def test_a_deny_finds_the_command(line):
    assert decide(DENY, line) == "deny"


@pytest.mark.parametrize(
    "line",
    [
        *("$a x", "$(which a) x", "/bin/r? x", "{rm,x}", "git $a", "git pu{s,}h", "echo 'a", "if ls", "cat a | sh"),
        *('sh -c "$a"', 'eval "echo $a"', "xargs git", "env $a", "sh <(cat a)", "echo \\ #; rm x", "echo a\r#; rm x"),
    ],
)
def test_an_unclear_line_is_asked(line):
    verdict = DENY.check(f"execute({line})")
    assert (verdict.decision, verdict.rule) == ("ask", None)
    assert decide(Policy(deny=["fetch"]), line) is None
    assert decide(ALLOW, line) is None


@pytest.mark.parametrize(
    "line",
    [
        *("echo rm x", "rmdir x", "echo '$(rm x)'", "ls # rm x", "cat <<'E'\n$(rm x)\nE", "command -v rm", "ls *.py"),
        *('git commit -m "$a"', "for f in *; do wc $f; done", "ls \\\n  -l", "echo $((2 + 1))", "git log $a", "r$'a'"),
        "git commit -m \"$(cat <<'E'\nDon't rm `x`\nE\n)\"",
    ],
)
def test_a_deny_leaves_other_lines_alone(line):
    assert decide(DENY, line) == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("git status", "git 'status' -s && echo $a", "git status 2>&1 >/dev/null", "echo a > out/b", "A=1 make"),
        *("bash -lc 'git status'", "timeout 5 git status", "LC_ALL=C git status", "for f in a b; do echo $f; done"),
    ],
)
def test_an_allow_covers_the_line(line):
    assert decide(ALLOW, line) == "allow"


@pytest.mark.parametrize(
    "line",
    [
        *("git statusx", "'git status'", "git status; ls", "echo $(ls)", "./git status", "sudo git status", "# a"),
        *("PATH=. git status", "LD_PRELOAD=a git status", "env PATH=. git status", "PATH=.; git status", "./env echo"),
        *("for PATH in .; do git status; done", "BASH_ENV=a bash -c echo", "A=1 PATH=. make", "A=1 ls make"),
        *("echo > a", "echo > out/../a", "echo > out/$a", "echo < a", "echo >& a", "time -o a echo", "[ a > b ]"),
        *("echo ${a@P}", "echo $((a))", "echo ${a[b]}", "bash --rcfile a -ic echo", "bash a.sh"),
    ],
)
def test_an_allow_does_not_stretch(line):
    assert decide(ALLOW, line) is None


@pytest.mark.parametrize(
    ("line", "decision"),
    [
        *((f"echo {operator} locked/a", "deny") for operator in (">", ">>", "&>", ">|", "2>", ">&")),
        ("cd locked && echo > a", "deny"),
        ("cd missing; echo > locked/a", "deny"),
        ("false && cd open; echo > locked/a", "deny"),
        ("(cd open); echo > locked/a", "deny"),
        ("cd open & echo > locked/a", "deny"),
        ("cd open && sh -c 'echo > ../locked/a'", "deny"),
        ("cat <<E > locked/a\nb\nE", "deny"),
        ("{ echo; } > locked/a", "deny"),
        ("> locked/a", "deny"),
        ("cd locked && ls 2>&1 | sort > a", "deny"),
        ("cd locked && ls 2>&1 | sort 2>&1 | head > a", "deny"),
        ("cd open && make 2>&1 | tail; echo > ../locked/a", "deny"),
        ("cd open 2>&1 | tail; echo > locked/a", "deny"),
        (in_folder("locked", "sleep 1 & echo > a"), "deny"),
        ("cat > a <<E && cd open\nb\nE\necho > ../locked/a", "ask"),
        ("echo $(< .env)", "deny"),
        ("cat < .env", "deny"),
        ("echo > $a", "ask"),
        ("echo > lock*/a", "ask"),
        ("cd $a && echo > b", "ask"),
        ("while true; do echo > a; cd open; done", "ask"),
        ("f() { echo > a; }; cd locked; f", "ask"),
        ("cd open && echo > locked/a", None),
        ("cd $a && echo 2>/dev/null", None),
    ],
)
def test_redirections_are_edits_and_reads(line, decision, tmp_path):
    (tmp_path / "open").mkdir()
    assert decide(Policy(deny=["edit(locked/**)", "read(.env)"]), line, tmp_path) == decision


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "line",
    ["a " * 10**6, "$(" * 5000 + "a" + ")" * 5000, "a|" * 50_000 + "a", "eval " * 2000 + "a", "a;" * 50_000],
    ids=["long", "nested", "piped", "wrapped", "listed"],
)
def test_a_huge_line_is_asked(line):
    assert decide(DENY, line) == decide(Policy(), line) == "ask"
    assert not is_read_only(line)


@pytest.mark.parametrize(
    ("pattern", "line", "covered"),
    [
        ("rm -rf build/*", "rm -rf build/a", True),
        ("rm -rf build/*", "rm -rf build/*", True),
        *(
            ("rm -rf build/*", f"rm -rf {rest}", False)
            for rest in ("build/ ~", "build/../..", "build/$a", "build/{a,..}")
        ),
        ("find . -name '*.py'", "find . -name a -o -delete -o -name a.py", False),
        ("npm run 'test:*'", "npm run test:unit", True),
        ("git * --dry-run", "git push a b --dry-run", True),
        ("sudo git *", "sudo git status", True),
        ("sudo timeout 5 make", "sudo timeout 5 make", True),
        ("sudo *", "sudo git status", False),
        ("find *", "find . -exec rm {} +", False),
        ("CI=1 npm test", "CI=1 npm test", True),
        ("env A=* make", "env A=1 make", True),
    ],
)
def test_what_an_allow_pattern_covers(pattern, line, covered):
    assert decide(Policy(allow=[f"execute({pattern})"], backstop=False), line) == ("allow" if covered else None)


@pytest.mark.parametrize(
    ("pattern", "line", "decision"),
    [
        ("CI=true npm publish *", "CI=true npm publish", "deny"),
        ("MODE=live npm *", "A=1 MODE=live /usr/bin/npm x", "deny"),
        ("MODE=live npm *", "env MODE=live npm x", "deny"),
        ("MODE=live npm *", "MODE=$a npm x", "ask"),
        ("MODE=live npm *", "MODE=test npm x", None),
        ("MODE=live npm *", "npm x", None),
        ("*DROP TABLE*", 'psql -c "DROP TABLE users"', "deny"),
        ("git commit * --no-verify *", "git commit --no-verify", "deny"),
    ],
)
def test_what_a_deny_pattern_finds(pattern, line, decision):
    assert decide(Policy(deny=[f"execute({pattern})"]), line) == decision


def test_a_function_is_not_what_its_name_says():
    assert not is_read_only("ls() { ls; }; ls")
    assert decide(ALLOW, "echo() { echo; }; echo") is None


def nested(command):
    forms = ["echo a; {}", "{} | echo a", "echo a && {}", "( {} )", "{{ {}; }}", 'echo "$( {} )"', "echo <( {} )"]
    forms += ["if echo a; then {}; fi", "for a in b; do {}; done", "echo a\n{}"]
    runners = ["sh -c", "bash -lc", "eval", "env nice -n 1 sh -c", "timeout 1 bash -c"]
    steps = [form.format for form in forms] + [lambda line, run=run: f"{run} {shlex.quote(line)}" for run in runners]

    def apply(chosen):
        line = command
        for step in chosen:
            line = step(line)
        return line

    return st.lists(st.sampled_from(steps), max_size=4).map(apply)


@SEEDED
@given(nested("rm x"))
def test_nesting_never_hides_a_command(line):
    assert decide(DENY, line) == "deny"
    assert decide(ALLOW, line) is None
    assert not is_read_only(line)


@SEEDED
@given(nested("git status"))
def test_nesting_keeps_an_allow(line):
    assert decide(ALLOW, line) == "allow"


@SEEDED
@given(st.tuples(*(st.sampled_from([f"'{c}'", f'"{c}"', f"\\{c}", c, f"$'\\x{ord(c):x}'", f"''{c}"]) for c in "rm")))
def test_quoting_never_hides_a_command(letters):
    assert decide(DENY, "".join(letters) + " x") == "deny"


@SEEDED
@given(st.text("ab rm;|&$()<>`'\"\\#*{}é", max_size=20))
def test_quoted_text_is_only_an_argument(text):
    assert decide(DENY, f"echo {shlex.quote(text)}") != "deny"


@SEEDED
@given(st.lists(st.sampled_from([*" \n;|&$()<>`'\"\\#*{}[]=~\0\ud800", "cd ", "rm -r ", "sh ", "<<E", "E"])))
def test_any_text_gets_a_verdict(pieces):
    assert decide(Policy(deny=["execute(ls)", "edit(a)"]), "".join(pieces)) in (None, "ask", "deny")
