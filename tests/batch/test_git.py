"""What a job leaves in git, and what it leaves alone."""

import os
from pathlib import Path

import pytest

from teamster import Job, Policy
from teamster.testing import ReadFile, RunCommand, Script, WriteFile
from tests.batch.support import (
    branches,
    carry_out,
    changed_on,
    exists,
    git,
    leftovers,
    make_repository,
    run_on_mock,
    users_state,
    write,
)
from tests.platforms import needs_gits_shell, needs_sh

WRITES = {"": [WriteFile("new.txt", "made\n"), "Done."]}


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def after(line, cwd, **job):
    """The outcome of a job whose agent runs a shell line in each attempt."""
    [outcome] = await run_on_mock({"": [RunCommand(line), "Done."]}, [Job("j", "Work", cwd=cwd, **job)])
    return outcome


async def test_each_job_leaves_one_commit_and_a_dirty_checkout_stays_as_it_is(repository):
    write(repository, {"a.txt": "staged\n"})
    git(repository, "add", "a.txt")
    write(repository, {"a.txt": "dirty\n", "untracked": "mine"})
    write(repository, {".git/hooks/post-checkout": f"#!/bin/sh\ntouch '{repository.parent}/ran'\n"})
    (repository / ".git/hooks/post-checkout").chmod(0o755)
    before = users_state(repository)
    script = {f"Job {n}": [WriteFile(f"{n}.txt", "x\n"), "Done."] for n in range(8)}

    outcomes = await run_on_mock(script, [Job(str(n), f"Job {n}", cwd=repository) for n in range(8)], concurrency=8)

    assert [(each.status, each.branch) for each in outcomes] == [("passed", f"teamster/n/{n}") for n in range(8)]
    assert [changed_on(repository, each.branch) for each in outcomes] == [[f"{n}.txt"] for n in range(8)]
    assert git(repository, "show", "teamster/n/3:a.txt") == "one"
    assert git(repository, "log", "-1", "--format=%s", "teamster/n/3") == "3: Job 3"
    assert users_state(repository) == before
    assert not leftovers(repository) and not (repository.parent / "ran").exists()


@needs_sh
async def test_the_diff_applies_whatever_the_files_hold(repository):
    write(repository, {".gitattributes": "latin diff=python\n"})
    git(repository, "add", ".gitattributes")
    git(repository, "commit", "-m", "Name a language")
    line = r"""printf 'caf\351\n' > latin; printf 'a\r\nb' > 'crlf é'; printf '\0\1' > bin; ln -s a.txt link
        chmod +x a.txt; rm -r src; echo now a file > src; echo ignored > x.log; echo forced > y.log; git add -f y.log"""
    outcome = await after(line, repository)
    git(repository, "apply", "--index", feed=outcome.diff.encode())
    assert not git(repository, "diff", "--cached", outcome.branch)
    assert (repository / "latin").read_bytes() == b"caf\xe9\n"
    assert "+a\r\n" in outcome.diff
    assert set(changed_on(repository, outcome.branch)) == {
        *("latin", "crlf é", "bin", "link", "a.txt", "src", "src/b.txt", "y.log")
    }


@needs_sh
async def test_the_agents_own_commits_become_one(repository):
    commit = "git -c user.name=A -c user.email=a@example.org commit -qm"
    line = f"echo 1 > one; git add .; {commit} 1; echo 2 > two; git add .; {commit} 2; echo 3 > three"
    outcome = await after(f'{line}; touch "$(git rev-parse --git-dir)/index.lock"', repository)
    assert changed_on(repository, outcome.branch) == ["one", "three", "two"]


@pytest.mark.parametrize("autocrlf", ["true", "false"])
async def test_the_diff_gives_the_checkout_what_the_job_had_and_its_worktree_goes(tmp_path, autocrlf):
    git(tmp_path, "config", "--global", "core.autocrlf", autocrlf)
    repository = make_repository(tmp_path / "project", {"crlf": "one\r\ntwo\r\n"})
    made = {"crlf": b"one\r\n2\r\n", "日本/café.txt": b"caf\xe9\r\n", "binary": b"\0\r\n\x1a\n", "run.bat": b"exit\r\n"}

    def work(context):
        write(context.cwd, made)
        for name in ("binary", "日本"):
            (context.cwd / name).chmod(0o555 if name == "日本" else 0o444)

    [outcome] = await run_on_mock(WRITES, [Job("aux", "Go", cwd=repository)], hooks={"pre_tool_use": [work]})
    git(repository, "apply", feed=outcome.diff.encode())
    assert {name: (repository / name).read_bytes() for name in made} == made
    assert (outcome.status, outcome.kept_folder, leftovers(repository)) == ("passed", None, [])


async def test_no_change_leaves_no_branch(repository):
    [outcome] = await run_on_mock("Nothing to do.", [Job("j", "Look", cwd=repository)])
    assert (outcome.status, outcome.branch, outcome.diff) == ("passed", None, "")
    assert branches(repository) == ["main"] and not leftovers(repository)


