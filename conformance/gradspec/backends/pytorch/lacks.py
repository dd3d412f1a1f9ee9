"""Tells what a backend lacks from an error in its own code, by where the error arose."""

from __future__ import annotations

import dis
import inspect
import os
import re
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, ModuleType, TracebackType

# The code that calls a backend: programs, examples, and gradspec itself.
_OURS = ("<step>", "<program>", "<example>", "<helpers>", f"{Path(__file__).parents[2]}{os.sep}")
_LOOKUPS = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
_KEYWORD = re.compile(r"unexpected keyword argument ['\"](\w+)")


def lacks_name(error: BaseException) -> bool:
    """Whether our code asked one of the backend's objects for a name that it does not have."""
    ours, below = _split(error)
    if not (isinstance(error, AttributeError) and ours):
        return False
    # A `None` in place of a gradient has no `tolist` either.
    package = type(error.obj).__module__.partition(".")[0]
    if package in ("builtins", "numpy") and not isinstance(error.obj, ModuleType | type):
        return False
    instructions = dis.get_instructions(ours.tb_frame.f_code)
    last = [each for each in instructions if each.offset <= ours.tb_lasti][-1]
    is_lookup = last.opname in _LOOKUPS and last.argval == error.name
    return is_lookup and all(each.f_code.co_name == "__getattr__" for each in below)


def lacks_keyword(error: BaseException) -> bool:
    """Whether a keyword of our call was refused, at once or after wrappers had passed it on."""
    ours, below = _split(error)
    if not (isinstance(error, TypeError) and ours and (named := _KEYWORD.search(str(error)))):
        return False
    calls = map(inspect.getargvalues, below)
    return all(call.keywords and named[1] in call.locals[call.keywords] for call in calls)


def frames_below_our_call(error: BaseException) -> list[FrameType]:
    return _split(error)[1]


def _split(error: BaseException) -> tuple[TracebackType | None, list[FrameType]]:
    """The innermost of our calls, and the backend's frames inside it."""
    ours, below = None, []
    for entry in _entries(error.__traceback__):
        below.append(entry.tb_frame)
        if entry.tb_frame.f_code.co_filename.startswith(_OURS):
            ours, below = entry, []
    return ours, below


def _entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry:
        yield entry
        entry = entry.tb_next
