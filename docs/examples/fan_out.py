"""Give one task to several agents at once, each in a git worktree on a branch of its own, and compare the results."""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import unicodedata
import uuid
from pathlib import Path

from teamster import Runtime, TeamsterError


def git(*args: str | Path, cwd: str | Path = ".") -> str:
    # No hooks: where a project keeps them among its files, an agent may have edited one.
    command = ["git", "-c", "core.hooksPath=/dev/null", *args]
    return subprocess.run(command, cwd=cwd, capture_output=True, check=True, encoding="utf-8", errors="replace").stdout


def plain(text: str) -> str:
    return "".join(each for each in text if each in "\n\t" or unicodedata.category(each) != "Cc")


async def attempt(runtime: Runtime, agent: str, task: str, tree: Path) -> tuple[bool, str]:
    """Whether the agent finished, and what it said. It may edit its own tree; what else it asks for is denied."""
    try:
        async with runtime.open(agent, cwd=tree, permissions="accept_edits", turn_timeout=1800) as session:
            result = await session.run(task, literal=True)
        result.raise_for_stop()
    except TeamsterError as error:  # one agent's failure leaves the others running
        return False, f"Failed: {error}"
    return True, "\n".join([result.text.strip(), *(f"Denied: {tool.title}" for tool in result.denied)])


def keep(tree: Path, branch: str, task: str) -> str:
    """Put the tree's changes on a new branch, and remove the tree."""
    git("add", "--all", cwd=tree)
    if changes := git("diff", "--cached", "--stat", cwd=tree):
        git("commit", "--message", task, cwd=tree)
        git("branch", branch, cwd=tree)
    git("worktree", "remove", "--force", tree)
    return f"Branch {branch}\n{changes}" if changes else "No changes.\n"


async def main(task: str, agents: list[str]) -> bool:
    git("var", "GIT_COMMITTER_IDENT")  # fail now, and not once the agents have worked
    git("rev-parse", "--verify", "HEAD")
    run = uuid.uuid4().hex[:6]
    folder = Path(tempfile.mkdtemp(prefix=f"fan-out-{run}-"))
    trees = [folder / str(number) for number, _ in enumerate(agents, 1)]
    for tree in trees:
        git("worktree", "add", "--detach", tree)

    async with Runtime() as runtime:
        attempts = (attempt(runtime, agent, task, tree) for agent, tree in zip(agents, trees, strict=True))
        outcomes = await asyncio.gather(*attempts)

    for agent, tree, (_, said) in zip(agents, trees, outcomes, strict=True):
        print(plain(f"== {agent}\n{said}\n{keep(tree, f'fan-out/{run}/{tree.name}-{agent}', task)}"))
    folder.rmdir()
    return any(finished for finished, _ in outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("agents", nargs="+", metavar="agent", help="an id from 'teamster list'")
    given = parser.parse_args()
    try:
        sys.exit(0 if asyncio.run(main(given.task, given.agents)) else 1)
    except subprocess.CalledProcessError as error:
        sys.exit(plain(f"git {error.cmd[3]} failed: {error.stderr.strip()}"))
