"""Seeded: any mix of a turn's work, the user's edits and kills, and then a rollback, loses no byte.

`--stress` runs many more seeds.
"""

import itertools
import random
import shlex

import anyio
import pytest

import teamster as t
from tests.platforms import needs_sh
from tests.rollback.support import contents, opened, run_host, sh, state

pytestmark = needs_sh

PATHS = ["a", "b", "d", "d/e", "d/e/c", "link", "new", "n/deep/er", "odd \n*é", "nested", "nested/x"]
IGNORED = ["data", "data/a.csv", "data/raw", "data/raw/r.bin", "d/run.log", "top.log"]
AGENT = [
    "mkdir -p {folder}; echo {text} > {path}",
    "echo {text} >> {path}",
    "mkdir -p {folder}; mv {other} {path}",
    "mkdir -p {folder}; mv {other} {path}",
    "cp -a {other} {path}",
    "rm -rf {path}",
    "rm -rf {path}; mkdir -p {path}",
    "ln -s {other} {path}",
    "[ -L {path} ] || chmod {mode} {path}",
]
USER = ["mkdir -p {folder}; echo {text} > {path}", "echo {text} >> {path}", "mv {other} {path}", "rm -f {path}"]
SEEDS = [*range(12), *(pytest.param(seed, marks=pytest.mark.stress) for seed in range(12, 300))]


class Scripts:
    def __init__(self, seed):
        self.random, self._numbers = random.Random(seed), itertools.count()
        self.paths = PATHS + IGNORED * self.random.choice([0, 1, 1])

    def make(self, templates, who, most):
        lines = []
        for template in self.random.choices(templates, k=self.random.randint(1, most)):
            path, other = self.random.sample(self.paths, 2)
            words = {"path": path, "other": other, "folder": path.rpartition("/")[0] or "."}
            text, mode = f"{who}-{next(self._numbers)}", self.random.choice(["700", "755", "750"])
            line = template.format(text=text, mode=mode, **{name: shlex.quote(word) for name, word in words.items()})
            lines.append(f"({line}) || true")
        return "\n".join(lines)


def lines(*folders):
    found = (content for folder in folders for content in contents(folder))
    return {line for content in found if isinstance(content, bytes) for line in content.splitlines()}


def covered(project):
    """What checkpoints cover."""
    return {
        path: each
        for path, each in state(project).items()
        if not (path.endswith(".log") or {"data", ".git"} & set(path.split("/")) or each[1] is None)
    }


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_byte_is_lost(project, store, seed):
    sh(project, "git init -q --template= nested; echo nested > nested/x; printf 'data/\n*.log\n' > nested/.gitignore")
    scripts, options = Scripts(seed), {"store": store, "session_id": "s"}
    chance, before, disturbed = scripts.random, covered(project), False
    theirs = lines(project)
    for _ in range(chance.randint(1, 3)):
        script = scripts.make(AGENT, "agent", 6)
        if chance.random() < 0.12:
            at_step = chance.choice([0, chance.randint(1, 30)])
            run_host(store, project, script if at_step else f"{script}\nkill -9 $PPID", at_step)
            await anyio.sleep(0.2)  # a user takes longer than a tick of the clock
            disturbed = True
        else:
            async with opened(project, **options) as (_, turn):
                await turn(script)
        if chance.random() < 0.3:
            sh(project, scripts.make(USER, "user", 2))
            disturbed = True
    theirs = {line for line in lines(project) if line in theirs or line.startswith(b"user")}
    everything, users = contents(project), {line for line in theirs if line.startswith(b"user")}
    if chance.random() < 0.1:
        run_host(store, project, "rollback", chance.randint(5, 20))
        disturbed = True

    async with opened(project, **options) as (session, _):
        turns, last = len([each for each in await session.history() if each.role == "user"]), state(project)
        try:
            if turns:
                await session.rollback(turns, files=True)
        except t.RollbackConflict:
            assert state(project) == last
            await session.rollback(turns, files=True, force=True)
        else:
            # With no conflict to warn of it, nothing of the user's may be found only in a backup.
            assert users <= lines(project)
            assert disturbed or theirs <= lines(project)
        assert await session.history() == []
        backups = await session.backups()
    assert everything <= contents(project).union(*map(contents, backups))
    assert disturbed or covered(project).items() >= before.items()
