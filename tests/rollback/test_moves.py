"""Whatever a turn moved, and from wherever, a rollback puts it back or refuses."""

import os

import pytest

from teamster import Diagnostic
from tests.platforms import needs_bytes_in_names, needs_sh
from tests.rollback.support import contents, make_large, opened, refused, sh, state

pytestmark = needs_sh


@pytest.mark.parametrize(
    "scripts",
    [
        ["mv data/a.csv a.csv"],
        ["mv data/a.csv a"],
        ["mkdir -p new/deep; mv data/raw/r.bin new/deep; rm -d data/raw"],
        ["mv data public"],
        ["mv data/a.csv a.log"],
        ["mv d moved"],
        ["mv data/a.csv a.csv", "echo more >> a.csv; mv a.csv b.csv"],
        ["mv data/a.csv 'new\nline \"*'"],
        pytest.param(["mv data/raw/r.bin \"$(printf '\\377')\""], marks=needs_bytes_in_names),
        ["ln data/a.csv hard; ln -s data/a.csv soft; cp -p data/a.csv copy"],
        ["rm .gitignore; mv data/a.csv a.csv"],
        ["rm a; mkdir a; mv data/a.csv a/inside"],
    ],
    ids=str,
)
async def test_what_was_moved_out_of_an_ignored_place_goes_back(project, scripts):
    before = state(project)
    async with opened(project) as (session, turn):
        for script in scripts:
            await turn(script)
        await session.rollback(len(scripts), files=True)
    assert state(project) == before


async def test_a_nested_repository_goes_back_with_its_history(project):
    sh(project, "git init -q nested; echo x > nested/x; echo secret > nested/.env; echo .env > nested/.gitignore")
    before = state(project)
    async with opened(project) as (session, turn):
        await turn("mkdir vendor; mv nested vendor/library")
        await session.rollback(files=True)
    assert state(project) == before


@pytest.mark.parametrize(
    ("script", "conflicts"),
    [
        ("mv data/a.csv x; echo more >> x", ("x",)),
        ("cp data/a.csv x; rm data/a.csv", ("x",)),
        ("cat data/a.csv > b; rm -r data", ("b",)),
        ("sed s/only/one/ data/a.csv > a.csv.new; rm data/a.csv", ("a.csv.new",)),
        ("mv data/a.csv x; echo rotated > data/a.csv", ("x",)),
        ("mv ../outside x", ("x",)),
        ("mv ../outside a", ("a",)),
        ("mv .git/HEAD x", ("x",)),
        ("mv data/a.csv survey; sed s/only/one/ survey > x; rm survey", ("x",)),
        ("cat data/a.csv data/raw/* > all; rm data/a.csv data/raw/*", ("all",)),
        ("cp -p ../outside x; rm ../outside", ("x",)),  # as a move from another disk does
    ],
)
async def test_what_may_be_the_only_copy_is_refused_and_can_be_forced(project, script, conflicts):
    (project.parent / "outside").write_text("from the downloads folder")
    async with opened(project) as (session, turn):
        await turn(script)
        after = state(project)
        assert await refused(session, project) == conflicts
        await session.rollback(files=True, force=True)
        assert after[conflicts[0]][1] not in contents(project)
        await session.restore_backup()
    assert state(project) == after


async def test_a_file_from_deep_in_a_huge_ignored_folder_is_not_lost(project):
    (folder := project / "data" / "many").mkdir()
    for number in range(5200):
        (folder / str(number)).touch()
    sh(folder, "mkdir -p x/y; echo precious > x/y/z")
    async with opened(project) as (session, turn):
        await turn("mv data/many/x/y/z z")
        assert await refused(session, project) == ("z",)


async def test_a_turn_that_cleans_what_tools_made_and_writes_new_files_is_undone(project):
    sh(project, "printf 'dist/\\n__pycache__/\\n' >> .gitignore; mkdir dist d/__pycache__; echo built > dist/index.js")
    for size in range(50):
        (project / "d" / "__pycache__" / f"n{size}.pyc").write_bytes(bytes(size))
    async with opened(project) as (session, turn):
        await turn("rm -r dist d/__pycache__ d/*.log; echo 'a new file' > index.ts; echo again > n6.py; : > empty")
        await session.rollback(files=True)
    assert sorted(os.listdir(project)) == [".git", ".gitignore", "a", "b", "d", "data", "link"]


