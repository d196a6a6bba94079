"""Tells where a session in a worktree has left its work."""

from pathlib import Path

from teamster import Worktree
from teamster.cli.quoting import command_line
from teamster.cli.terminal import Screen, literal


def report(worktree: Worktree | None) -> None:
    """Call after the session's close."""
    if worktree is None:
        return
    lines = []
    if worktree.branch:
        is_here = Path.cwd().is_relative_to(Path(worktree.repository).parent)
        lines.append(f"The work is on the branch {worktree.branch}" + ("" if is_here else f" of {worktree.repository}"))
    elif worktree.commit:
        show = ["git", "--git-dir", worktree.repository, "show", "--binary", worktree.commit]
        lines.append(f"The folder is in no repository. To see the work: {command_line(show)}")
    if worktree.kept_folder:
        lines.append(f"Work that is in no commit is kept in {worktree.kept_folder}")
    Screen(stderr=True).print(literal("\n".join(lines) or "No file was changed.", "dim"))
