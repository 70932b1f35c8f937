"""Cut a table into parts that fit a page, and find the headings that span each part. LaTeX and HTML both do this."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from biasvar._results.document import Head
from biasvar._text.label import Label


def spans(heads: Sequence[Head]) -> list[list[tuple[Label, int]]]:
    """Return each row of headings above the columns' own, as labels with the number of columns under each."""
    depths = range(1, len(heads[0].groups) + 1) if heads else ()
    runs = (itertools.groupby(head.groups[:depth] for head in heads) for depth in depths)
    return [[(groups[-1], len(list(run))) for groups, run in row] for row in runs]


Item = TypeVar("Item")


def packed(
    items: list[Item], room: float, size: Callable[[Item], float], group: Callable[[Item], object]
) -> list[list[Item]]:
    """Cut columns or rows into as few parts as fit the room, of about one size. A group that fits is kept whole."""
    blocks: list[list[Item]] = []
    for _, run in itertools.groupby(items, group):
        block = list(run)
        blocks += [block] if sum(map(size, block)) <= room else [[item] for item in block]
    sizes = [sum(map(size, block)) for block in blocks]

    def filled(limit: float) -> list[list[Item]]:
        parts: list[list[Item]] = [[]]
        used = 0.0
        for block, more in zip(blocks, sizes, strict=True):
            if parts[-1] and used + more > limit:
                parts, used = [*parts, []], 0
            parts[-1] += block
            used += more
        return parts

    # The least limit that needs no more parts than the whole room does makes them the most even.
    fewest = len(filled(room))
    candidates = (filled(min(limit, room)) for limit in range(math.ceil(room) + 1))
    return next(parts for parts in candidates if len(parts) <= fewest)
