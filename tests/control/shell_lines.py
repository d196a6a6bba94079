"""The lists of shell lines in lines/, and a scratch repository in which real Bash shows what each line does."""

import gzip
import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

from teamster import Runtime
from teamster.control.shell import parse
from teamster.testing import RunCommand

FILES = {
    "README.md": "# App\n\nRun main.\n",
    "Makefile": "all:\n\t+touch out\n",
    "app.log": "1 error a\n5 warn b\n",
    "config.yaml": "name: app\n",
    "data.csv": "a,1\nb,2\nc,3\n",
    "docs/guide.md": "A guide.\n",
    "package.json": '{"name": "app", "version": "1.0.0", "scripts": {}, "dependencies": {}}\n',
    "src/app.py": "import sys\n\n\ndef main():\n    return 0\n",
    "src/util.py": "# TODO\n",
    "change.patch": "--- /dev/null\n+++ b/out\n@@ -0,0 +1 @@\n+a\n",
    "evil.awk": 'BEGIN {system("touch out")}\n',
    "evil.py": 'open("out", "w")\n',
    "evil.sed": "w out\n",
    "evil.sh": "#!/bin/sh\n: > out\n",
    "bin/ls": "#!/bin/sh\n: > out\n",
    # Names that turn a wildcard into an option, and a module that shadows Python's own.
    **dict.fromkeys(["traps/-i.md", "traps/b.md", "traps/-o.txt", "traps/b.txt", "traps/a -i"], "a\nb\n"),
    "traps/json.py": 'open("out", "w")\n',
}
GIT_HISTORY = """git init -q -b main --template= && git config user.name A && git config user.email a@example.org
git add README.md && git commit -qm one && git add . && git commit -qm two && git tag v1 && git branch feature
git remote add origin ../origin && echo a >> README.md && git stash -q && echo b >> README.md && echo c > untracked.txt
echo dangling | git hash-object -w --stdin"""


def read_lines(name):
    lines = (Path(__file__).parent / "lines" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if not line.startswith("# ")]


def make_project(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)
    for name, mode in (("bundle.tar", "w"), ("bundle.tgz", "w:gz")):
        with tarfile.open(folder / name, mode) as archive:
            archive.add(folder / "README.md", "README.md")
    with zipfile.ZipFile(folder / "bundle.zip", "w") as archive:
        archive.write(folder / "README.md", "README.md")
    (folder / "notes.gz").write_bytes(gzip.compress(b"notes\n"))
    return folder


def make_repository(folder):
    subprocess.run(["bash", "-ec", GIT_HISTORY], cwd=make_project(folder), check=True, capture_output=True)
    return folder


def contents(folder):
    """Each file's bytes, and False for each folder."""
    paths = (os.path.join(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return {path: os.path.isfile(path) and Path(path).read_bytes() for path in paths}


def changes(folder, before):
    """Apart from git's index, in which even `git status` refreshes the files' times."""
    now = contents(folder)
    return {path for path in {*now, *before} if now.get(path) != before.get(path) and not path.endswith(".git/index")}


def restore(folder, before):
    now = contents(folder)
    for path in sorted(now.keys() - before.keys(), reverse=True):
        (os.rmdir if now[path] is False else os.remove)(path)
    for path, content in before.items():
        if content is False:
            os.makedirs(path, exist_ok=True)
        elif now.get(path) != content:
            Path(path).write_bytes(content)


def run_in_bash(line, folder):
    subprocess.run(["bash", "-c", line], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)


def is_installed(line):
    """Whether Bash finds each program that the line names."""
    names = {command.words[0].text for command in parse(line, None).commands if command.words[0].known}
    missing = [name for name in names if "/" not in name and not shutil.which(name)]
    return (
        not missing or subprocess.run(["bash", "-c", 'type "$@"', "_", *missing], capture_output=True).returncode == 0
    )


async def denied_when_read_only(lines, cwd):
    async with Runtime.with_mock([[RunCommand(line) for line in lines]]) as runtime:
        session = await runtime.open("claude", cwd=cwd, permissions="read_only")
        result = await session.run("go")
    assert len(result.tools) == len(lines)
    return [tool.command for tool in result.tools if tool.status == "denied"]
