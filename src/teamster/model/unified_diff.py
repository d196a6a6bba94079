"""The lines of a unified diff. `difflib` alone takes time that grows with a file's length times its changes."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

_SHORT_LINES = 200


def unified_diff(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str) -> Iterator[str]:
    for number, hunk in enumerate(_Matcher(old, new).get_grouped_opcodes()):
        if number == 0:
            yield from (f"--- {old_name}\n", f"+++ {new_name}\n")
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@\n"
        for tag, old_start, old_end, new_start, new_end in hunk:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_end])
            if tag != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Matcher(SequenceMatcher[str]):
    """Leaves to `difflib` only the gaps between anchors, as git's patience diff does."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for match in self._matches():
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (match.a, match.b):
                blocks[-1] = Match(last.a, last.b, last.size + match.size)
            else:
                blocks.append(match)
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _matches(self) -> Iterator[Match]:
        old, new, a, b = self._old, self._new, 0, 0
        anchors = _anchors(old, new) if len(old) > _SHORT_LINES else []
        for next_a, next_b in (*anchors, (len(old), len(new))):
            if a < next_a and b < next_b:
                found = SequenceMatcher(None, old[a:next_a], new[b:next_b]).get_matching_blocks()[:-1]
                yield from (Match(a + each.a, b + each.b, each.size) for each in found)
            if next_a < len(old):
                yield Match(next_a, next_b, 1)
            a, b = next_a + 1, next_b + 1


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the most lines that are once in each text, and in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: b for b, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    pairs = [(a, places[line]) for a, line in enumerate(old) if line in places]
    ends: list[int] = []  # for each length, the earliest place in `new` at which so long a rising run can end
    lengths = []
    for _, b in pairs:
        lengths.append(length := bisect_left(ends, b))
        ends[length : length + 1] = [b]
    chosen: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chosen) - 1:
            chosen.append(pair)
    return chosen[::-1]
