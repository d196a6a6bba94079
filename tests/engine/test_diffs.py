"""Whole-file diffs, judged by `git apply` on a copy of the project as it was."""

import os
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

import teamster as t
from teamster.engine.diffs import MAX_FILE_BYTES, WholeDiffs
from teamster.engine.tool_facts import ToolFacts
from teamster.testing import EditFile, RunCommand, WriteFile
from teamster.wire.signals import ToolSeen
from tests.platforms import needs_any_names, needs_fifos, needs_symlinks

LONG = "".join(f"line {number}\n" for number in range(1, 101))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def put(path, text):
    path.unlink(missing_ok=True) if text is None else path.write_bytes(text.encode())


def edit(path, *parts, id="one"):
    return t.ToolCall(
        id, t.ToolKind.EDIT, paths=(str(path),), diffs=tuple(t.FileDiff(str(path), *each) for each in parts)
    )


def completed(call):
    return replace(call, status=t.ToolStatus.COMPLETED)


def texts(call):
    return [(diff.old_text, None if diff.deleted else diff.new_text) for diff in call.diffs]


CHANGES = {
    "one line": (LONG, [("line 70\n", "new\n")], LONG.replace("line 70\n", "new\n")),
    "two hunks": ("a\nb\nc\n", [("a\n", "x\n"), ("c\n", "y\n")], "x\nb\ny\n"),
    "an addition": ("a\nb\n", [("a\n", "a\nmore\n")], "a\nmore\nb\n"),
    "an overwrite": ("a\nb\n", [(None, "c\n")], "c\n"),
    "a new file": (None, [(None, "c\n")], "c\n"),
    "a new empty file": (None, [(None, "")], ""),
    "an emptied file": ("a\n", [(None, "")], ""),
    "a deletion": ("a\n", [(None, "", True)], None),
    "an empty file's deletion": ("", [(None, "", True)], None),
    "CRLF": ("a\r\nb\r\n", [("b\n", "c\nd\n")], "a\r\nc\r\nd\r\n"),
    "a BOM and no last newline": ("\ufeffé\nb", [("b", "c\x0cd")], "\ufeffé\nc\x0cd"),
}


@pytest.mark.parametrize(
    "name", ["a.txt", "my café's notes.txt", pytest.param('tab\tand\n"quote".txt', marks=needs_any_names)]
)
@pytest.mark.parametrize(("before", "parts", "after"), CHANGES.values(), ids=CHANGES)
def test_git_applies_the_proposed_and_the_completed_diff(before, parts, after, name, project, tmp_path):
    diffs, file = WholeDiffs(project, lambda *_: True), project / name
    put(file, before)
    shutil.copytree(project, copy := tmp_path / "copy")
    proposed = diffs.complete(edit(file, *parts), waiting=True)
    put(file, after)
    [made] = diffs.complete(completed(edit(file, *parts))).diffs
    assert (texts(proposed), proposed.diffs) == ([(before, after)], (made,))
    subprocess.run(
        ["git", "-c", "core.autocrlf=false", "apply"],
        input=replace(made, root=str(project)).unified().encode(),
        cwd=copy,
        check=True,
    )
    assert [(each.name, each.read_bytes()) for each in copy.iterdir()] == [
        (name, each.read_bytes()) for each in project.iterdir()
    ]


@pytest.mark.parametrize("parts", [[], [("x", "y")], [("not in the file", "z")], [("", "an added line")]])
def test_the_disk_wins_over_what_the_agent_says(parts, project):
    diffs, file = WholeDiffs(project, lambda *_: True), project / "a"
    put(file, "x\nx\n")
    assert texts(diffs.complete(edit(file, *parts))) == parts
    put(file, "y\ny\n# formatted\n")
    assert texts(diffs.complete(completed(edit(file, *parts)))) == [("x\nx\n", "y\ny\n# formatted\n")]


@pytest.mark.parametrize("announced", [True, False])
@pytest.mark.parametrize("change", ["one line", "two hunks", "an addition", "CRLF"])
def test_an_edit_that_was_made_before_its_report_is_worked_backwards(change, announced, project):
    (before, parts, after), diffs, file = CHANGES[change], WholeDiffs(project, lambda *_: True), project / "a"
    put(file, after)
    if announced:
        diffs.complete(edit(file, *parts))
    assert texts(diffs.complete(completed(edit(file, *parts)))) == [(before, after)]


@pytest.mark.parametrize("together", [True, False])
def test_two_edits_of_one_file_each_have_their_own_change(together, project):
    diffs, file = WholeDiffs(project, lambda *_: True), project / "a"
    put(file, "a\nb\n")
    calls = [edit(file, ("a\n", "x\n"), id="one"), edit(file, ("b\n", "y\n"), id="two")]
    for call in calls:
        diffs.complete(call)
    put(file, "x\ny\n" if together else "x\nb\n")
    first = diffs.complete(completed(calls[0]))
    put(file, "x\ny\n")
    assert texts(first) + texts(diffs.complete(completed(calls[1]))) == [("a\nb\n", "x\nb\n"), ("x\nb\n", "x\ny\n")]


