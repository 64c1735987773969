"""Merges the bytes of one piece into tokens.

Always join the neighbours whose union has the lowest rank, the leftmost first, until no union is
a token. With the ranks ab=1, bc=2, abc=3:

    a b c b c  ->  ab c b c  ->  ab c bc  ->  abc bc

Three functions give that one result, each the fastest for pieces of some length.
"""

from functools import lru_cache, partial
from heapq import heapify, heappop, heappush
from operator import add

NO_TOKEN = 1 << 29
_SHORT = 96
_WINDOW = 1024
_MARGIN = 256  # Twice the longest token.


def merge(piece: str, ranks: dict[str, int]) -> list[int]:
    if len(piece) <= _SHORT:
        parts = _merge_by_scanning(piece, ranks)
    elif len(piece) <= _WINDOW:
        parts = _merge_by_heap(piece, ranks)
    else:
        parts = _merge_by_windows(piece, ranks) or _merge_by_heap(piece, ranks)
    return list(map(ranks.__getitem__, parts))


def _merge_by_scanning(piece: str, ranks: dict[str, int]) -> list[str]:
    rank_of = ranks.get
    parts = list(piece)
    unions = [rank_of(pair, NO_TOKEN) for pair in map(add, piece, piece[1:])]
    while unions and (lowest := min(unions)) != NO_TOKEN:
        at = unions.index(lowest)
        del unions[at]
        parts[at] = joined = parts[at] + parts.pop(at + 1)
        if at:
            unions[at - 1] = rank_of(parts[at - 1] + joined, NO_TOKEN)
        if at < len(unions):
            unions[at] = rank_of(joined + parts[at + 1], NO_TOKEN)
    return parts


def _merge_by_heap(piece: str, ranks: dict[str, int]) -> list[str]:
    rank_of = ranks.get
    size = len(piece)
    # Parts are named by where they start. A heap entry is stale once `unions` disagrees with it.
    following = list(range(1, size + 1))
    preceding = list(range(-1, size))
    unions = [*map(rank_of, map(add, piece, piece[1:])), None]
    heap = [rank * size + start for start, rank in enumerate(unions) if rank is not None]
    heapify(heap)
    while heap:
        rank, start = divmod(heappop(heap), size)
        if unions[start] != rank:
            continue
        absorbed = following[start]
        end = following[start] = following[absorbed]
        preceding[end] = start
        unions[start] = unions[absorbed] = None
        if end < size:
            union = unions[start] = rank_of(piece[start : following[end]])
            if union is not None:
                heappush(heap, union * size + start)
        if (before := preceding[start]) >= 0:
            union = unions[before] = rank_of(piece[before:end])
            if union is not None:
                heappush(heap, union * size + before)
    parts = []
    start = 0
    while start < size:
        parts.append(piece[start : following[start]])
        start = following[start]
    return parts


def _merge_by_windows(piece: str, ranks: dict[str, int]) -> list[str] | None:
    """Merge a window at a time, in linear time; a run of one character repeats its windows.

    A row of tokens is the right result exactly when each two neighbours, merged on their own,
    stay as they are. Inside a window that holds already, so only the seams need a check.
    Returns None if one fails.
    """
    parts: list[str] = []
    merge_remembered = lru_cache(16)(partial(_merge_by_heap, ranks=ranks))
    start = 0
    while start < len(piece):
        merged = merge_remembered(piece[start : start + _WINDOW])
        if parts and merge_remembered(parts[-1] + merged[0]) != [parts[-1], merged[0]]:
            return None
        # The tokens near a window's end may change once the text after it is known.
        settled = len(piece) if start + _WINDOW >= len(piece) else start + _WINDOW - _MARGIN
        for part in merged:
            if start >= settled:
                break
            parts.append(part)
            start += len(part)
    return parts
