"""Where checkpoints are kept: across a rename, a new release and a `store.remove`."""

import hashlib
import json
import shutil
import stat
import subprocess

import platformdirs
import pytest

import teamster as t
from tests.platforms import needs_sh
from tests.rollback.support import make_large, opened, sh, state

pytestmark = needs_sh


@pytest.fixture(params=["state folder", "named folder"])
def kept(request, store, tmp_path):
    """The options of a stored session, and the folder that holds its checkpoints."""
    named = request.param == "named folder"
    options = {"store": store, "session_id": "s", "checkpoints": tmp_path / "shadow" if named else True}
    return options, tmp_path / "shadow" if named else platformdirs.user_state_path("teamster") / "checkpoints"


@pytest.mark.parametrize("how", ["mv old new", "mv old new; mkdir old", "cp -a old new; rm -r old"])
async def test_checkpoints_follow_a_renamed_project(project, kept, tmp_path, how):
    project, (options, _) = project.rename(tmp_path / "old"), kept
    before = state(project)
    async with opened(project, **options) as (session, turn):
        await turn("rm a; mv data/a.csv a.csv; echo new > new")
    sh(tmp_path, how)
    async with opened(tmp_path / "new", **options) as (session, turn):
        await turn("rm b")
        await session.rollback(2, files=True)
    assert state(tmp_path / "new") == before


async def test_another_folder_does_not_get_the_first_ones_files(project, kept, tmp_path):
    (other := tmp_path / "other").mkdir()
    async with opened(project, **kept[0]) as (session, turn):
        await turn("rm a")
    async with opened(other, **kept[0]) as (session, _):
        with pytest.raises(t.InvalidRequest, match="no checkpoint"):
            await session.rollback(files=True)
    async with opened(project, **kept[0]) as (session, _):
        await session.rollback(files=True)
    assert (state(other), (project / "a").read_text()) == ({}, "alpha\n")


async def test_remove_deletes_a_sessions_checkpoints_and_no_others(project, store, kept, tmp_path):
    (options, root), namesakes = kept, [t.InMemoryStore(), store.scoped("tenant")]
    for each, name in zip([store, *namesakes], ["a", "b", "link"], strict=True):
        async with opened(project, **options | {"store": each}) as (session, turn):
            await turn(f"rm {name}; echo made > made-{name}")
    assert await store.remove("s")
    for each in namesakes:
        async with opened(project, **options | {"store": each}) as (session, _):
            backup = await session.rollback(files=True)
        assert await each.remove("s")
    assert ((project / "b").exists(), (project / "link").is_symlink(), list(root.iterdir())) == (True, True, [])
    assert (backup / "project/made-link").read_text() == "made\n"


def write_version_1(shadow, project, turn_id, work, ended):
    """Lays out a folder as the first release did: a bare repository, a list of files, and a file for each turn."""

    def git(*args, **more):
        return subprocess.run(["git", f"--git-dir={shadow}", *args], check=True, capture_output=True, **more).stdout

    def version(path):
        source = {"input": bytes(path.readlink())} if path.is_symlink() else {"input": path.read_bytes()}
        return [
            path.lstat().st_mode,
            git("-c", "core.compression=1", "hash-object", "-w", "--stdin", **source).decode().strip(),
        ]

    def versions():
        names = (name for name, (mode, _) in state(project).items() if not stat.S_ISDIR(mode))
        return {name: version(project / name) for name in names if not name.startswith((".git/", "data/", "d/run"))}

    shadow.mkdir(parents=True)
    git("init", "--quiet", "--bare", "--template=")
    before = latest = versions()
    work()
    if ended:
        latest = versions()
        changes = {
            name: [before.get(name), latest.get(name)]
            for name in before | latest
            if before.get(name) != latest.get(name)
        }
        (shadow / f"turn-{hashlib.sha256(turn_id.encode()).hexdigest()}.json").write_text(json.dumps(changes))
    else:
        (shadow / "running.json").write_text(json.dumps({"turn": turn_id, "unseen": ["d/run.log", "data"]}))
    (shadow / "files.json").write_text(json.dumps({name: [each, []] for name, each in latest.items()}))


async def stored_by_version_1(project, kept, work, ended=True):
    options, root = kept
    async with opened(project, **options | {"checkpoints": False}) as (_, turn):
        turn_id = (await turn("true")).turn_id
    name = hashlib.sha256(repr(("", "s", str(project))).encode()).hexdigest()[:32]
    write_version_1(root / name, project, turn_id, work, ended)


@pytest.mark.parametrize("how", ["ended", "killed", "renamed"])
async def test_a_folder_of_format_version_1_rolls_back(project, kept, how):
    (project / "empty").mkdir()
    before = state(project)
    script = "echo edit > a; rm b link; mv d/e/c moved; mkdir -p n/m; echo new > n/m/new"
    await stored_by_version_1(project, kept, lambda: sh(project, script), ended=how != "killed")
    if how == "renamed":
        project = project.rename(project.with_name("renamed"))
    async with opened(project, **kept[0]) as (session, turn):
        assert "+edit" in await session.diff()
        await turn("echo again >> a")
        await session.rollback(2, files=True)
    assert state(project) == before


@pytest.mark.parametrize("kept", ["state folder"], indirect=True)
async def test_format_version_1_had_no_size_limit(project, kept):
    before = state(project)
    await stored_by_version_1(project, kept, lambda: make_large(project / "a", size=101 << 20))
    async with opened(project, **kept[0]) as (session, turn):
        await turn("rm b")
        await session.rollback(2, files=True)
    assert state(project) == before


@pytest.mark.parametrize("kept", ["state folder"], indirect=True)
async def test_remove_deletes_a_folder_of_format_version_1(project, store, kept):
    await stored_by_version_1(project, kept, lambda: shutil.rmtree(project / "d"))
    await store.remove("s")
    assert list(kept[1].iterdir()) == []
