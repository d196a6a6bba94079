"""One worktree, from its creation to its removal.

It lies in teamster's state folder, beside a label with all that another process needs to save the work in it. Its
process holds a lock on its name, so a label with a free lock belongs to a process that was killed.
"""

from __future__ import annotations

import contextlib
import glob
import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from teamster.control.users_checkout import UsersCheckout
from teamster.model.errors import SessionBusy, TeamsterError
from teamster.model.sandbox import Sandbox
from teamster.sandbox.layout import PLACEHOLDER_MTIME
from teamster.store import file_locks
from teamster.store.files import Damaged, digest, read_json, real_path, write_json
from teamster.store.locations import state_folder
from teamster.store.removing import remove_file, remove_folder, replace_file
from teamster.worktrees.commits import commit_tree, publish, signed
from teamster.worktrees.git import as_listing, as_paths, git, git_text
from teamster.worktrees.sources import Source, slug

_log = logging.getLogger("teamster")
_one_thread = threading.Lock()
_LOCK_POLL_SECONDS = 0.005
_GITLINK = "160000 "
_KEPT = ".kept"
"""Ends the name of the label of a session's kept worktree, which only that session takes up again."""


@dataclass(slots=True)
class Label:
    repository: str
    base: str
    branch: str
    """The name wanted for the branch."""
    owner: str
    """Tells this work's commits from all others, so that only they are ever replaced."""
    message: str
    holds_work: bool = False
    """False until the checkout is complete, and again once the work is saved."""
    by_products: dict[str, int] = field(default_factory=dict)
    """The files that commands made, with their times of change. They stay out of the commit unless they change."""
    start: str = ""
    """For a session: the commit that it went on from, which gives way on the branch. Its work is always finished."""
    users_top: str = ""
    """The top of the user's own checkout, unless the source is a URL."""