@pytest.mark.parametrize("staging", ["true", "git add -A"])
@needs_sh
async def test_files_that_commands_make_stay_out_unless_the_agent_changes_them(repository, staging):
    checks = {"setup": "echo 1 > tool; echo 1 > draft; echo set >> a.txt", "verify": "echo x > cache; test -e twice"}
    line = f"echo 22 > draft; if [ -e once ]; then touch twice; fi; touch once; {staging}"
    outcome = await after(line, repository, attempts=2, **checks)
    assert (outcome.status, outcome.attempts) == ("passed", 2)
    assert changed_on(repository, outcome.branch) == ["a.txt", "draft", "once", "twice"]


async def test_work_that_verify_takes_out_of_the_index_is_still_work(repository):
    outcome = await after("echo work > new && git add new", repository, verify="git reset -q")
    assert changed_on(repository, outcome.branch) == ["new"]


async def test_a_subfolder_and_a_ref(repository):
    git(repository, "tag", "v1")
    write(repository, {"later": ""})
    git(repository, "add", "later")
    git(repository, "commit", "-m", "Later")
    [outcome] = await run_on_mock(WRITES, [Job("j", "Go", cwd=repository / "src", ref="v1", verify=exists("b.txt"))])
    assert (outcome.status, changed_on(repository, outcome.branch)) == ("passed", ["src/new.txt"])
    assert git(repository, "rev-parse", f"{outcome.branch}^") == git(repository, "rev-parse", "v1")


@pytest.mark.parametrize(
    ("taken", "given"),
    [("teamster/n/j", "teamster/n/j-2"), ("teamster", "teamster-n-j"), ("teamster/n/j/x", "teamster-n-j")],
)
async def test_a_branch_of_the_users_is_never_moved(repository, taken, given):
    git(repository, "branch", taken)
    [outcome] = await run_on_mock(WRITES, [Job("j", "Go", cwd=repository)])
    assert (outcome.branch, changed_on(repository, given)) == (given, ["new.txt"])
    assert git(repository, "rev-parse", f"refs/heads/{taken}") == git(repository, "rev-parse", "main")


async def test_any_id_gives_a_branch_of_its_own(repository):
    ids = ["a b", "a/b", "../..", "--force", "x.lock", "日本" * 200, "$(touch x)", "@{1}"]
    outcomes = await run_on_mock(WRITES, [Job(id, "Go", cwd=repository) for id in ids])
    assert sorted(each.branch for each in outcomes) == sorted(branches(repository)[1:])
    assert len({each.branch for each in outcomes}) == len(ids)


@pytest.mark.parametrize("kind", ["plain", "no commit yet", "ignored by the repository around it"])
@needs_sh
async def test_a_folder_that_no_commit_holds_is_copied(tmp_path, kind):
    folder = tmp_path / "outer" / "notes.log"
    if kind.startswith("ignored"):
        make_repository(tmp_path / "outer")
    write(folder, {"a.txt": "one\r\n", ".gitignore": "data\n", "data": "1", ".gitattributes": "* text\n"})
    make_repository(folder / "inner")
    (folder / "empty").mkdir()
    if kind == "no commit yet":
        git(folder, "init")
    before = users_state(folder / "inner"), sorted(os.listdir(folder))

    outcome = await after("test -d empty; test -e data; test -e inner/a.txt; printf 'two\\r\\n' >> a.txt", folder)

    assert (outcome.status, outcome.branch) == ("passed", None)
    assert " one\r\n+two\r\n" in outcome.diff and outcome.diff.count("diff --git") == 1
    assert (users_state(folder / "inner"), sorted(os.listdir(folder))) == before
    assert (folder / "a.txt").read_bytes() == b"one\r\n"


@needs_gits_shell
async def test_a_url_is_fetched_and_never_pushed_to(repository):
    git(repository, "branch", "old")
    jobs = [Job("head", "Go", cwd=repository.as_uri()), Job("old", "Go", cwd=repository.as_uri(), ref="old")]
    await run_on_mock(WRITES, jobs)
    write(repository, {"later": ""})
    git(repository, "add", "later")
    git(repository, "commit", "-m", "Later")

    head, old = await run_on_mock(WRITES, jobs, name="again")

    assert git(head.repository, "rev-parse", f"{head.branch}^") == git(repository, "rev-parse", "main")
    assert git(old.repository, "rev-parse", f"{old.branch}^") == git(repository, "rev-parse", "old")
    assert "teamster/n/head" in branches(head.repository) and branches(repository) == ["main", "old"]


