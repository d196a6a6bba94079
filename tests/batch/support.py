"""A user's repository, and ways to run a batch and look at what it left."""

import subprocess
import sys
from pathlib import Path

from teamster import Runtime
from teamster.store.locations import state_folder
from tests.platforms import WINDOWS

AUTHOR = ("-c", "user.name=Dev", "-c", "user.email=dev@example.org")


def git(folder, *args, feed=None):
    done = subprocess.run(["git", *AUTHOR, *args], cwd=folder, input=feed, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="replace").strip()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def make_repository(folder, files=None):
    write(folder, files or {"a.txt": "one\n", "src/b.txt": "two\n", ".gitignore": "*.log\n"})
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Start")
    return folder


def branches(repository):
    return git(repository, "branch", "--format=%(refname:short)").split()


def changed_on(repository, branch):
    """The files that the branch's one commit changes."""
    assert git(repository, "rev-list", "--count", f"main..{branch}") == "1"
    return git(repository, "diff", "--name-only", "-z", f"{branch}^", branch).split("\0")[:-1]


def users_state(repository):
    """The checkout, the index, `HEAD`, the configuration and every ref that is not a job's."""
    own = (repository / ".git" / name for name in ("index", "HEAD", "config"))
    files = (path for path in repository.rglob("*") if path.is_file() and ".git" not in path.parts)
    refs = [line for line in git(repository, "for-each-ref").splitlines() if "refs/heads/teamster" not in line]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in (*own, *files)}, refs


def leftovers(repository):
    """The worktrees and labels that are still there. A kill may leave a label's draft, which is a dot file."""
    ours = [path for path in Path(state_folder(), "worktrees").glob("[!.]*") if path.name != "locks"]
    return [*git(repository, "worktree", "list").splitlines()[1:], *ours]


async def outcomes_of(runtime, jobs, agent="claude", **options):
    """Sorted by job and agent."""
    async with runtime.batch(jobs, agent, **options) as batch:
        found = [outcome async for outcome in batch]
    assert len(found) == batch.total
    return sorted(found, key=lambda outcome: (outcome.job.id, outcome.agent))


def exists(name):
    """A line for this system's shell that fails unless there is such a file."""
    return f"if not exist {name} exit 1" if WINDOWS else f"test -e {name}"


def python(code, *args):
    return [sys.executable, "-c", code, *args]


def carry_out(context):
    """A `pre_tool_use` hook that does what the mock's writes and commands only pretend to do."""
    if context.tool.command:
        command = context.tool.command if WINDOWS else ["sh", "-ec", context.tool.command]
        subprocess.run(command, shell=WINDOWS, cwd=context.cwd, check=True, capture_output=True)
    elif "content" in context.tool.input:
        write(context.cwd, {context.tool.input["path"]: context.tool.input["content"]})


ON_MOCK = {"name": "n", "permissions": "allow_all", "hooks": {"pre_tool_use": [carry_out]}}


async def run_on_mock(script, jobs, agent="claude", store=None, **options):
    async with Runtime.with_mock(script, store=store) as runtime:
        return await outcomes_of(runtime, jobs, agent, **ON_MOCK | options)