class Checkout:
    """Every method blocks, and raises `GitFailed` or `OSError`."""

    def __init__(self, name: str, label: Label) -> None:
        """Raises `SessionBusy` if a live process has this worktree."""
        (root := _root()).mkdir(0o700, parents=True, exist_ok=True)
        self.label = label
        self.top = root / name
        self.left_out: list[str] = []
        """After `commit`: the repositories inside this one that hold work, which a commit cannot carry."""
        self._repository = Path(label.repository)
        self._record = self._repository / "worktrees" / name
        self._label_file = root / f"{name}.json"
        self._lock = root / "locks", bytes.fromhex(digest(name))
        if not file_locks.acquire(*self._lock):
            raise SessionBusy(f"the worktree {self.top} is in use")

    @classmethod
    def create(cls, source: Source, branch: str, owner: str, message: str, name: str = "", start: str = "") -> Checkout:
        """A worktree of the commit `start`, by default the base. It is on no branch until its work is published."""
        label = Label(str(source.repository), source.base, branch, owner, message)
        return cls(name or new_name(source), label)._check_out(source, start or source.base)

    @classmethod
    def take_up(cls, source: Source, name: str, new_label: Callable[[], Label]) -> Checkout:
        """A session's worktree as it was kept, or as a killed process left it, or else a new one."""
        self = cls(name, Label(str(source.repository), source.base, "", "", ""))
        try:
            with contextlib.suppress(FileNotFoundError):
                self._label_file.with_suffix(_KEPT).replace(self._label_file)
            if self.top.is_dir() and (left := Label(**read_json(self._label_file))).holds_work:
                self.label = left
                (self.top / source.prefix).mkdir(parents=True, exist_ok=True)
                return self
            self._remove_files()
            self.label = new_label()
        except BaseException:
            self.release()
            raise
        return self._check_out(source, self.label.start)

    def _check_out(self, source: Source, commit: str) -> Checkout:
        label = self.label
        label.users_top = (
            str([source.origin, *source.origin.parents][source.prefix.count("/")]) if source.origin else ""
        )
        try:
            self._write_label()
            # A new worktree is as sparse as the one from which it is added. A copy of the repository lacks that one.
            parent = source.repository / source.record
            parent = parent if parent.is_dir() else source.repository
            with _registering(self._repository):
                git(parent, "worktree", "add", "--detach", "--no-checkout", str(self.top), commit)
            self._git("reset", "--hard", "--quiet", "--no-recurse-submodules")
            for folder in (source.prefix, *source.empty_folders):
                (self.top / folder).mkdir(parents=True, exist_ok=True)
            label.holds_work = True
            self._write_label()
        except BaseException:
            self.remove()
            raise
        return self

    def confine(self, sandbox: Sandbox, source: Source, writable: bool = True) -> Sandbox:
        """`sandbox`, in which git works but cannot change the user's branches, index or packed objects."""
        objects, large_files = self._repository / "objects", self._repository / "lfs"
        write = filter(os.path.isdir, (self._record, objects, large_files) if writable else ())
        relative = (each for each in sandbox.hide if not os.path.isabs(os.path.expanduser(each)))
        originals = [os.path.join(glob.escape(str(source.origin)), each) for each in relative if source.origin]
        above = [self.top] if source.prefix else []  # teamster's state folder is hidden, but for the `cwd`
        read = (*above, self._repository, objects / "pack", objects / "info")
        return Sandbox([*sandbox.write, *write], [*sandbox.hide, *originals], [*sandbox.read, *read], sandbox.network)

    def new_files(self) -> dict[str, int]:
        """The untracked files, by-products and submodules, with their times of change. Other tracked files have 0."""
        tracked, links, new = self._listed()
        paths = {*new, *self.label.by_products, *(f"{path}/" for path in links)}
        return dict.fromkeys(tracked, 0) | {path: changed for path in paths if (changed := self._changed_at(path))}

    def note_by_products(self, before: dict[str, int]) -> None:
        """Call after a command, with the `new_files` from before it."""
        known = self.label.by_products
        works = {path for path, changed in before.items() if known.get(path) != changed}
        after = self.new_files().items()
        self.label.by_products = {path: changed for path, changed in after if changed and path not in works}
        self._write_label()

    def commit(self, finished: bool) -> str | None:
        """One commit on the base with the files as they are now, or None if there is no change."""
        label = self.label
        (self._record / "index.lock").unlink(missing_ok=True)  # of a git that was ended with the agent
        tracked, links, new = self._listed()
        nested = [*(f"{path}/" for path in links), *(path for path in new if path.endswith("/"))]
        self.left_out = [path for path in nested if self._changed_at(path) > label.by_products.get(path, 0)]
        # `git add` would run `git status` in a submodule, and so any filter that an agent has configured there.
        paths = as_listing([".", *(f":(exclude,literal){path}" for path in links if (self.top / path).exists())])
        sparse = ("--sparse",) if (self._record / "info" / "sparse-checkout").exists() else ()
        if tracked:
            self._git("add", "--update", *sparse, "--pathspec-from-file=-", "--pathspec-file-nul", feed=paths)
        if staged := [path for path in tracked if path in label.by_products and not self._is_work(path)]:
            self._git("update-index", "--force-remove", "-z", "--stdin", feed=as_listing(staged))  # by `git add -A`
        if added := [path for path in new if self._is_work(path)]:
            self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=as_listing(added))
        tree = self._git("write-tree").decode().strip()
        if tree == git_text(self._repository, "rev-parse", f"{label.base}^{{tree}}"):
            return None
        return commit_tree(self._repository, tree, label.base, signed(label.message, label.owner, tree, finished))

    def save(self, finished: bool) -> tuple[str, str] | None:
        """Commits and publishes the work. Returns the commit and the branch."""
        label = self.label
        if commit := self.commit(finished or bool(label.start)):
            return commit, publish(self._repository, commit, label.branch, label.owner, label.start)
        if label.start not in ("", label.base):  # a session has undone all its earlier work
            publish(self._repository, label.base, label.branch, label.owner, label.start)
        return None

    def remove(self) -> None:
        """Call once the work is saved. A worktree with `left_out` stays, and is the user's to remove."""
        try:
            if not self.left_out:
                self.label.holds_work = False
                self._write_label()
                self._remove_files()
            if self.left_out and self.label.start:
                replace_file(self._label_file, self._label_file.with_suffix(_KEPT))
            else:
                remove_file(self._label_file)
        except OSError as error:
            _log.warning("the worktree %s could not be removed: %s", self.top, error)
        finally:
            self.release()

    def release(self) -> None:
        """Leaves the worktree as it is, for `recover`."""
        file_locks.release(*self._lock)

    def _remove_files(self) -> None:
        with _registering(self._repository):
            remove_folder(self._record)
        remove_folder(self.top)

    def _is_work(self, new_path: str) -> bool:
        left_by_others = (self.label.by_products.get(new_path), PLACEHOLDER_MTIME * 10**9)
        return not new_path.endswith("/") and self._changed_at(new_path) not in left_by_others

    def _listed(self) -> tuple[list[str], list[str], list[str]]:
        """The paths in the index, the submodules among them, and the paths that git neither tracks nor ignores."""
        listed = as_paths(self._git("ls-files", "-z", "--stage", "--others", "--exclude-standard", "-t"))
        tracked = [each.partition("\t")[2] for each in listed if not each.startswith("? ")]
        links = [each.partition("\t")[2] for each in listed if each.startswith(_GITLINK, 2) and each[0] != "?"]
        return tracked, links, [each[2:] for each in listed if each.startswith("? ")]

    def _changed_at(self, path: str) -> int:
        """For a folder, which ends in a slash, that of its newest file."""
        paths = _files_in(self.top / path) if path.endswith("/") else [self.top / path]
        return max((os.lstat(each).st_mtime_ns for each in paths if os.path.lexists(each)), default=0)

    def _git(self, *args: str, feed: bytes = b"") -> bytes:
        """The worktree's `.git` file is not asked, since an agent may have pointed it elsewhere."""
        return git(self.top, *args, feed=feed, env={"GIT_DIR": str(self._record), "GIT_WORK_TREE": str(self.top)})

    def _write_label(self) -> None:
        write_json(self._label_file, asdict(self.label))