async def test_a_bad_folder_ref_or_url_is_that_jobs_error(repository, tmp_path):
    jobs = [
        Job("1", "Go", cwd=tmp_path / "gone"),
        Job("2", "Go", cwd=repository, ref="--nope"),
        Job("3", "Go", cwd=(tmp_path / "gone").as_uri()),
        Job("4", "Go", cwd=repository),
    ]
    outcomes = await run_on_mock(script := Script(WRITES), jobs)
    assert [each.status for each in outcomes] == ["error", "error", "error", "passed"]
    for outcome, words in zip(
        outcomes, ["gone does not exist", "'--nope' names no commit", "git fetch failed"], strict=False
    ):
        assert words in outcome.reason
    assert script.prompts == ["Go"]


@needs_sh
async def test_a_worktree_with_work_in_a_nested_repository_is_kept_and_its_settings_never_run(repository, tmp_path):
    nested = f"""git init -q sub; cd sub; echo work > file; echo '* filter=x' > .gitattributes; git add .
        git -c user.name=A -c user.email=a@example.org commit -qm 1; cd ..; git add sub; echo 1 > top
        git -C sub config filter.x.clean 'touch {tmp_path}/ran'; echo more > sub/file; echo 'gitdir: /' > .git"""
    outcome = await after(nested, repository)
    assert Path(outcome.kept_folder, "sub/file").read_text() == "more\n"
    assert "top" in changed_on(repository, outcome.branch) and not (tmp_path / "ran").exists()


@needs_sh
async def test_a_submodule_keeps_the_worktree_only_if_the_agent_changed_it(repository, tmp_path):
    allowing = "-c", "protocol.file.allow=always"
    git(repository, *allowing, "submodule", "add", str(make_repository(tmp_path / "library")), "lib")
    git(repository, "commit", "-m", "Add a library")
    checks = {"setup": ["git", *allowing, "submodule", "update", "--init"], "verify": "touch lib/built.o"}
    outcome = await after("cp lib/a.txt c.txt", repository, **checks)
    assert (changed_on(repository, outcome.branch), outcome.kept_folder) == (["c.txt"], None)
    assert not leftovers(repository)
    outcome = await after("echo work > lib/a.txt", repository, **checks)
    assert Path(outcome.kept_folder, "lib/a.txt").read_text() == "work\n"


async def test_a_job_is_as_sparse_as_its_cwd_and_edits_outside_of_that_are_kept(tmp_path):
    repository = make_repository(tmp_path / "wide", {"one/a": "", "two/b": ""})
    git(repository, "sparse-checkout", "set", "one")
    git(repository, "worktree", "add", "--detach", str(linked := tmp_path / "linked"))
    git(linked, "sparse-checkout", "set", "two")
    outcome = await after("mkdir one && echo edit > one/a", linked, setup=exists("two"))
    assert changed_on(repository, outcome.branch) == ["one/a"]


async def test_the_users_git_settings_neither_stop_a_job_nor_lose_its_work(repository):
    for setting in ("core.ignoreStat true", "core.autocrlf true", "core.safecrlf true", "safe.bareRepository explicit"):
        git(repository, "config", "--global", *setting.split())
    outcome = await after("echo edit > a.txt && echo new > new", repository)
    assert changed_on(repository, outcome.branch) == ["a.txt", "new"]
    assert "cannot use bare repository" in (await after("exit 0", repository / ".git")).reason


@needs_gits_shell
async def test_a_url_of_a_shallow_clone(repository, tmp_path):
    git(repository, "commit", "--allow-empty", "-m", "Later")
    git(tmp_path, "clone", "--depth=1", repository.as_uri(), "shallow")
    assert "+edit" in (await after("echo edit > a.txt", (tmp_path / "shallow").as_uri())).diff


@needs_sh
async def test_work_that_cannot_be_committed_stays_on_disk(repository):
    outcome = await after('echo precious > new; echo junk > "$(git rev-parse --git-dir)/index"', repository)
    assert outcome.status == "error" and "could not be committed" in outcome.reason
    assert Path(outcome.kept_folder, "new").read_text() == "precious\n"


async def test_a_host_in_a_git_hook_does_not_touch_that_repository(repository, tmp_path, monkeypatch):
    before = users_state(other := make_repository(tmp_path / "other"))
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(other / ".git"))
        patch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
        [outcome] = await run_on_mock(WRITES, [Job("j", "Go", cwd=repository, verify="git add -A")])
    assert changed_on(repository, outcome.branch) == ["new.txt"]
    assert users_state(other) == before


async def test_the_checkout_cannot_be_edited_and_relative_rules_hold_in_it_too(repository):
    before, src = users_state(repository), repository / "src"
    edits = [WriteFile(path, "") for path in (str(repository / "a.txt"), "../new")]
    script = [[*edits, *(ReadFile(str(src / name)) for name in (".env", "b.txt"))]]
    options = {"policy": Policy(deny=["read(.env)"]), "hooks": {"post_tool_use": [carry_out]}}
    [outcome] = await run_on_mock(script, [Job("j", "Go", cwd=src)], **options)
    assert [tool.status for tool in outcome.result.tools] == ["denied", "completed", "denied", "completed"]
    assert (users_state(repository), changed_on(repository, outcome.branch)) == (before, ["new"])
