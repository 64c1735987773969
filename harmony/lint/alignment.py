"""Which stretches of two sequences differ.

difflib takes quadratic time where items repeat, as the lines of a long prompt do. This is the
patience diff: items that occur once on each side are matched first, and Myers' search for the
fewest edits runs only between them.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

Items = Sequence[Hashable]

# The search looks this many edits ahead, and then keeps the best path so far.
_MAX_EDITS = 100


def shared_start(ours: Sequence[object], theirs: Sequence[object]) -> int:
    """How many items two sequences start with in common."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(ours), len(theirs)))


def align(ours: Items, theirs: Items) -> Iterator[tuple[bool, range, range]]:
    """Both sequences, whole and in order, as stretches: whether they are equal, and where."""
    a = b = 0
    for start_a, start_b, length in _matches(ours, theirs):
        if start_a > a or start_b > b:
            yield False, range(a, start_a), range(b, start_b)
        a = start_a + length
        b = start_b + length
        yield True, range(start_a, a), range(start_b, b)
    if a < len(ours) or b < len(theirs):
        yield False, range(a, len(ours)), range(b, len(theirs))


def _matches(ours: Items, theirs: Items) -> Iterator[tuple[int, int, int]]:
    """Where each equal stretch starts on either side, and its length."""
    head = shared_start(ours, theirs)
    tail = shared_start(ours[head:][::-1], theirs[head:][::-1])
    left = ours[head : len(ours) - tail]
    right = theirs[head : len(theirs) - tail]
    if head:
        yield 0, 0, head
    anchors = [(-1, -1), *_anchors(left, right), (len(left), len(right))]
    for (a0, b0), (a1, b1) in pairwise(anchors):
        for a, b, length in _search(left[a0 + 1 : a1], right[b0 + 1 : b1]):
            yield head + a0 + 1 + a, head + b0 + 1 + b, length
        if a1 < len(left):
            yield head + a1, head + b1, 1
    if tail:
        yield len(ours) - tail, len(theirs) - tail, tail


def _anchors(ours: Items, theirs: Items) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of items that each side has exactly once."""
    ours_count = Counter(ours)
    theirs_count = Counter(theirs)
    places = {item: b for b, item in enumerate(theirs) if theirs_count[item] == 1}
    ends: list[int] = []
    before: dict[int, tuple[int, int | None]] = {}
    for a, item in enumerate(ours):
        if ours_count[item] == 1 and (b := places.get(item)) is not None:
            length = bisect_left(ends, b)
            before[b] = a, ends[length - 1] if length else None
            ends[length : length + 1] = [b]
    run = []
    last = ends[-1] if ends else None
    while last is not None:
        a, earlier = before[last]
        run.append((a, last))
        last = earlier
    return run[::-1]


# How far a path has got on each side, and its matches: the last one, and the path before that.
_Path = tuple[int, int, "tuple[tuple[int, int, int], _Path] | None"]


def _search(ours: Items, theirs: Items) -> Iterator[tuple[int, int, int]]:
    def slide(path: _Path) -> _Path:
        a, b, _ = path
        while a < len(ours) and b < len(theirs) and ours[a] == theirs[b]:
            a = a + 1
            b = b + 1
        return (a, b, ((path[0], path[1], a - path[0]), path)) if a > path[0] else path

    a = b = 0
    while a < len(ours) and b < len(theirs):
        paths = [slide((a, b, None))]
        for _ in range(_MAX_EDITS):
            if any(path[:2] == (len(ours), len(theirs)) for path in paths):
                break
            by_diagonal: dict[int, _Path] = {}
            for x, y, matches in paths:
                for step in ((x + 1, y, matches), (x, y + 1, matches)):
                    rival = by_diagonal.get(step[0] - step[1])
                    fits = step[0] <= len(ours) and step[1] <= len(theirs)
                    if fits and (rival is None or rival[0] < step[0]):
                        by_diagonal[step[0] - step[1]] = step
            paths = [slide(path) for path in by_diagonal.values()]
        a, b, link = max(paths, key=lambda path: path[0] + path[1])
        found = []
        while link:
            found.append(link[0])
            link = link[1][2]
        is_done = (a, b) == (len(ours), len(theirs))
        if not is_done and sum(match[2] for match in found) < _MAX_EDITS // 4:
            return  # The two have too little in common here: the rest is one difference.
        yield from reversed(found)