@needs_symlinks
def test_an_edit_through_a_link_is_one_change_to_its_target(project):
    diffs, link, target = WholeDiffs(project, lambda *_: True), project / "link", project / "target"
    put(target, "a\nb\n")
    link.symlink_to(target)
    call = replace(edit(target), diffs=edit(link, ("b\n", "c\n")).diffs + edit(target, ("b\n", "c\n")).diffs)
    assert diffs.complete(call, waiting=True).paths == (str(target), str(link))
    put(target, "a\nc\n")
    assert diffs.complete(completed(call)).diffs == (t.FileDiff(str(target), "a\nb\n", "a\nc\n"),)
    removal = edit(link, (None, "", True), id="two")
    assert diffs.complete(removal, waiting=True) == removal
    link.unlink()
    assert [diff.path for diff in diffs.complete(completed(removal)).diffs] == [str(link)]


def test_a_change_made_while_the_request_was_open_is_not_the_agents(project):
    diffs, call = WholeDiffs(project, lambda *_: True), edit(project / "a", ("a\n", "x\n"))
    put(project / "a", "a\n")
    diffs.complete(call, waiting=True)
    put(project / "a", "a\nthe user's\n")
    diffs.allowed(call.id)
    put(project / "a", "x\nthe user's\n")
    assert texts(diffs.complete(completed(call))) == [("a\nthe user's\n", "x\nthe user's\n")]


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_bytes(b"a\xff"),
        lambda path: path.write_bytes(b"a" + b"." * MAX_FILE_BYTES),
        pytest.param(lambda path: os.mkfifo(path), marks=needs_fifos),
        os.mkdir,
    ],
)
def test_a_file_that_cannot_be_read_keeps_the_agents_diff(make, project):
    diffs, call = WholeDiffs(project, lambda *_: True), edit(project / "a", ("a", "b"))
    make(project / "a")
    assert [texts(diffs.complete(each)) for each in (call, completed(call))] == [[("a", "b")]] * 2


async def test_a_secret_is_not_shown_because_the_model_named_it(project, anyio_backend, tmp_path):
    for secret in (tmp_path / "key", project / ".env"):
        put(secret, "secret\n")
    (project / "link").symlink_to(tmp_path / "key")
    script = [[WriteFile(name, "x") for name in ("../key", "link", ".env", "nul\0")]]
    async with t.Runtime.with_mock(script) as mocked:
        session = await mocked.open(
            "claude", cwd=project, policy=t.Policy(deny=["read(.env)"]), on_request=lambda _: t.Deny()
        )
        async with session.stream("go") as turn:
            shown = [event.to_json() async for event in turn]
    assert (len(turn.result.denied), [each for each in shown if "secret\\n" in each]) == (4, [])


async def test_a_request_and_the_result_have_the_whole_file_and_the_same_title(play, tmp_path):
    put(tmp_path / "a.txt", LONG)
    asked = []
    steps = [EditFile("a.txt", "line 70\n", "new\n"), WriteFile("a.txt", "b\n"), WriteFile("new.txt", "c\n")]
    session = await play([steps], on_request=lambda request: asked.append(request.tool) or t.Allow())
    for calls in ((await session.run("go")).tools, asked):
        assert [call.title for call in calls] == ["Edit a.txt", "Edit a.txt", "Write new.txt"]
        assert [texts(call) for call in calls] == [[CHANGES["one line"][::2]], [(LONG, "b\n")], [(None, "c\n")]]
        assert calls[0].diffs[0].unified().startswith("--- a/a.txt\n+++ b/a.txt\n@@ -67,7 +67,7 @@\n")


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize(
    ("paths", "title"), [(["a"], "Delete a"), (["missing"], "Delete missing"), (["a", "moved"], "Edit a, moved")]
)
def test_a_patch_that_only_deletes_is_titled_as_a_deletion(project, paths, title, hidden):
    put(project / "a", "a\n")
    agent = SimpleNamespace(options=SimpleNamespace(cwd=project, launcher=None), link=SimpleNamespace(shows=bool))
    facts = ToolFacts(agent, SimpleNamespace(denies_reading=lambda _: hidden))
    call = t.ToolCall("one", t.ToolKind.EDIT, paths=tuple(paths), diffs=(t.FileDiff(paths[0], None, "", deleted=True),))
    assert facts.seen(ToolSeen(call)).tool.title == title


async def test_an_exit_code_makes_a_command_fail(play):
    session = await play([[RunCommand("a"), RunCommand("b", exit_code=3)]], permissions="allow_all")
    calls = (await session.run("go")).tools
    assert [(call.status, call.exit_code) for call in calls] == [("completed", 0), ("failed", 3)]
