"""What an operator case covers. The standard size takes one case for each value of that.

It has every shape, option, layout, form, dtype and kind of value, and the pairs for which kernels
commonly have a path of their own. docs/cases.md lists them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial

from gradspec.cases.operators.description import Call
from gradspec.cases.operators.recipe import WRITES
from gradspec.cases.values.edges import MAGNITUDES, NOT_FINITE
from gradspec.model.hashing import pick

Choices = Mapping[str, str]
_EXACT = ("int64", "bool", "mixed-int")
# From so many elements on, a kernel may vectorise or work in blocks.
_LONG = 64


def coverage(call: Call, plain: Call) -> Callable[[Choices], Hashable]:
    """For each variation of the call. It gives `None` for one that only the full size has."""
    if call.departures == 0:
        return _of_the_plain_call
    shapes = [each.shape for each in call.operands]
    is_tiny = math.prod(shapes[0]) < 2 or any(0 in each for each in shapes)
    # A number in place of a tensor is another overload, and so counts as an option.
    has_plain_shapes = shapes == [each.shape for each in plain.operands[: len(shapes)]]
    if call.departures == 2:
        one_in = 1 if has_plain_shapes else 12 if is_tiny else 6
        return lambda choices: None if pick(call.label, range(one_in)) else call.label
    if is_tiny:
        return lambda choices: None if choices else call.label
    if has_plain_shapes:
        return partial(_of_an_option, call.label)
    return partial(_of_a_shape, call.label, max(map(math.prod, shapes)) >= _LONG)


def _of_the_plain_call(choices: Choices) -> Hashable:
    values, dtype = choices.get("values"), choices.get("dtype")
    if values and dtype in _EXACT:
        return dtype, values == "huge"
    if values:  # In float32, and in half precision if that is asked for.
        return (values, dtype) if dtype and "float" in dtype else None
    is_about_writes = (
        choices.keys() & {"x", "overwrite", "same"} or choices.get("tracked") == "none"
    )
    if choices.get("form") in WRITES and is_about_writes:
        return "write", *(each for each in choices.items() if each[0] != "form")
    return tuple(choices.items()) if len(choices) < 2 else None


def _of_an_option(label: str, choices: Choices) -> Hashable:
    if values := choices.get("values"):
        return label, values if values in NOT_FINITE else values in MAGNITUDES
    if choices.get("dtype") == "int64" or choices.get("indices") == "duplicates":
        return label, *choices
    if choices.get("form") in WRITES:
        return label, "write"
    if choices.get("x") in ("transposed", "strided"):
        return label, "not contiguous"
    return None if choices else label


def _of_a_shape(label: str, is_long: bool, choices: Choices) -> Hashable:
    if is_long and choices.get("dtype") == "float32":
        return label, "float32"
    if not is_long and choices.get("x") in ("transposed", "channels-last"):
        return label, "permuted"
    return None if choices else label