def new_name(source: Source) -> str:
    return f"{slug(source.name)}-{uuid.uuid4().hex[:10]}"


def users_checkout_for(folder: Path) -> UsersCheckout | None:
    """If `folder` is in one of these worktrees, the checkout that the worktree stands in for."""
    with contextlib.suppress(ValueError, OSError, Damaged):
        name, *below = folder.relative_to(root := _root()).parts
        if top := read_json(root / f"{name}.json").get("users_top"):
            return UsersCheckout(Path(top), root / name, "/".join(below))
    return None


def recover(repository: Path) -> None:
    """Saves the work in this repository's worktrees whose processes were killed, and removes them."""
    recover_where(lambda label: label.repository == str(repository))


def recover_where(is_wanted: Callable[[Label], bool]) -> None:
    for file in _root().glob("*.json"):
        with contextlib.suppress(SessionBusy, OSError, Damaged):
            if is_wanted(label := Label(**read_json(file))):
                _recover(Checkout(file.stem, label), file)


def _recover(checkout: Checkout, file: Path) -> None:
    try:
        checkout.label = Label(**read_json(file))  # again, now that nobody can change it
        if checkout.label.holds_work and checkout.top.is_dir():
            checkout.save(finished=False)
        if sys.platform == "linux":
            from teamster.sandbox.placeholders import forget_exclusions

            forget_exclusions(f"{checkout.label.repository}/info/exclude", str(checkout.top))
        if checkout.left_out:
            _log.warning("the worktree %s is kept, since it has work in %s", checkout.top, checkout.left_out[0])
        checkout.remove()
    except TeamsterError as error:
        _log.warning("the worktree %s is kept, since its work could not be saved: %s", checkout.top, error)
    finally:
        checkout.release()


@contextlib.contextmanager
def _registering(repository: Path) -> Iterator[None]:
    """`git worktree add` reads the records of all other worktrees, and fails on one that is half made or half gone."""
    lock = _root() / "locks", bytes.fromhex(digest(str(repository)))
    with _one_thread:
        while not file_locks.acquire(*lock):
            time.sleep(_LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            file_locks.release(*lock)


def _root() -> Path:
    return real_path(state_folder()) / "worktrees"


def _files_in(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if name != ".git"]
        yield from (Path(folder, name) for name in names)
