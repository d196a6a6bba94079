import pickle
import re

import pytest
from hypothesis import given, settings, strategies as st

from teamster.control.permissions import Gate
from teamster.control.policy import Policy
from teamster.model.errors import InvalidConfiguration, InvalidRequest
from teamster.model.options import Options, Permissions
from teamster.model.policy import PolicyLike
from teamster.model.requests import Deny, PermissionRequest
from teamster.model.tools import FileDiff, ToolCall, ToolKind
from teamster_adapters.acp.gemini.gate import KINDS as GEMINI_KINDS
from teamster_adapters.acp.qwen.tools import HARMLESS
from teamster_adapters.claude import tools as claude_tools
from teamster_adapters.pi.tools import QUESTION_TOOL
from tests.platforms import WINDOWS, needs_symlinks

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def test_deny_beats_ask_beats_allow():
    policy = Policy(allow=["edit"], ask=["edit(src/**)"], deny=["edit(src/*.lock)"])
    verdicts = [policy.check(call) for call in ("edit(src/a.lock)", "edit(src/a/b.lock)", "edit(a)", "read(a)")]
    assert [(verdict.decision, verdict.rule) for verdict in verdicts] == [
        ("deny", "edit(src/*.lock)"),
        ("ask", "edit(src/**)"),
        ("allow", "edit"),
        (None, None),
    ]


def test_a_policy_is_a_value():
    policy = Policy(deny=["edit"])
    assert isinstance(policy, PolicyLike)
    assert {pickle.loads(pickle.dumps(policy))} == {Policy(deny=("edit",))}
    with pytest.raises(AttributeError):
        policy.deny = ()


def test_denied_kinds():
    assert Policy(ask=["fetch"], deny=["edit(a)", "WebFetch"]).denied_kinds == {ToolKind.EDIT, ToolKind.OTHER}
    assert Policy(deny=["read(a)"]).denied_kinds == {ToolKind.READ, ToolKind.SEARCH}


@pytest.mark.parametrize(
    "marked",
    [
        *("^", "^exectue", "^exectue(ls)", "^raed", "^Bash(ls)", "edit(a^", "edit(^)", "edit(a)^b", "edit^ (a)"),
        *("execute(a ^| b)", "execute(a ^'b)", "execute(git^:*)", "fetch(https^://a)", "mcp(a^)", "read(^**.py)"),
        *("execute(git push^:*)", "edit(^$HOME/.ssh/**)", "edit(*.^[ch])", "edit(^[ab]*.py)", 'edit(^".env")', "^.env"),
        *("edit(.env^, .git/**)", "read(.env^),edit(.env)", "execute^:rm", "mcp(a/^)", "mcp(^/a)", "fetch(^.a.org)"),
    ],
)
def test_a_malformed_rule_is_pointed_at(marked):
    rule = marked.replace("^", "")
    with pytest.raises(InvalidConfiguration) as caught:
        Policy(deny=[rule])
    assert str(caught.value).split("\n")[1:] == [f"  {rule}", " " * (2 + marked.index("^")) + "^"]


@pytest.mark.parametrize("options", [{"deny": "edit"}, {"allow": [1]}, {"ask": None}, {"backstop": "no"}])
def test_wrong_types_are_refused(options):
    with pytest.raises(InvalidConfiguration, match=next(iter(options))):
        Policy(**options)


def test_a_bad_short_form_is_refused():
    with pytest.raises(InvalidRequest, match="exectue"):
        Policy().check("exectue(ls)")


@pytest.mark.parametrize("name", ["WebFetch", "Read", "Edit", "Bash", "read_file", "write", "task", "WebSearch"])
def test_a_rule_can_name_the_agents_tool(name):
    call = ToolCall("1", ToolKind.FETCH, name=name)
    assert Policy(deny=[name]).check(call).decision == "deny"
    assert Policy(allow=[name]).check(call).decision == "allow"
    assert Policy(deny=[name]).check("Glob").decision is None


