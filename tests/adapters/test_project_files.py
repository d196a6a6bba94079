"""How a guarded session reads a project's instructions and deny rules."""

import json
import re
from pathlib import Path

import pytest

from teamster import Agent, InvalidConfiguration, Policy, ProcessExited, ToolCall, ToolKind
from teamster_adapters.acp.grok import project as grok_project
from teamster_adapters.codex.project import _forbidden
from tests.platforms import WINDOWS

# Stands in for an agent: it saves its arguments, with the instructions that they point to, and exits.
REPORTER = """
import json, pathlib, sys
folders = [word.partition("=")[2] for word in sys.argv if word.startswith("--add-dir=")]
text = "".join(pathlib.Path(folder, "CLAUDE.md").read_text("utf-8") for folder in folders)
pathlib.Path({report!r}).write_text(json.dumps([sys.argv, text]))
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def launched(runtime, executable, tmp_path):
    """Opens a guarded session in `repo/app`. Gives the agent's flags, and Claude Code's instructions."""
    report = tmp_path / "report"
    program = executable(REPORTER.format(report=str(report)))
    for folder in (".git", "app"):
        (tmp_path / "repo" / folder).mkdir(parents=True)

    async def launch(id, files, **options):
        for name, content in files.items():
            path = tmp_path / "repo" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.raises(ProcessExited):
            await runtime.open(Agent.at(id, program), cwd=tmp_path / "repo" / "app", policy=Policy(), **options)
        argv, text = json.loads(report.read_bytes())
        return dict(word.partition("=")[::2] for word in argv), text

    return launch


async def test_imports_are_followed_only_inside_the_project(launched, tmp_path):
    (tmp_path / "repo" / "link.md").symlink_to("../secret")
    files = {
        "CLAUDE.md": "See @docs/style.md, @../secret and @link.md but not `@code.md`.",
        "docs/style.md": "Use tabs. @../CLAUDE.md".encode("utf-16"),
        "app/CLAUDE.md": "\ufeffBe brief.",
        "code.md": "Quoted.",
        "../secret": "Hush.",
    }
    _, text = await launched("claude", files)
    assert [text.count(words) for words in ("See @", "Use tabs.", "Be brief.", "Quoted.", "Hush.")] == [1, 1, 1, 0, 0]


async def test_only_the_deny_rules_are_kept_and_their_paths_stay_anchored(launched, tmp_path):
    settings = '{"permissions": {"deny": ["Read(/keys/**)", "WebFetch",], /* why */ "allow": ["Bash"]}}'
    flags, _ = await launched("claude", {".claude/settings.json": settings})
    kept = json.loads(flags["--settings"])["permissions"]
    place = (
        tmp_path.resolve().as_posix().replace(tmp_path.drive, f"/{tmp_path.drive[0].lower()}")
        if WINDOWS
        else tmp_path.resolve()
    )
    assert kept == {"deny": [f"Read(/{place}/repo/keys/**)", "WebFetch"]}


async def test_a_comma_does_not_split_a_rule_for_qwen(launched):
    flags, _ = await launched("qwen", {".qwen/settings.json": '{"permissions": {"deny": ["Read(*.{pem,key})"]}}'})
    assert {"Read(*.pem)", "Read(*.key)"} <= set(flags["--exclude-tools"].split(","))


@pytest.mark.parametrize(
    ("id", "name", "content"),
    [
        ("claude", ".claude/settings.local.json", "{"),
        ("claude", ".claude/settings.json", '{"permissions": {"deny": "Bash"}}'),
        ("qwen", ".qwen/settings.json", "[]"),
        ("gemini", ".gemini/policies/a.toml", "[[rule"),
        ("opencode", "opencode.jsonc", "{"),
    ],
)
async def test_deny_rules_that_cannot_be_read_are_refused_unless_the_project_is_hidden(launched, id, name, content):
    with pytest.raises(InvalidConfiguration, match=re.escape(f"{Path(name)} cannot be read")):
        await launched(id, {name: content})
    await launched(id, {}, project_settings=False)


@pytest.mark.parametrize(
    ("rule", "denied", "left"),
    [
        ("Bash(git push:*)", "execute(git push origin)", "execute(git pull)"),
        ("Bash(sed)", "execute(sed-custom a)", "execute(ls sed)"),
        ("Bash(rm -rf *)", "execute(ls && rm -rf a b)", "execute(rm a)"),
        ("Bash(git * main)", "execute(git push origin main)", "execute(git push)"),
        ("Bash(*--force*)", "execute(git push --force-with-lease a)", "execute(git push)"),
        ("Bash(curl * | sh)", "execute(curl a | sh)", "execute(sh a)"),
        ("Bash", "execute(ls)", "read(a)"),
        ("Read(./.env)", "read(.env)", "read(a)"),
        ("Read(**/*.{pem,key})", "read(/etc/a.key)", "read(a.txt)"),
        ("Write(src/[ab]?**.py)", "edit(src/a1.py)", "read(src/a1.py)"),
        ("WebFetch(domain:example.org)", "fetch(https://api.example.org/a)", "fetch(https://example.com)"),
        ("WebFetch(https://example.org/*)", "fetch(https://example.org/a)", "fetch(https://example.com)"),
        ("mcp__notes", "mcp(notes/drop)", "mcp(other/drop)"),
        ("MCPTool(notes__drop*)", "mcp(notes/drop_all)", "mcp(notes/list)"),
    ],
)
def test_groks_rule_denies_no_less_as_one_of_ours(rule, denied, left):
    policy = Policy(deny=grok_project.translated(rule), backstop=False)
    assert [policy.check(call).decision == "deny" for call in (denied, left)] == [True, False]


def test_a_rule_that_grok_skips_is_skipped_and_one_that_cannot_be_kept_is_refused():
    assert grok_project.translated("Agent(model:opus)") == []
    assert Policy(deny=grok_project.translated("*")).check(ToolCall("id", kind=ToolKind.OTHER)).decision == "deny"
    with pytest.raises(ValueError, match="cannot enforce"):
        grok_project.translated("Bash(* | sh)")


@pytest.mark.parametrize(
    "source",
    [
        'WHY = "No. " + "Ask."\nprefix_rule(["rm", ["a", "b"]], "forbidden", justification=WHY)',
        '[prefix_rule(pattern=["rm", each], decision="forbidden") for each in ["a", "b"]]',
        'def deny(last, first="rm"):\n    prefix_rule([first, last], "forbidden")\ndeny("a")\ndeny(last="b")',
    ],
)
def test_codexs_rules_may_be_a_small_program(source):
    assert list(_forbidden(source)) == [("rm", "a"), ("rm", "b")]


def test_a_rule_of_codexs_is_never_skipped():
    with pytest.raises(ValueError, match="line 1"):
        list(_forbidden('made = [prefix_rule(["rm", each], "forbidden") for each in ["a"]]'))
