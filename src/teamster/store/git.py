"""Runs git for checkpoints. The user's repositories are only asked for names. Contents go in a shadow repository."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from teamster.model.errors import TeamsterError, UnsupportedFeature
from teamster.process.programs import find_program, folders_of
from teamster.store.removing import remove_file

NO_FILE = "/dev/null"
"""Git knows this name on Windows too."""
APART_FROM_CTRL_C = 0x200 if os.name == "nt" else 0
"""`CREATE_NEW_PROCESS_GROUP`, since Windows ignores `start_new_session`."""
_CHUNK = 1 << 20
_LISTING_SECONDS = 5
# These say where the user's configuration is, and that names the global excludes.
_USER_CONFIG = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
# fsmonitor is the only program that a listing could start. With it off, another owner's repository is safe to list.
_LISTING = ("-c", "core.fsmonitor=", "-c", "safe.directory=*", "-c", "core.longpaths=true")
# Files that a killed git leaves behind. With a `.keep` file there, saving the same files again would fail.
_LEFTOVERS = ("objects/pack/*.keep", "objects/pack/tmp_*", "fast_import_crash_*")


class Stopped(TeamsterError):
    """The caller gave up on a checkpoint that was being taken."""


class Git:
    def __init__(self, shadow: Path, project: Path) -> None:
        program = find_git(str(project))
        if program is None:
            raise UnsupportedFeature("this machine", "checkpoints", "they need git, which is not on PATH")
        self._program = program
        self._shadow = shadow
        self._as_plain_folder = (f"--git-dir={shadow}", "--work-tree=.")
        self._user_env = _environment()
        self._env = self._user_env | {
            "GIT_DIR": str(shadow),
            "GIT_CONFIG_GLOBAL": NO_FILE,
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def create(self) -> None:
        """Makes or completes the repository. A `git init` that is killed would leave locks that stop the next one."""
        for name in ("objects", "refs"):
            (self._shadow / name).mkdir(exist_ok=True)
        head = self._shadow / "HEAD"
        if not (head.exists() and head.stat().st_size):
            head.write_bytes(b"ref: refs/heads/main\n")

    def watch_host(self, marker: Path) -> subprocess.Popen[bytes]:
        """Starts a process that writes to `marker` when its stdin closes, which records when the host died."""
        with marker.open("wb") as output:
            return subprocess.Popen(
                [self._program, "hash-object", "--stdin"],
                cwd=self._shadow,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,  # on Windows, git may be a launcher, and this tells when the real one has ended
                start_new_session=True,  # a signal to the host's whole group must not reach it
                creationflags=APART_FROM_CTRL_C,
            )

    def names(self, folder: str) -> tuple[list[str], list[str], bool]:
        """A folder's visible paths, its ignored paths, and whether they follow from its `listing_rules`.

        A nested repository or an ignored folder is one path.
        """
        if in_repository := self._is_in_repository(folder):
            with suppress(TeamsterError):  # a .git that git cannot read makes it a plain folder
                return *self._names(folder), True
        return *self._names(folder, *self._as_plain_folder), not in_repository

    def _is_in_repository(self, folder: str) -> bool:
        """A folder that the repository around it ignores as a whole is a project of its own."""
        own_repository = os.path.lexists(os.path.join(folder, ".git"))
        return own_repository or self._query_project(folder, "check-ignore", "--quiet", ".").wait_status() == 1

    def listing_rules(self, folder: str) -> tuple[bytes, list[str]]:
        """What `names` goes by, apart from the folder's content: git's settings, and the files that it reads."""
        where = () if self._is_in_repository(folder) else self._as_plain_folder
        wanted = ("--show-toplevel", "--git-path", "index", "--git-path", "info/exclude")
        with (
            self._query_project(folder, *where, "rev-parse", *wanted) as finding,
            self._query_project(folder, *where, "config", "-z", "--path", "--get-regexp", r"^core\.") as reading,
        ):
            places, settings = finding.output(), reading.output()
        top, *own = os.fsdecode(places).split("\n")[:-1]
        if len(own) != 2:
            raise TeamsterError(f"a line break hides where git's files for {folder} are")
        named = (each.partition("\n") for each in _split(settings))
        config = self._user_env.get("XDG_CONFIG_HOME") or f"{self._user_env.get('HOME')}/.config"
        excludes = [f"{config}/git/ignore", *(value for key, _, value in named if key == "core.excludesfile" and value)]
        return places + settings, [
            *(os.path.join(folder, path) for path in own),
            *(os.path.join(top, path) for path in excludes),
            *(os.path.join(parent, ".gitignore") for parent in Path(folder).parents),
        ]

    def changed(self, folder: str, index: Path) -> list[str]:
        """The paths in `index` whose files in `folder` have another stamp, or are gone. Opens none of them."""
        argv = [self._program, "--work-tree=.", "diff-files", "-z", "--name-only"]
        return _split(_Command(argv, folder, self._env | {"GIT_INDEX_FILE": str(index)}).output(strict=True))

    def _names(self, folder: str, *where: str) -> tuple[list[str], list[str]]:
        listing = (*where, "ls-files", "-z", "--others", "--exclude-standard")
        with (
            self._query_project(folder, *listing, "--ignored", "--directory") as ignored,
            self._query_project(folder, *listing) as untracked,
            self._query_project(folder, *where, "ls-files", "-z", "--stage") as tracked,
        ):
            # Each entry is "mode id stage\tname". A submodule gets the slash that any other nested repository has.
            entries = _split(tracked.output())
            visible = [entry.partition("\t")[2] + ("/" if entry.startswith("160000") else "") for entry in entries]
            return _inside(visible) + _split(untracked.output()), _split(ignored.output())

    def _query_project(self, folder: str, *args: str) -> _Command:
        return _Command([self._program, *_LISTING, *args], folder, self._user_env)

    def save(self, contents: Iterable[tuple[int, IO[bytes]]], stop: Callable[[], bool]) -> list[str]:
        """Stores each (size, stream) byte for byte, and returns the blob ids. Raises `Stopped` once `stop` is true."""
        for pattern in _LEFTOVERS:
            for leftover in self._shadow.glob(pattern):
                remove_file(leftover, missing_ok=True)
        with self._start("-c", "core.compression=1", "fast-import", "--quiet") as git:
            ids = []
            with suppress(BrokenPipeError):  # output() gives git's own reason
                for size, stream in contents:
                    git.stdin.write(b"blob\nmark :1\ndata %d\n" % size)
                    while size:
                        if stop():
                            raise Stopped("the checkpoint was cancelled")
                        # A file that shrinks meanwhile is padded. Its times differ, so it is read again next time.
                        chunk = stream.read(min(size, _CHUNK)) or bytes(min(size, _CHUNK))
                        git.stdin.write(chunk)
                        size -= len(chunk)
                    git.stdin.write(b"\nget-mark :1\n")
                    git.stdin.flush()
                    ids.append(git.stdout.readline().decode().strip())
            git.output()
            return ids

    def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        """The size of each of the blobs that is stored."""
        answer = self._start("cat-file", "--batch-check").output("".join(f"{blob}\n" for blob in blobs).encode())
        return {words[0]: int(words[2]) for words in map(str.split, answer.decode().splitlines()) if len(words) == 3}

    @contextmanager
    def reader(self) -> Iterator[Callable[[str, IO[bytes]], None]]:
        """Yields a function that copies the blob with a given id into a stream."""

        def copy(blob: str, target: IO[bytes]) -> None:
            git.stdin.write(f"{blob}\n".encode())
            git.stdin.flush()
            left = int(git.stdout.readline().rpartition(b" ")[2] or -1)
            while left > 0 and (chunk := git.stdout.read(min(left, _CHUNK))):
                target.write(chunk)
                left -= len(chunk)
            if left:
                raise TeamsterError(f"a checkpoint is damaged: git could not read {blob}")
            git.stdout.read(1)

        with self._start("cat-file", "--batch") as git:
            yield copy

    def diff(self, before: Mapping[str, tuple[str, str]], after: Mapping[str, tuple[str, str]], limit: int) -> bytes:
        """The first `limit` bytes of the patch between two sets of files, each a (git mode, blob id) by path."""
        trees = self._tree(before), self._tree(after)
        with self._start("-c", "core.quotePath=false", "diff-tree", "--patch", "--find-renames", *trees) as git:
            patch = git.stdout.read(limit)
            if len(patch) < limit:
                git.output()
            return patch

    def _tree(self, files: Mapping[str, tuple[str, str]]) -> str:
        lines = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in files.items())
        with tempfile.TemporaryDirectory(dir=self._shadow) as scratch:
            index = os.path.join(scratch, "index")
            self._start("update-index", "-z", "--index-info", GIT_INDEX_FILE=index).output(os.fsencode(lines))
            return self._start("write-tree", GIT_INDEX_FILE=index).output().decode().strip()

    def _start(self, *args: str, **env: str) -> _Command:
        settings = "-c", without_hooks(self._program), "-c", "core.longpaths=true"
        return _Command([self._program, *settings, *args], str(self._shadow), self._env | env)


def without_hooks(program: str) -> str:
    """A setting that has git look for hooks below a file. On Windows, `nul` could be a folder that an agent made."""
    return f"core.hooksPath={program}"


def repository_files(folder: str) -> tuple[list[str], list[str]]:
    """The tracked files, and the untracked ones that are not ignored. There are none without git or a repository."""
    listing = [find_git(folder) or os.devnull, *_LISTING, "ls-files", "-z", "--exclude-standard"]
    with suppress(TeamsterError):
        tracked, untracked = (
            _Command([*listing, kind], folder, _environment()).output() for kind in ("--cached", "--others")
        )
        return _inside(_split(tracked)), _split(untracked)
    return [], []


def nested_repositories(folder: str) -> list[str]:
    """The submodules and other repositories that a repository tracks."""
    with suppress(TeamsterError, subprocess.TimeoutExpired):  # its index may be a named pipe
        listing = [find_git(folder) or os.devnull, *_LISTING, "ls-files", "-z", "--stage"]
        with _Command(listing, folder, _environment()) as git:
            entries = _split(git.output(seconds=_LISTING_SECONDS))
        return _inside(entry.partition("\t")[2] for entry in entries if entry.startswith("160000"))
    return []


def find_git(project: str) -> str | None:
    """Not one in the project, such as in its `.venv/bin`, which an agent may have put there."""
    folders = [os.path.abspath(each) for each in folders_of(os.environ.get("PATH", os.defpath))]
    outside = [each for each in folders if not Path(each).is_relative_to(project)]
    return find_program(["git"], outside + folders)


def _inside(names: Iterable[str]) -> list[str]:
    """Git lists whatever its index holds, and an agent may have written that."""
    inside = [name for name in names if not name.startswith("/") and "/../" not in f"/{name}/"]
    return [name for name in inside if "\\" not in name and ":" not in name] if os.name == "nt" else inside


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name in _USER_CONFIG or not name.startswith("GIT_")}
    return kept | {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}


class _Command:
    def __init__(self, argv: list[str], cwd: str, env: Mapping[str, str]) -> None:
        self._cwd = cwd
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe)
        except OSError as error:
            raise TeamsterError(f"could not run git for a checkpoint in {cwd}: {error}") from error
        assert self._process.stdin and self._process.stdout
        self.stdin, self.stdout = self._process.stdin, self._process.stdout

    def output(self, feed: bytes = b"", seconds: float | None = None, strict: bool = False) -> bytes:
        """With `strict` a warning is a failure too, such as for a file that git could not examine."""
        output, errors = self._process.communicate(feed, seconds)
        if self._process.returncode or (strict and errors):
            raise TeamsterError(f"git failed on a checkpoint in {self._cwd}: {errors.decode(errors='replace').strip()}")
        return output

    def wait_status(self) -> int:
        self._process.communicate()
        return self._process.returncode

    def __enter__(self) -> _Command:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()


def _split(names: bytes) -> list[str]:
    return os.fsdecode(names).split("\0")[:-1]
