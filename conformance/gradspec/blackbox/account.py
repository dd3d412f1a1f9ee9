"""What a check has judged, and what it has to tell beside."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

_MOST_LISTED = 4


@dataclass
class Account:
    # The highest order at which a gradient of the example was judged.
    order: int = 0
    variations: int = 0
    has_reference: bool = False
    notes: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    # The names of those that were judged.
    modes: list[str] = field(default_factory=list)


def listed(names: Sequence[str], separator: str = ", ") -> str:
    if len(names) <= _MOST_LISTED:
        return separator.join(names)
    shown = _MOST_LISTED - 1
    return f"{separator.join(names[:shown])} and {len(names) - shown} more"


def grouped(lines: Iterable[str]) -> tuple[str, ...]:
    """Lines of the form `variation: what` are joined where `what` differs only in its numbers."""
    groups = defaultdict[str, list[str]](list)
    for line in dict.fromkeys(lines):
        _, _, what = line.partition(": ")
        groups[re.sub(r"(?<![\w\[])\d+", "0", what) or line].append(line)
    return tuple(
        listed([each.partition(": ")[0] for each in group], "; ")
        + "".join(group[0].partition(": ")[1:])
        for group in groups.values()
    )