@pytest.mark.parametrize("rule", ["execute(rm *)", "edit(a)", "read(a)", "search(a)", "fetch(a.org)", "mcp(a/b)"])
def test_a_call_without_detail_fails_closed(rule):
    call = ToolCall("1", ToolKind(rule.partition("(")[0]), "a title")
    assert Policy(deny=[rule]).check(call).decision == "deny"
    assert Policy(allow=[rule]).check(call).decision is None


@pytest.mark.parametrize(
    ("call", "denied", "allowed"),
    [
        ("fetch(https://A.Example.org.:8/b)", "deny", "allow"),
        ("fetch(https://b.test@a.example.org)", "deny", "allow"),
        ("fetch(https://a.%65xample.org)", "deny", "allow"),
        ("fetch(https://a.example.org@b.test/a.example.org)", None, None),
        ("fetch(https://a.example.org.b.test)", None, None),
        ("fetch(https://b.test\\@a.example.org)", "deny", None),
        ("fetch(https:/a.example.org)", "deny", None),
        ("mcp(db/drop)", "deny", "allow"),
        ("mcp(db2/drop)", None, None),
    ],
)
def test_hosts_and_mcp_tools(call, denied, allowed):
    rules = ["fetch(*.example.org)", "mcp(db/*)"]
    assert (Policy(deny=rules).check(call).decision, Policy(allow=rules).check(call).decision) == (denied, allowed)


@pytest.mark.parametrize(
    ("call", "decision"),
    [
        pytest.param("edit(src/in/a)", "deny", marks=needs_symlinks),
        # Windows drops `..` before it follows a link.
        ("edit(src/in/../keys/a)", "allow" if WINDOWS else "deny"),
        *((call, "deny") for call in ("edit(keys/out)", "read(~/keys/a)")),
        *((call, "deny") for call in ("delete(keys/a)", "move(keys)", "delete(.)", "search(keys)", "edit(a\0)")),
        ("search(.)", "ask"),
        ("search(src)", None),
        ("edit(src/a)", "allow"),
        pytest.param("edit(src/up/a)", None, marks=needs_symlinks),
        ("edit(src/../a)", None),
    ],
)
def test_paths_are_resolved(call, decision, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for folder in ("src", "keys"):
        (tmp_path / folder).mkdir()
    for link, target in {"src/in": "keys", "src/up": ".", "keys/out": "src"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    policy = Policy(allow=["edit(src/**)"], deny=["edit(keys/**)", "read(~/keys/**)"])
    assert policy.check(call, tmp_path).decision == decision


def test_an_allow_needs_every_path_and_a_deny_one():
    call = ToolCall("1", ToolKind.EDIT, paths=("a",), diffs=(FileDiff("b", None, ""),))
    assert Policy(allow=["edit(a)"]).check(call).decision is None
    assert Policy(allow=["edit(a)", "edit(b)"]).check(call).decision == "allow"
    assert Policy(deny=["edit(b)"]).check(call).decision == "deny"


@SEEDED
@given(
    st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "*b", "a*a"]), min_size=1, max_size=4),
    st.lists(st.sampled_from(["a", "b", "ab", "aa", ".b"]), min_size=1, max_size=4),
    st.sampled_from(["", "./", "x/../", "/no*where/", "../no*where//"]),
)
def test_path_patterns_agree_with_a_regex_however_the_path_is_spelt(pattern, path, detour):
    regex = "".join("(/[^/]+)*" if part == "**" else "/" + part.replace("*", "[^/]*") for part in pattern)
    regex += "" if "*" in "".join(pattern) else "(/.*)?"
    expected = bool(re.fullmatch(regex, "/" + "/".join(path)))
    for decision in ("allow", "deny"):
        policy = Policy(**{decision: [f"edit({'/'.join(pattern)})"]})
        verdict = policy.check(f"edit({detour}{'/'.join(path)})", "/no*where")
        assert verdict.decision == (decision if expected else None)


