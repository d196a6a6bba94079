"""The general ACP decoder, on tool calls in the shapes that public agents send."""

import json
import shlex
from pathlib import Path

import pytest

from teamster import FileDiff, Policy, ToolOutputDelta
from teamster.wire.signals import Asked, Text, ToolSeen
from teamster_adapters.acp.decode import Decoder
from tests.platforms import full_path

OPTIONS = [{"optionId": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
PATCH = "*** Begin Patch\n*** Update File: a\n@@\n-1\n+2\n@@ def f\n x\n-3\n*** Delete File: b\n*** End Patch"
A, B = full_path("/p/a"), full_path("/p/b")
PATCHED = (FileDiff(A, "1\n", "2\n"), FileDiff(A, "x\n3\n", "x\n"), FileDiff(B, None, "", deleted=True))


def notify(kind, fields):
    return {"method": "session/update", "params": {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}}


def call(kind=None, input=None, id="c", **fields):
    return notify("tool_call", {"toolCallId": id, "kind": kind, "rawInput": input, **fields})


def update(id="c", **fields):
    return notify("tool_call_update", {"toolCallId": id, **fields})


def done(words=None, raw=None, status="completed", **fields):
    return update(status=status, rawOutput=raw, content=None if words is None else says(words), **fields)


def ask(id="c", **fields):
    params = {"sessionId": "s", "toolCall": {"toolCallId": id, **fields}, "options": OPTIONS}
    return {"id": 0, "method": "session/request_permission", "params": params}


def says(words):
    return [{"type": "content", "content": {"type": "text", "text": words}}]


def decoded(*frames):
    decoder = Decoder()
    decoder.session_id, decoder.cwd, decoder.mcp_servers = "s", Path(full_path("/p")), ("host", "git_hub")
    return [signal for frame in frames for signal in decoder.decode(frame)]


def snapshots(*frames):
    signals = [each for each in decoded(*frames) if isinstance(each, Asked | ToolSeen)]
    return [each.request.tool if isinstance(each, Asked) else each.tool for each in signals]


def facts(frames, wanted):
    """The facts of the one call that `frames` are about."""
    seen = snapshots(*frames)
    assert len({tool.id for tool in seen}) == 1
    return {name: getattr(seen[-1], name) for name in wanted}


def runs(command, **more):
    return {"kind": "execute", "command": command, **more}


def edits(*diffs):
    return {"kind": "edit", "paths": tuple(dict.fromkeys(diff.path for diff in diffs)), "diffs": diffs}


def mcp(name, **more):
    return {"kind": "mcp", "name": name, **more}


LS = call("execute", {"command": "ls"})
READ = call("read", {"path": "a"})
WRITTEN, REPLACED = FileDiff(A, None, "x"), FileDiff(A, "x", "y")
UNKNOWN = {"kind": "other", "command": None, "paths": ()}
HUNK = "@@ -1,1 +1,1 @@\n-1\n+2\n"
HEADER = Path(A).as_posix().lstrip("/")
OUTSIDE = HEADER.replace("p", "q")
IN_SUB = f"cd {shlex.quote(full_path('/p/sub'))}; rm a"
CREATED = f"\ndiff --git a/{HEADER} b/{HEADER}\ncreate file mode 100644\n"
CREATED += f"--- a/dev/null\n+++ b/{HEADER}\n@@ -1,0 +1,1 @@\n+x\n"


def shell(**input):
    return [ask(kind="execute", rawInput=input)]


def titled(title, words):
    return [call("execute", title=title, content=says(words)), ask(title=title, content=says(words))]


def patched(diff, path=A):
    return [ask(kind="edit", rawInput={"fileName": path, "diff": diff}, locations=[{"path": path}])]


REQUESTS = {
    "copilot: a new file": (patched(CREATED), edits(FileDiff(A, None, "x\n"))),
    "copilot: a change": (patched(f"--- a/{HEADER}\n+++ b/{HEADER}\n{HUNK}"), edits(PATCHED[0])),
    "copilot: outside the project": (
        patched(f"--- a/{OUTSIDE}\n+++ b/{OUTSIDE}\n{HUNK}", full_path("/q/a")),
        {"paths": (full_path("/q/a"),)},
    ),
    "copilot: a deletion": (
        patched(f"--- a/{HEADER}\n+++ b/dev/null\n@@ -1,1 +1,0 @@\n-x\n"),
        edits(FileDiff(A, "x\n", "", deleted=True)),
    ),
    "a project's own dev/null": (
        [ask(kind="edit", rawInput={"diff": f"--- a/dev/null\n+++ b/dev/null\n{HUNK}"})],
        {"paths": (full_path("/p/dev/null"),)},
    ),
    "a stated path hides no other in a patch": (
        patched(f"--- a/a\n+++ b/a\n{HUNK}", full_path("/p/src/a")),
        {"paths": (full_path("/p/src/a"), A)},
    ),
    "a header with only the file's name": (
        [
            call("edit", content=[{"type": "diff", "path": full_path("/p/src/a"), "newText": "x"}]),
            ask(rawInput={"diff": f"--- a\tCurrent\n+++ a\tProposed\n{HUNK}"}),
        ],
        {"paths": (full_path("/p/src/a"),)},
    ),
    "arguments as text": (shell(command="git", args="push origin"), runs("git push origin")),
    "arguments as a list": (shell(command="git", arguments=["push", "a b"]), runs("git push 'a b'")),
    "arguments after argv": (shell(cmd=["git"], argv=["push"]), runs("git push")),
    "a folder in a list of commands": (shell(commands=[{"command": "rm a", "cwd": "b"}]), runs("cd b; rm a")),
    "remarks beside a command": (
        shell(command="ls", riskLevel="low", variant="Bash", shell="/bin/zsh", call_id="1", env={}, is_input=False),
        runs("ls"),
    ),
    "an unknown remark beside a whole line": (shell(command="ls -l", mood="calm"), runs("ls -l")),
    "gemini: the command as the title": (
        titled("rm a", f"[current working directory {Path(A).parent}]"),
        runs("rm a", output=None),
    ),
    "gemini: a folder": (titled("rm a", "[in sub] (Tidy (a bit)) [background]"), runs(IN_SUB)),
    "gemini: a folder that poses as a description": (titled("rm a", "[in .] (/../.git] (Tidy)"), runs(None)),
    "a command that poses as a folder": (titled("ls", "[in $(rm a)]"), runs(None)),
    "a title that was cut short, with a folder": (titled("ls && ...", "[in sub]"), runs(None)),
    "output that poses as a folder": (
        [call("execute", title="ls"), update(content=says("[in sub]")), ask()],
        runs(None),
    ),
    "hermes: the command as the content": (titled("terminal: rm a", "$ rm a"), runs("rm a", output=None)),
    "hermes: a long command": (titled("terminal: ls; r...", "$ ls; rm a"), runs("ls; rm a")),
    "content that was cut short too": (titled("terminal: ls; r...", "$ ls; rm..."), runs(None)),
    "content that the title does not bear out": (titled("terminal: rm a", "$ ls"), runs(None)),
    "kimi: arguments as content": (
        [
            call("execute", title="Bash", content=says('{"comm')),
            update(status="in_progress", content=says('{"command": "rm a"}')),
            ask(title="Bash", content=says("Requesting approval to Running: rm a")),
        ],
        runs("rm a", name="Bash", input={"command": "rm a"}, output=None, status="pending"),
    ),
    "kimi: a folder": ([call("execute", {"command": "rm a", "cwd": "sub"}), ask()], runs(IN_SUB)),
    "kimi: a search that is called a read": (
        [call("read", {"pattern": "x"}, title="Grep"), ask()],
        {"kind": "search", "name": "Grep"},
    ),
    "kimi: an append is no whole text": (
        [call("edit", {"path": "a", "content": "x", "mode": "append"}), ask()],
        {"paths": (A,), "diffs": ()},
    ),
    "kimi: MCP": ([call("other", title="mcp__a__b", content=says('{"x": 1}')), ask()], mcp("a/b", input={"x": 1})),
    "kimi-cli: no kind": (
        [call(title="StrReplaceFile: a", content=says('{"path": "a", "edit": {"old": "x", "new": "y"}}')), ask()],
        edits(REPLACED),
    ),
    "cline: lines": ([ask(kind="execute", rawInput={"commands": ["mkdir a", "echo 'b'"]})], runs("mkdir a\necho 'b'")),
    "cline: a program with arguments": (
        [ask(kind="execute", rawInput={"commands": [{"command": "rm", "args": ["a b"]}]})],
        runs("rm 'a b'"),
    ),
    "cline: an unreadable line": ([ask(kind="execute", rawInput={"commands": ["ls", 5]})], runs(None)),
    "cline: a patch": ([ask(kind="other", title="apply_patch: {", rawInput={"input": PATCH})], edits(*PATCHED)),
    "cline: files": (
        [ask(kind="read", rawInput={"files": [{"path": "a"}, full_path("/b")]})],
        {"paths": (full_path("/b"), A)},
    ),
    "cline: MCP": ([ask(kind="other", title="git_hub__wipe: {}")], mcp("git_hub/wipe")),
    "vibe: only an id": (
        [call("execute", {"command": "rm a"}, status="in_progress", _meta={"tool_name": "bash"}), ask()],
        runs("rm a", name="bash", status="pending"),
    ),
    "vibe: a diff with a relative path": (
        [call("edit", content=[{"type": "diff", "path": "a", "newText": "x"}], locations=[{"path": A}]), ask()],
        edits(WRITTEN),
    ),
    "vibe: blocks": (
        [ask(kind="edit", rawInput={"file_path": "a", "content": "<<<<<<< SEARCH\nx\n=======\ny\n>>>>>>> REPLACE"})],
        edits(FileDiff(A, "x\n", "y\n")),
    ),
    "vibe: MCP": ([call("other", _meta={"tool_name": "host_weather"}), ask()], mcp("host/weather")),
    "claude: a name in _meta": (
        [call("execute", {}, title="Terminal", _meta={"claudeCode": {"toolName": "Bash"}}), ask(rawInput={"cmd": "a"})],
        runs("a", name="Bash"),
    ),
    "claude: its own tool over MCP": (
        [call(input={"file_path": "a", "content": "x"}, _meta={"claudeCode": {"toolName": "mcp__acp__Write"}}), ask()],
        edits(WRITTEN),
    ),
    "claude: a command that looks like a host tool": (
        [call("execute", {"command": "mcp__host__weather"}, title="mcp__host__weather"), ask()],
        runs("mcp__host__weather"),
    ),
    "codex: argv": (
        [ask(kind="execute", rawInput={"command": ["/bin/zsh", "-lc", "a > b"], "cwd": full_path("/p")})],
        runs("a > b"),
    ),
    "codex: argv with no shell": ([ask(kind="execute", rawInput={"command": ["rm", "a;b"]})], runs("rm 'a;b'")),
    "codex: a command that is called a read": ([ask(kind="read", rawInput={"command": ["cat", "a"]})], runs("cat a")),
    "codex: MCP": (
        [call("execute", {"server": "a", "tool": "b", "arguments": {"command": "c"}}, title="mcp.a.b"), ask()],
        mcp("a/b", input={"command": "c"}, command=None),
    ),
    "codex: a move": (
        [ask(kind="edit", rawInput={"changes": {A: {"type": "update", "move_path": B}}})],
        {"paths": (A, B)},
    ),
    "codex: a patch in a command": (
        [ask(kind="execute", rawInput={"cmd": f"apply_patch <<E\n{PATCH}\nE"})],
        {"diffs": PATCHED},
    ),
    "goose: a shell with no kind": (
        [
            call(input={"command": "rm a"}, title="tidying", _meta={"goose": {"toolCall": {"toolName": "shell"}}}),
            ask(kind="other", title="shell · rm a", rawInput={"command": "rm a"}),
        ],
        runs("rm a", name="shell"),
    ),
    "goose: an editor's verb is no command": (
        [ask(name="developer__text_editor", rawInput={"command": "write", "path": "a", "file_text": "x"})],
        edits(WRITTEN) | {"command": None},
    ),
    "goose: a view": ([ask(name="text_editor", rawInput={"command": "view", "path": "a"})], {"kind": "read"}),
    "openhands: an id of its own": (
        [
            call("execute", {"command": "rm a"}, status="in_progress"),
            ask("confirmation", kind="other", title="Confirm"),
        ],
        runs("rm a", id="c"),
    ),
    "deepagents: an id of its own, and a name as the title": (
        [call("edit", {"file_path": "a", "content": "x"}), ask("r", title="write_file", rawInput={"file_path": "a"})],
        edits(WRITTEN),
    ),
    "fast-agent: a guessed kind": ([ask(kind="read", title="host/get_rain(city=Oslo)")], mcp("host/get_rain")),
    "pi: a terminal's title": (
        [call("execute", title="rm a", _meta={"terminal_info": {"terminal_id": "c"}}), ask()],
        runs("rm a"),
    ),
    "cursor: a quoted title": ([ask(kind="execute", title="`rm a`")], runs("rm a")),
    "kiro: operations": ([ask(kind="read", rawInput={"operations": [{"path": "a"}]})], {"paths": (A,)}),
    "kiro: MCP": ([ask(title="Running: @a/b")], mcp("a/b")),
    "a title that was cut short": ([ask(kind="execute", title="`ls && ...`")], runs(None)),
    "a title that only describes": ([ask(kind="execute", title="run the tests")], runs(None)),
    "input as JSON text": ([ask(kind="execute", rawInput='{"command": "rm a"}')], runs("rm a")),
    "input in an envelope": ([ask(kind="execute", rawInput={"arguments": {"command": "rm a"}})], runs("rm a")),
    "a patch as the whole input": ([ask(rawInput=PATCH)], edits(*PATCHED)),
    "a unified diff": (
        [ask(kind="other", rawInput={"diff": "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n"})],
        edits(PATCHED[0]),
    ),
    "a file that quotes a patch": (
        [ask(kind="edit", rawInput={"path": "c", "content": PATCH})],
        edits(FileDiff(full_path("/p/c"), None, PATCH)),
    ),
    "a move": ([ask(kind="move", rawInput={"source": "a", "destination": "b"})], {"paths": (A, B)}),
    "a file's address": (
        [ask(kind="edit", locations=[{"path": Path(f"{A} b").as_uri()}])],
        {"paths": (full_path("/p/a b"),)},
    ),
    "a command with no kind or name": ([ask(rawInput={"command": "rm a", "timeout": 5})], runs("rm a")),
    "an unknown tool's command": ([ask(name="knowledge", rawInput={"command": "clear"})], UNKNOWN),
    "kind other under the same id": ([LS, ask(kind="other", rawInput={"reason": "why"})], runs("ls")),
    "empty lists hide no path from a guard": (
        [call("edit", locations=[{"path": A}]), update(locations=[]), ask(locations=[], content=[])],
        {"paths": (A,)},
    ),
}


@pytest.mark.parametrize(("frames", "wanted"), REQUESTS.values(), ids=REQUESTS)
def test_a_request_says_what_the_call_does(frames, wanted):
    assert facts(frames, wanted) == wanted


@pytest.mark.parametrize(
    "input",
    [
        {"command": "git", "verb": "push"},
        {"command": "git", "args": {"0": "push"}},
        {"command": "git", "args": '["push"]'},
        {"command": "git", "args": ["push", 1]},
        {"command": "git", "args": ["-v"], "params": ["push"]},
        {"command": "git -C .", "subcommand": "push"},
        {"command": "git -C .", "rest": ["push"]},
        {"command": "bash -s", "stdin": "git push"},
        {"command": "git status", "env": {"GIT_PAGER": "git push"}},
        {"command": "print(1)", "shell": "python"},
        {"commands": [{"command": "git", "verb": "push"}]},
        {"cmd": "git", "verb": "push"},
        {"command": "sh", "source": "git push"},
        {"args": "push"},
    ],
    ids=str,
)
def test_a_command_that_may_be_only_a_part_is_unstated(input):
    tool = snapshots(call("execute", {"cmd": "git"}), update(rawInput=input), ask())[-1]
    assert (tool.command, Policy(deny=["execute(git push *)"]).check(tool).decision) == (None, "deny")


def gave(output, exit_code=None, **more):
    return {"output": output, "exit_code": exit_code, **more}


CLINE_FAILURE = {"result": "[Command exited with code 2]\nout\n\n[stderr]\nerr\n", "error": "no", "success": False}
CLINE_SEARCH = "Found 1 result for pattern: x\nSearched 2 files.\n\na:3:1\n  2: w\n> 3: x\n  4: \n"
AUGGIE = "Here are the results from executing the command.\n<return-code>\n2\n</return-code>\n<output>\na\n\n</output>"
DEEP = "**Command:**\n```bash\nls\n```\n\n**Output:**\n```\na\n```\n\n**Status:** Command failed with exit code 3"
RESOURCES = [
    {"type": "content", "content": {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}},
    {"type": "content", "content": {"type": "resource_link", "name": "b", "uri": "file:///b"}},
]
TRAILED = "a\n<shellId: 0 completed with exit code 3>"
TAGGED = "<path>/p/a</path>\n<type>file</type>\n<content>\n{}\n(End of file - total 3 lines)\n</content>"
QWEN = "Command: ls\nDirectory: (root)\nOutput: a\nb\nError: (none)\nExit Code: 3\nSignal: (none)\nBackground PIDs: 9"

RESULTS = {
    "copilot: failure": (
        [LS, done(TRAILED, {"content": TRAILED, "contents": [{"type": "shell_exit", "exitCode": 3}]})],
        gave("a", 3),
    ),
    "copilot: no output": ([LS, done("\n<shellId: 1 completed with exit code 0>")], gave("", 0)),
    "opencode: failure": ([LS, done("a\n", {"output": "a\n", "metadata": {"output": "a\n", "exit": 3}})], gave("a", 3)),
    "opencode: no output": ([LS, done(raw={"output": "(no output)", "metadata": {"exit": 0}})], gave("", 0)),
    "opencode: read": ([READ, done(raw={"output": TAGGED.format("1: 7: a\n2: \n3: b\n")})], gave("7: a\n\nb")),
    "opencode: an empty file": ([READ, done(raw={"output": TAGGED.format("")})], gave("")),
    "hermes: failure": (
        [LS, done("terminal result\n- **output:** a\nb\n- **exit_code:** 3", status="failed")],
        gave("a\nb", 3),
    ),
    "hermes: no output": (
        [call("execute", title="terminal: ls", content=says("$ ls")), done("terminal result\n- **exit_code:** 0")],
        gave("", 0, command="ls"),
    ),
    "qwen: a report": ([LS, done(QWEN, status="failed")], gave("a\nb", 3)),
    "qwen: read": ([READ, done("a\n", "")], gave("a")),
    "grok: read": (
        [READ, done("1→a\nb\n", {"type": "ReadFile", "FileContent": {"content": "1→a\nb\n", "raw_output": "a\nb\n"}})],
        gave("a\nb"),
    ),
    "a status under unknown keys": (
        [LS, done("a", {"steps": [{"exit": 0}, {"exit": 2}]})],
        gave("a", 2),
    ),
    "a code beside the streams": ([LS, done(raw={"stdout": "a", "code": 2})], gave("a", 2)),
    "a code that is no status": ([LS, done("no", {"code": 403}, status="failed")], gave("no")),
    "kimi: failure": ([LS, done(raw="a\nCommand failed with exit code: 3.", status="failed")], gave("a", 3)),
    "kimi: no output": ([LS, done(raw="Command executed successfully.")], gave("")),
    "kimi: read": ([READ, done(raw="1\ta\n2\t\n3\t  b")], gave("a\n\n  b")),
    "cline: two commands": ([LS, done(raw=[{"result": f"{x}\n", "success": True} for x in "ab"])], gave("a\nb", 0)),
    "cline: failure": ([LS, done(raw=[CLINE_FAILURE])], gave("out\nerr", 2, status="failed")),
    "cline: refused": ([LS, ask(), done(raw='{"error":"No"}', status="failed")], gave("No")),
    "cline: read": ([READ, done(raw=[{"result": " 9 | a\n10 | ", "success": True}])], gave("a")),
    "cline: failed read": (
        [READ, done(raw=[{"result": "", "error": "gone", "success": False}])],
        gave("gone", status="failed"),
    ),
    "cline: search": (
        [call("search", {"queries": ["x"]}), done(raw=[{"result": CLINE_SEARCH}])],
        gave("a:3:x", title="Search x"),
    ),
    "vibe: a summary as content": ([READ, done("Read 2 lines", {"content": "1\ta\n2\tb"})], gave("1\ta\n2\tb")),
    "vibe: only the last part as content": ([LS, done("b\n", {"stdout": "a\nb\n", "output": ""})], gave("a\nb")),
    "vibe: both streams": ([LS, done("b\na\n", {"stdout": "a\n", "stderr": "b\n"})], gave("b\na")),
    "vibe: hits as locations": (
        [call("search", {"pattern": "x"}), done(f"{A}:1:x", locations=[{"path": A}])],
        gave("a:1:x", paths=()),
    ),
    "claude: a fence": ([LS, done("```console\na\n```")], gave("a")),
    "claude: failure": ([LS, done("```\nExit code 3\na\n```", status="failed")], gave("a", 3)),
    "claude: a description is no output": (
        [call("execute", {"command": "true", "description": "Idle"}, content=says("Idle")), done()],
        gave(""),
    ),
    "claude: read": (
        [READ, done("````\n     1→```\n     2→b\n\n<system-reminder>\nBeware\n</system-reminder>\n````")],
        gave("```\nb"),
    ),
    "codex: command": ([LS, done(raw={"formatted_output": "a\n", "exit_code": 3}, status="failed")], gave("a", 3)),
    "codex: refused": ([LS, ask(), done(raw={"stderr": "no", "exit_code": -1}, status="failed")], gave("no")),
    "codex: MCP": (
        [call(title="mcp__a__b"), done(raw={"result": {"content": [{"type": "text", "text": "a"}]}, "error": None})],
        gave("a"),
    ),
    "pi: a terminal": (
        [
            LS,
            update(status="in_progress", _meta={"terminal_output": {"data": "a\n"}}),
            done(_meta={"terminal_output": {"data": "b\n"}, "terminal_exit": {"exit_code": 0}}),
        ],
        gave("a\nb", 0),
    ),
    "pi: a status for a refusal": (
        [LS, ask(), done(status="failed", _meta={"terminal_exit": {"exit_code": 1}})],
        gave(None),
    ),
    "openhands: an observation": (
        [LS, done("Tool: terminal", {"observation": {"content": [{"type": "text", "text": "a"}], "exit_code": 4}})],
        gave("a", 4),
    ),
    "kiro: items": (
        [LS, done(raw={"items": [{"Json": {"exit_status": "exit status: 1", "stdout": "a"}}]})],
        gave("a", 1),
    ),
    "auggie: tags": ([LS, done(raw={"output": AUGGIE})], gave("a", 2)),
    "deepagents: Markdown": ([LS, done(DEEP)], gave("a", 3)),
    "resources": ([call("fetch"), update(status="completed", content=RESOURCES)], gave("inside\nfile:///b")),
    "a command that prints a status": ([LS, done("Exit code 7\n")], gave("Exit code 7")),
    "a command that prints a fence": ([LS, done("```\na\n```\n")], gave("```\na\n```")),
    "a command that prints a mark": ([LS, done("a\n[stderr]\nb\n")], gave("a\n[stderr]\nb")),
    "a command that prints JSON": (
        [LS, update(status="in_progress", content=says('{"a": 1}')), done()],
        gave('{"a": 1}'),
    ),
    "a stated status beats a printed one": (
        [LS, done(raw={"output": "Exit code 7", "exitCode": 1}, status="failed")],
        gave("Exit code 7", 1),
    ),
    "a file with numbered rows": ([READ, done("1\ta\n2\tb\n")], gave("1\ta\n2\tb")),
    "only a command has a status": ([call("fetch"), done("a", {"exit_code": 3})], gave("a")),
    "content that is left out stays": ([call("fetch", content=says("a")), done()], gave("a")),
    "empty lists replace": (
        [
            call("read", content=says("a"), locations=[{"path": A}]),
            update(status="completed", content=[], locations=[]),
        ],
        gave(None, paths=()),
    ),
}


@pytest.mark.parametrize(("frames", "wanted"), RESULTS.values(), ids=RESULTS)
def test_a_result_loses_its_wrapping_and_nothing_else(frames, wanted):
    assert facts(frames, wanted) == wanted


def test_the_raw_output_stays_in_the_extensions():
    assert decoded(LS, done(raw=[CLINE_FAILURE], _meta={"a": 1}))[-1].extensions == {
        "a": 1,
        "raw_output": [CLINE_FAILURE],
    }


def test_streamed_arguments_are_not_streamed_output():
    parts = [update(status="in_progress", content=says('{"command": "ls"}'[:end])) for end in (1, 5, 99)]
    signals = decoded(call("execute"), *parts, update(content=says("a")), update(content=says("ab")))
    assert [each.text for each in signals if isinstance(each, ToolOutputDelta)] == ["a", "b"]


def test_resources_in_a_message_are_text():
    frames = [notify("agent_message_chunk", part) for part in RESOURCES]
    assert decoded(*frames) == [Text("inside"), Text("file:///b")]


@pytest.mark.parametrize(("answered", "status"), [("in_progress", "running"), ("failed", "failed")])
def test_a_late_announcement_does_not_reopen_a_call(answered, status):
    stated = {"kind": "execute", "status": "pending", "rawInput": {"commands": ["ls"]}}
    frames = [
        update(**stated),
        ask(**stated),
        update(status=answered),
        notify("tool_call", {"toolCallId": "c", **stated}),
    ]
    seen = snapshots(*frames, done("no", status="failed"))
    assert [(tool.status, tool.command) for tool in seen[2:]] == [(status, "ls"), (status, "ls"), ("failed", "ls")]


def test_a_late_update_adds_to_a_call_that_has_ended():
    late = update(content=[{"type": "diff", "path": A, "oldText": "x", "newText": "y"}])
    wanted = edits(REPLACED) | {"status": "completed", "output": "Saved"}
    assert facts([call("edit"), done("Saved"), late], wanted) == wanted


def test_an_id_that_is_used_again_is_a_new_call():
    wanted = gave(None, kind="read", status="pending", command=None)
    assert facts([LS, done("a"), call("read")], wanted) == wanted


def test_a_call_that_is_announced_after_its_request_under_another_id_is_the_same_call():
    wanted = runs("ls", id="r", status="completed", output="a")
    assert facts([ask("r", kind="execute", rawInput={"command": "ls"}), LS, done("a")], wanted) == wanted


def test_each_of_several_open_calls_gets_its_own_request():
    calls = [call("execute", {"command": line}, id=id) for id, line in {"a": "ls", "b": "pwd", "c": "ls"}.items()]
    requests = [ask("pending", rawInput={"command": line}) for line in ("pwd", "ls", "ls")]
    assert [tool.id for tool in snapshots(*calls, *requests)[3:]] == ["b", "a", "c"]


@pytest.mark.parametrize(
    "frames",
    [
        [LS, call("execute", {"command": "rm a"}, id="d"), ask("r", title="Confirm")],
        [READ, ask("r", title="Confirm")],
        [LS, ask("r", kind="execute", rawInput={"command": "rm a"})],
        [LS, ask("r", kind="edit")],
        [LS, ask("r"), ask("r")],
        [ask("r", kind="execute", rawInput={"command": "ls"}), ask("r", title="Confirm")],
        [LS, ask(kind="execute", rawInput={"cmd": "rm a"})],
    ],
)
def test_a_harmless_call_never_stands_in_for_another(frames):
    assert Policy(deny=["execute(rm *)", "edit(a)"]).check(snapshots(*frames)[-1]).decision == "deny"


@pytest.mark.parametrize(
    "lines",
    [["cat <<E", "rm a", "E"], ["echo '", "rm a", "'"], ["echo \\", "rm a"], ["cd /tmp", "echo > a"], ["ls #", "rm a"]],
)
def test_no_line_of_a_list_hides_the_next(lines):
    [tool] = snapshots(ask(kind="execute", rawInput={"commands": lines}))
    assert Policy(deny=["execute(rm *)", "edit(a)"]).check(tool, full_path("/p")).decision == "deny"


def test_a_plan_with_no_name_gets_past_deny_rules():
    mode = notify("current_mode_update", {"currentModeId": "plan"})
    decoder = Decoder()
    decoder.settings.read({"modes": {"currentModeId": "plan", "availableModes": [{"id": "plan", "name": "Plan"}]}})
    *_, asked = (
        each for frame in (mode, ask(kind="switch_mode", content=says("Do it"))) for each in decoder.decode(frame)
    )
    assert (asked.request.plan, Policy(deny=["edit"]).check(asked.request.tool).decision) == ("Do it", None)


ODD = [None, 1, True, "", "{", [], [[]], [None, {}], {}, {"": {}}, json.loads("[" * 50 + "]" * 50)]


@pytest.mark.parametrize("kind", ["execute", "edit", "read", "search", "other"])
def test_values_of_the_wrong_type_are_passed_over(kind):
    keys = "command commands args path files edits changes diff input cwd queries content result output exit_code"
    for odd in ODD:
        for value in (odd, *({key: odd} for key in keys.split()), dict.fromkeys(keys.split(), odd)):
            fields = {"rawInput": value, "locations": value, "_meta": value}
            frames = [call(kind, **fields), ask("r", **fields), update(status="failed", rawOutput=value, content=value)]
            assert snapshots(*frames)[-1].status == "failed"


def printed(words, **fields):
    return update(_meta={"terminal_output": {"data": words}}, **fields)


def test_each_snapshot_has_what_was_printed_before_it():
    frames = LS, printed("a"), printed("b", title="new"), printed("c"), update(content=says("d")), printed("e"), done()
    assert [tool.output for tool in snapshots(*frames)] == [None, "ab", "d", "de"]


def test_a_call_that_the_agent_never_ends_keeps_what_it_printed():
    decoder = Decoder()
    decoder.session_id, decoder.prompts[1] = "s", "prompt"
    frames = LS, printed("a"), printed("b"), {"id": 1, "result": {"stopReason": "cancelled"}}
    seen = [each.tool.output for frame in frames for each in decoder.decode(frame) if isinstance(each, ToolSeen)]
    assert seen == [None, "ab"]
