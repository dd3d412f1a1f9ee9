"""Tells an error that somebody meant from a slip."""

from __future__ import annotations

import dis
import re

_WORDS = re.compile(
    r"(must be|expected .*|non-?|not )contiguous|not (yet )?(implemented|supported)"
    r"|differentiate twice|no autograd formula",
    re.IGNORECASE,
)


def is_refusal(error: BaseException) -> bool:
    """By its words, or as it comes from a `raise` or an `assert`."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if _WORDS.search(str(error)) or not last:
        return bool(last)
    module = last.tb_frame.f_globals.get("__name__", "")
    if error.__cause__ and module.startswith(("torch.", "triton.")):  # They wrap any error.
        return is_refusal(error.__cause__)
    is_raised = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raised and not module.startswith("torch.autograd")