@pytest.mark.parametrize("path", ["app/[id]/page.tsx", "routes/$slug.tsx", "a,b.txt"])
def test_odd_file_names_can_be_ruled(path):
    assert Policy(deny=[f"edit({path})"]).check(f"edit({path})").decision == "deny"


@pytest.mark.parametrize(
    ("name", "allows"),
    [
        ("mcp__git-hub__wipe", True),
        ("mcp__git_hub__wipe", True),
        ("mcp__git-hub", True),
        ("wipe", False),
        ("git-hub_wipe", False),
    ],
)
def test_a_rule_can_name_an_mcp_tool_as_agents_do(name, allows):
    call = ToolCall("1", ToolKind.MCP, name="git-hub/wipe")
    assert Policy(deny=[name]).check(call).decision == "deny"
    assert Policy(allow=[name]).check(call).decision == ("allow" if allows else None)
    assert Policy(deny=[name]).check("mcp(other/list)").decision is None


@pytest.mark.parametrize(
    ("section", "denied_by"),
    [
        ("*** Delete File: src/a", ["delete", "delete(src/**)"]),
        ("*** Update File: src/a\r\n*** Move to: c\r", ["move", "move(src/a)", "move(c)"]),
        ("*** Move File: src/a -> c", ["move", "move(src/a)", "move(c)"]),
        ("*** Update File: src/a\n+*** Delete File: quoted", []),
    ],
)
def test_a_patch_counts_as_each_thing_that_it_does(section, denied_by):
    patch = f"*** Begin Patch\n*** Add File: b\n+b\n{section}\n*** End Patch"
    call = ToolCall("1", ToolKind.EDIT, input={"patch": patch}, paths=("b", "src/a", "c"))
    rules = ["delete", "delete(src/**)", "delete(b)", "move", "move(src/a)", "move(c)", "move(b)"]
    assert [rule for rule in rules if Policy(deny=[rule]).check(call).decision] == denied_by
    assert Policy(allow=["edit"]).check(call).decision == "allow"


CAFE, CAFE_DECOMPOSED = "caf\u00e9", "cafe\u0301"
OTHER_SPELLINGS = [
    ("edit(app/keys/a)", "edit(APP/Keys/A)", "deny"),
    ("edit(app/keys/a)", "delete(APP)", "deny"),
    ("edit(app/keys/a)", "move(app/KEYS)", "deny"),
    ("read(app/keys/**)", "search(APP)", "ask"),
    ("edit(not/yet/**)", "edit(NOT/Yet/a)", "deny"),
    ("edit(not/yet/**)", "move(NOT)", "deny"),
    ("edit(**/*.pem)", "edit(app/A.PEM)", "deny"),
    ("edit(app/**)", "edit(../PROJECT/app/a)", "deny"),
    ("edit(app/**)", "delete(../PROJECT)", "deny"),
    ("edit(app/**)", "execute(cd APP && echo > a)", "deny"),
    (f"edit({CAFE}/a)", f"edit({CAFE_DECOMPOSED}/a)", "deny"),
    (f"edit({CAFE_DECOMPOSED}/a)", f"delete({CAFE.upper()})", "deny"),
]


@pytest.fixture
def folding_project(tmp_path):
    """Where the file system tells cases apart, a link makes one name answer to its other case, as all do elsewhere."""
    (tmp_path / "project" / "app" / "keys").mkdir(parents=True)
    if not (other := tmp_path.with_name(tmp_path.name.swapcase())).exists():
        other.symlink_to(tmp_path)
    return tmp_path / "project"


@pytest.mark.parametrize(("rule", "call", "decision"), OTHER_SPELLINGS)
def test_where_case_is_ignored_a_deny_covers_every_spelling_and_an_allow_one(rule, call, decision, folding_project):
    assert Policy(deny=[rule]).check(call, folding_project).decision == decision
    if not WINDOWS:  # where an allow rule ignores case too
        assert Policy(allow=[rule]).check(call, folding_project).decision is None


