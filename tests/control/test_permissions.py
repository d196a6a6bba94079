import os

import pytest

from teamster import Allow, Deny, FileDiff, PermissionRequest, Permissions, Runtime, ToolCall, ToolKind
from teamster.control.permissions import Gate
from teamster.model.options import Options
from teamster.testing import CallTool, RunCommand, WriteFile
from tests.platforms import WINDOWS, needs_symlinks


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "project"
    (project / ".git").mkdir(parents=True)
    return project


async def asked_about(steps, cwd, answer, **options):
    asked = []

    async def handler(request):
        asked.append(request.tool.title.removeprefix("Write ").removeprefix("Edit ").replace(os.sep, "/"))
        return answer

    async with Runtime.with_mock([steps]) as runtime:
        session = await runtime.open("claude", cwd=cwd, on_request=handler, **options)
        result = await session.run("go")
    assert len(result.tools) == len(steps)
    assert len(result.denied) == (len(asked) if isinstance(answer, Deny) else 0)
    return asked


@pytest.mark.parametrize(("mode", "asked"), [("ask", ["a", "ls"]), ("accept_edits", ["ls"]), ("allow_all", [])])
async def test_modes(mode, asked, project):
    assert await asked_about([WriteFile("a", ""), RunCommand("ls")], project, Deny(), permissions=mode) == asked


@needs_symlinks
@pytest.mark.parametrize("cwd", ["project", "alias"])
async def test_accept_edits_covers_only_the_project(cwd, project):
    (project / "out").symlink_to(project.parent)
    (project / "dangling").symlink_to(project.parent / "new")
    (project / "hooks").symlink_to(project / ".git")
    (project.parent / "alias").symlink_to(project)
    inside = ["a", "new/deep/a", "new/../a", ".gitignore", "out/project/a", str(project / "a")]
    outside = ["../a", "../project-2/a", (project.parent / "a").as_posix(), "out/a", "dangling", "a\0"]
    (inside if WINDOWS else outside).append("out/../a")  # Windows drops `..` before it follows a link
    git = [".git/config", ".GIT/config", "sub/.git", "hooks/pre-commit"]
    steps = [WriteFile(path, "") for path in inside + outside + git]
    assert await asked_about(steps, project.parent / cwd, Deny(), permissions="accept_edits") == outside + git


@pytest.mark.parametrize(
    "tool",
    [
        ToolCall("t", ToolKind.EDIT),
        ToolCall("t", ToolKind.MOVE, paths=("a", "../b")),
        ToolCall("t", ToolKind.EDIT, paths=("~/.bashrc",)),
        ToolCall("t", ToolKind.EDIT, paths=("a",), diffs=(FileDiff("../b", None, ""),)),
    ],
)
def test_accept_edits_asks_unless_every_place_is_known_to_be_inside(tool, project):
    assert Gate(Options(project, permissions=Permissions.ACCEPT_EDITS)).decide(PermissionRequest("r", tool)) is None


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (RunCommand("ls"), RunCommand("ls"), RunCommand("ls; rm a")),
        (WriteFile("a", "1"), WriteFile("a", "2"), WriteFile("b", "1")),
        (CallTool("x", {"n": 1}, asks=True), CallTool("x", {"n": 1}, asks=True), CallTool("x", {"n": 2}, asks=True)),
    ],
)
async def test_always_covers_the_same_call_and_no_other(first, same, other, project):
    assert len(await asked_about([first, same], project, Allow(always=True))) == 1
    assert len(await asked_about([first, other], project, Allow(always=True))) == 2
    assert len(await asked_about([first, same], project, Allow())) == 2


async def test_always_lasts_for_one_session(project):
    asked = []
    async with Runtime.with_mock({"": RunCommand("ls")}) as runtime:
        for sessions in (1, 2):
            session = await runtime.open("x", cwd=project, on_request=lambda r: asked.append(r) or Allow(always=True))
            await session.run("one")
            await session.run("two")
            assert len(asked) == sessions
