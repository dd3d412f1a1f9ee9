"""Tells an operator that a subclass or a mode says it lacks from an error in its own code."""

from __future__ import annotations

import dis
import re
import sys
import traceback
from types import FrameType

# PyTorch's words for a handler that returned `NotImplemented`, and for a call that none gets.
_DECLINED = re.compile(
    r"Multiple dispatch failed for '|no implementation found for '.*' on types that implement"
    r"|\.numpy\(\) is not supported for tensor subclasses"
)
_NOT_SUPPORTED = re.compile(r"(?:aten\.)?(\w+)[\w.]* (is )?not (supported|implemented)\b")
_HANDLERS = ("__torch_dispatch__", "__torch_function__")


def is_declined(error: BaseException) -> bool:
    if isinstance(error, TypeError | RuntimeError) and _DECLINED.match(str(error)):
        return True
    if error.__cause__ and is_declined(error.__cause__):  # `raise ... from` only adds to it.
        return True
    if not (isinstance(error, RuntimeError) and _comes_from_a_raise(error)):
        return False
    if (said := _NOT_SUPPORTED.match(str(error))) and _is_operator(said[1]):
        return True
    return isinstance(error, NotImplementedError) and _is_about_the_call(error)


def _comes_from_a_raise(error: BaseException) -> bool:
    """A missing derivative is a `NotImplementedError` too, but comes from C++."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return bool(last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS")


def _is_operator(name: str) -> bool:
    return hasattr(sys.modules["torch"].ops.aten, name)


def _is_about_the_call(error: NotImplementedError) -> bool:
    """That of an abstract method is not in the handler, and names no operator."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if frames[-1].f_code.co_name in (*_HANDLERS, "wrap"):
        return True
    handled = [_operator_in(each) for each in frames if each.f_code.co_name in _HANDLERS]
    names = [r"aten(\.|::)\w+", *map(re.escape, filter(None, handled))]
    return bool(re.search(rf"\b({'|'.join(names)})\b", str(error)))


def _operator_in(handler: FrameType) -> str:
    """It is the argument after `cls` or `self`."""
    given = (handler.f_locals.get(name) for name in handler.f_code.co_varnames[1:2])
    return "".join(getattr(each, "__name__", "").partition(".")[0] for each in given)