@pytest.mark.parametrize(("rule", "call"), [each[:2] for each in OTHER_SPELLINGS])
def test_where_case_counts_another_spelling_is_another_file(rule, call, tmp_path):
    (tmp_path / "project" / "app" / "keys").mkdir(parents=True)
    if (tmp_path / "PROJECT").exists():
        pytest.skip("this file system ignores case")
    assert Policy(deny=[rule]).check(call, tmp_path / "project").decision is None


ANY_KIND = ["execute(rm *)", "edit(a)", "read", "delete", "fetch(example.org)", "mcp(a/*)", "subagent"]


@pytest.mark.parametrize(
    ("call", "denied_by"),
    [
        (ToolCall("1"), [*ANY_KIND, "WebFetch"]),
        (ToolCall("1", name="run_typescript"), ANY_KIND),
        (ToolCall("1", name="process", input={"action": "kill"}), ANY_KIND),
        (ToolCall("1", ToolKind.EXECUTE), ["execute(rm *)", "edit(a)", "read"]),
        (ToolCall("1", ToolKind.EDIT), ["edit(a)", "delete"]),
        (ToolCall("1", ToolKind.READ), ["read"]),
        (ToolCall("1", ToolKind.EDIT, diffs=(FileDiff("b", "x", "", deleted=True),)), ["delete"]),
        *((ToolCall("1", name=name), []) for name in ("TodoList", "ask_user_question", "ExitPlanMode", "skill")),
        ("WebSearch", []),
        ("edit", ["edit(a)"]),
    ],
)
def test_a_deny_rule_applies_to_whatever_a_call_might_be(call, denied_by):
    assert [rule for rule in [*ANY_KIND, "WebFetch"] if Policy(deny=[rule]).check(call).decision] == denied_by
    assert Policy(ask=ANY_KIND).check(call).decision != "deny"


@pytest.mark.parametrize(
    ("allow", "decision"), [("deploy", "allow"), ("other(dep*)", "allow"), ("other", "deny"), ("execute", "deny")]
)
def test_only_an_allow_rule_that_names_an_unknown_tool_exempts_it(allow, decision):
    verdict = Policy(allow=[allow], deny=["edit(a)"]).check("other(deploy)")
    assert verdict.decision == decision
    assert decision == "allow" or ("cannot tell" in verdict.reason and "an allow rule for deploy" in verdict.reason)
    assert Policy(allow=[allow], deny=["other"]).check("other(deploy)").decision == "deny"


def test_a_rename_in_a_unified_diff_is_a_move_and_no_delete():
    diff = "diff --git a/a b/b\nrename from a\nrename to b\n"
    call = ToolCall("1", ToolKind.EDIT, input={"diff": diff}, paths=("a", "b"), diffs=(FileDiff("a", None, "", True),))
    assert [Policy(deny=[rule]).check(call).decision for rule in ("move(b)", "delete")] == ["deny", None]


def test_the_tools_that_known_agents_take_for_harmless_pass_deny_rules():
    names = [*claude_tools.names_of([ToolKind.OTHER]), *HARMLESS, QUESTION_TOOL, "propose_plan"]
    names += [name for name, kind in GEMINI_KINDS.items() if kind == ToolKind.OTHER]
    assert [name for name in names if Policy(deny=["execute"]).check(ToolCall("1", name=name)).decision] == []


@pytest.mark.parametrize("mode", ["read_only", "plan", "allow_all"])
@pytest.mark.parametrize("call", [ToolCall("1"), ToolCall("1", ToolKind.EXECUTE), ToolCall("1", ToolKind.EDIT)])
def test_no_mode_lets_through_a_call_that_a_guard_cannot_read(mode, call, tmp_path):
    gate = Gate(Options(cwd=tmp_path, policy=Policy(deny=["edit(a)"]) if mode == "allow_all" else None))
    gate.mode = Permissions(mode)
    assert isinstance(gate.decide(PermissionRequest("r", call)), Deny)
