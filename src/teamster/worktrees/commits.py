"""Makes a worktree's one commit, puts it on a branch, and gives its diff."""

import contextlib
import itertools
import os
import re
from pathlib import Path

from teamster.store.files import digest
from teamster.store.git import NO_FILE
from teamster.worktrees.git import GitFailed, git, git_text, start_git

MAX_DIFF_BYTES = 32 << 20
_TRAILER = "Teamster-Work"
_UNFINISHED = "unfinished"
_NOBODY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "teamster"), ("EMAIL", "teamster@localhost"))
}
_ALL_BINARY = ("-c", "diff.default.binary=true", "-c", f"core.attributesFile={NO_FILE}")
_FILE_HEADER = re.compile(rb"(?m)^(?=diff --git )")


def commit_tree(repository: Path, tree: str, parent: str | None, message: str) -> str:
    """In the user's name, if git knows it."""
    args = ("commit-tree", "--no-gpg-sign", *(("-p", parent) if parent else ()), tree)
    text = message.replace("\0", "").encode()
    with contextlib.suppress(GitFailed):
        return git_text(repository, *args, feed=text)
    return git_text(repository, *args, feed=text, env=_NOBODY)


def signed(message: str, owner: str, tree: str, finished: bool) -> str:
    """The message with a trailer by which `publish` knows the owner's commit, as long as nobody has amended it."""
    return f"{message.strip()}\n\n{_TRAILER}: {_signature(owner, tree)}{'' if finished else f' {_UNFINISHED}'}\n"


def _signature(owner: str, tree: str) -> str:
    return digest(owner, tree)[:16]


def publish(repository: Path, commit: str, branch: str, owner: str, onto: str = "") -> str:
    """Puts the commit on a branch, and returns its name. If the name is taken, it gets a number.

    An earlier commit of the same owner gives way, as does `onto`, and stays in the branch's reflog. Publishing twice
    changes nothing.
    """
    for number in itertools.count(1):
        name = branch if number == 1 else f"{branch}-{number}"
        try:
            _move(repository, name, commit, "")
            return name
        except GitFailed:
            fields = f"--format=%(refname)%00%(objectname)%00%(worktreepath)%00%(tree)%00%(trailers:key={_TRAILER})"
            found, *tip = git_text(repository, "for-each-ref", "--count=1", fields, f"refs/heads/{name}").split("\0")
            if found != f"refs/heads/{name}":
                if "/" not in branch:
                    raise
                return publish(repository, commit, branch.replace("/", "-"), owner)  # a branch `teamster` is in the way
        old, checked_out, old_tree, old_trailer = tip
        if old != onto and _signature(owner, old_tree) not in old_trailer:
            continue
        tree, _, trailer = git(repository, "cat-file", "commit", commit).decode(errors="replace").partition("\n")
        is_final = not trailer.endswith(f" {_UNFINISHED}\n")
        if old == commit or (tree == f"tree {old_tree}" and (checked_out or not is_final or old == onto)):
            return name
        if not checked_out and (is_final or _UNFINISHED in old_trailer or old == onto):
            _move(repository, name, commit, old)
            return name
    raise AssertionError


def latest_branch(repository: Path, wanted: str) -> tuple[str, str] | None:
    """The name and the tip of the last branch that `publish` has made for a name that begins no other."""
    names = (f"refs/heads/{name}*" for name in (wanted, wanted.replace("/", "-")))
    fields = "--format=%(refname:lstrip=2) %(objectname)"
    found = git_text(repository, "for-each-ref", "--count=1", "--sort=-version:refname", fields, *names)
    name, _, tip = found.rpartition(" ")
    return (name, tip) if found else None


def is_replaceable(repository: Path, tip: str, owner: str) -> bool:
    """Whether a branch's tip is the owner's commit, and nobody has amended, merged, tagged or pushed it."""
    fields = f"--format=%(objectname)%00%(tree)%00%(trailers:key={_TRAILER},separator=%x20)"
    first, *others = git_text(repository, "for-each-ref", "--count=2", "--contains", tip, fields).split("\n")
    commit, tree, trailer = first.split("\0") if first else ("", "", "")
    return commit == tip and not others and _signature(owner, tree) in trailer


def _move(repository: Path, branch: str, commit: str, old: str) -> None:
    env = {name: value for name, value in _NOBODY.items() if name not in os.environ}  # for the reflog
    git(repository, "update-ref", "--create-reflog", "-m", "teamster", f"refs/heads/{branch}", commit, old, env=env)


def diff_of(repository: Path, commit: str) -> str | None:
    """What `git apply` takes, or None past `MAX_DIFF_BYTES`. A file that is not UTF-8 gets a binary patch."""
    if (patch := _patch(repository, commit)) is None:
        return None
    with contextlib.suppress(UnicodeDecodeError):
        return patch.decode()
    if (binary := _patch(repository, commit, *_ALL_BINARY)) is None:
        return None
    pairs = zip(_FILE_HEADER.split(patch), _FILE_HEADER.split(binary), strict=True)
    return b"".join(text if _is_utf8(text) else coded for text, coded in pairs).decode(errors="replace")


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="replace").encode() == text


def _patch(repository: Path, commit: str, *settings: str) -> bytes | None:
    args = ("-c", "core.quotePath=true", "diff-tree", "--patch", "--binary", "--find-renames", f"{commit}^", commit)
    no_index = {"GIT_INDEX_FILE": ""}  # the attributes in the user's index would choose the form of a patch
    with start_git(repository, *settings, *args, env=no_index) as process:
        assert process.stdout
        if len(patch := process.stdout.read(MAX_DIFF_BYTES + 1)) > MAX_DIFF_BYTES:
            process.kill()
            return None
        if (errors := process.communicate()[1]) and process.returncode:
            raise GitFailed(f"git diff-tree failed: {errors.decode(errors='replace').strip()}")
    return patch
