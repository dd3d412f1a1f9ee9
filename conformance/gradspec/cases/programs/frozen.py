"""What the random programs of the fixed suite draw from.

One more choice would change the program behind every such id. So new views, layouts and calls
stay out of these lists, and only the search draws them. `tox -e generate` adds the calls of a new
operator to `frozen_calls.json`, and never changes those of another.
"""

from __future__ import annotations

import json
from functools import cache
from importlib.resources import files

from gradspec.cases.operators.description import Call
from gradspec.cases.search.fitting import small_calls
from gradspec.cases.search.pool import Choices

# The writes among them are `COMMON_WRITES`.
OPS = (
    "mul", "add", "sub", "div", "copy_", "fill_", "setitem.basic", "neg", "sin", "tanh", "sum",
    "clone",
)  # fmt: skip
_VIEWS = (
    "row", "column", "narrow", "narrow-one", "tail", "stepped", "diagonal", "off-diagonal", "t",
    "transpose", "permute", "movedim", "unsqueeze", "squeeze", "view", "view_as", "reshape",
    "flatten", "unflatten", "expand", "expand_as", "gapped-windows", "overlapping-windows",
    "as_strided", "split", "split_with_sizes", "chunk", "unbind", "detach",
)  # fmt: skip
_LAYOUTS = ("transposed", "strided", "expanded", "channels-last")


@cache
def labels() -> dict[str, list[str]]:
    found: dict[str, list[str]] = json.loads(
        files(__package__).joinpath("frozen_calls.json").read_bytes()
    )
    return found


@cache
def _calls(op: str, rank: int | None) -> list[Call]:
    described = {each.label: each for each in small_calls(op, rank)}
    return [described[label] for label in labels().get(op, described) if label in described]


CHOICES = Choices(_VIEWS, _LAYOUTS, _calls)
