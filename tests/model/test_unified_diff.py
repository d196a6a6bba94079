import difflib
import random
import subprocess

from teamster import FileDiff
from teamster.model.unified_diff import unified_diff


def versions(seed, length):
    """Lines, some of them repeated, before and after edits, deletions, insertions and moves."""
    pick = random.Random(seed)
    old = [f"{pick.choice([number, number, 'same', 'again'])}\n" for number in range(length)]
    new = list(old)
    for number in range(pick.randrange(length // 4 + 2)):
        at = pick.randrange(len(new) + 1)
        taken, new[at : at + 3] = new[at : at + 3], pick.choice([[], [f"new {number}\n"], ["same\n"] * 4])
        at = pick.randrange(len(new) + 1)
        new[at:at] = pick.choice([[], taken])
    return old, new


def test_a_short_diff_is_the_standard_librarys():
    for seed in range(200):
        old, new = versions(seed, seed % 40)
        assert list(unified_diff(old, new, "a", "b")) == list(difflib.unified_diff(old, new, "a", "b"))


def test_a_long_diff_applies(tmp_path):
    texts = {f"{seed}.txt": tuple(map("".join, versions(seed, 300))) for seed in range(20)}
    for name, (old, _) in texts.items():
        (tmp_path / name).write_bytes(old.encode())
    patch = "".join(FileDiff(name, *pair, root=str(tmp_path)).unified() for name, pair in texts.items())
    subprocess.run(["git", "-c", "core.autocrlf=false", "apply"], cwd=tmp_path, input=patch.encode(), check=True)
    assert all((tmp_path / name).read_bytes().decode() == new for name, (_, new) in texts.items())


def test_a_long_file_is_not_searched_again_for_each_change(monkeypatch):
    searched, search = [], difflib.SequenceMatcher.find_longest_match

    def counting(matcher, start, end, *rest):
        searched.append(end - start)
        return search(matcher, start, end, *rest)

    monkeypatch.setattr(difflib.SequenceMatcher, "find_longest_match", counting)
    old = "".join(f"value{number} = {number}\n" for number in range(1000))
    assert FileDiff("a", old, old.replace("0\n", "1\n")).unified().count("\n+value") == 100
    assert sum(searched) <= 1000