async def test_ignored_data_goes_back_whole_among_many_caches(project):
    sh(project, "echo __pycache__/ >> .gitignore")
    for number in range(300):
        (project / f"p{number}" / "__pycache__").mkdir(parents=True)
        (project / f"p{number}" / "__init__.py").touch()
        (project / "data" / str(number)).write_text(f"row {number}")
    before = state(project)
    async with opened(project) as (session, turn):
        await turn("mv data dataset")
        await session.rollback(files=True)
    assert state(project) == before


@pytest.mark.parametrize(
    "script",
    [
        "echo new > empty/file",
        "rm -r empty private",
        "mkdir -p made/of/empty/folders",
        "chmod 755 private; chmod 500 d",
        "rm -r empty; echo file > empty",
        "rm -r private; ln -s d private",
        "mkdir locked; echo x > locked/x; chmod 500 locked",
    ],
)
async def test_folders_come_back_as_they_were(project, script):
    sh(project, "mkdir -p empty/inner private; echo key > private/key; chmod 700 private")
    before = state(project)
    async with opened(project) as (session, turn):
        await turn(script)
        await session.rollback(files=True)
    assert state(project) == before


@pytest.mark.parametrize(
    "scripts",
    [
        ["mv big other"],
        ["mv big a"],
        ["mv big big.log"],
        ["mv data/huge huge"],
        ["mv big x; mkdir big; mv x big/inside"],
        ["mv big x; echo small > big"],
        ["mv big x; mv d/second big; mv x d/second"],
        ["mv d moved"],
        ["mv big x", "mv x y"],
    ],
    ids=str,
)
async def test_a_large_file_that_was_moved_goes_back(project, scripts):
    for name in ("big", "d/second", "data/huge"):
        make_large(project / name, name.encode())
    before = state(project)
    async with opened(project) as (session, turn):
        for script in scripts:
            await turn(script)
        await session.rollback(len(scripts), files=True)
    assert state(project) == before


async def test_large_files_are_left_out_and_reported(project, tmp_path):
    def work():
        make_large(project / "made")
        sh(project, "echo more >> changed; rm deleted; echo edit > a")

    def reported(code):
        [message] = [each.message for each in events.take_ready() if isinstance(each, Diagnostic) and each.code == code]
        return [name for name in ("changed", "deleted", "made", "untouched") if repr(name) in message]

    for name in ("changed", "deleted", "untouched"):
        make_large(project / name)
    async with opened(project, checkpoints=tmp_path / "shadow") as (session, turn):
        events = session.events
        await turn("true")
        assert reported("checkpoint_skipped") == ["changed", "deleted", "untouched"]
        assert (await turn(work)).diff.count("diff --git") == 1
        assert reported("checkpoint_skipped") == ["changed", "deleted", "made"]
        after = state(project)
        await session.rollback(files=True)
        assert reported("rollback_skipped") == ["changed", "deleted", "made"]
    assert state(project) == after | {"a": (after["a"][0], b"alpha\n")}
    assert sum(path.stat().st_size for path in (tmp_path / "shadow").rglob("*")) < 1 << 20


async def test_a_file_that_outgrew_the_limit_is_restored_and_its_large_form_saved(project):
    before = state(project)
    async with opened(project) as (session, turn):
        await turn(lambda: make_large(project / "a"))
        after = state(project)
        backup = await session.rollback(files=True)
    assert (state(project), state(backup / "project")) == (before, {"a": after["a"]})


async def test_a_large_file_that_was_moved_and_then_edited_stays_even_when_forced(project):
    make_large(project / "big")
    async with opened(project) as (session, turn):
        await turn("mv big other; rm a")
        sh(project, "echo mine >> other")
        assert await refused(session, project) == ("other",)
        edited = state(project)["other"]
        await session.rollback(files=True, force=True)
    assert (state(project)["other"], (project / "a").read_text()) == (edited, "alpha\n")


@pytest.mark.parametrize("script", ["mv a x; mv x A", "mv a x; echo more >> x; mv x A", "mv d x; mv x D"])
async def test_a_change_of_case_is_undone(project, script):
    """On macOS and Windows, the file still answers to its old name."""
    sh(project, "mkdir d/empty; rm d/run.log; git config core.ignorecase false; git add a")
    before = state(project)
    async with opened(project) as (session, turn):
        await turn(script)
        await session.rollback(files=True)
    assert state(project) == before
