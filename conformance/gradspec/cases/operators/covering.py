"""The covering array: operator cases with many choices at once, in which the pairs of choices meet.

`tools/covering_array.py` finds its rows and only ever adds to them, so their ids stay.
"""

from __future__ import annotations

import lzma
from functools import cache
from pathlib import Path

import msgspec

FILE = Path(__file__).with_name("covering_array.json.xz")


class Rows(msgspec.Struct):
    """Those of one operator."""

    # A digest of the calls and choices that they were found for.
    of: str = ""
    # The last parts of their ids, by the label of the call.
    by_call: dict[str, list[str]] = {}
    # Those of them that add too little for the standard size.
    minor: dict[str, list[str]] = {}


@cache
def _undecoded() -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(lzma.decompress(FILE.read_bytes()), type=dict[str, msgspec.Raw])


def rows_of(operator: str) -> Rows:
    return msgspec.json.decode(_undecoded().get(operator, b"{}"), type=Rows)
