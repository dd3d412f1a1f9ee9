"""Tells an error that somebody meant from a slip."""

from __future__ import annotations

import dis
import re
import traceback

from gradspec.backends.pytorch.declining import is_declined
from gradspec.backends.pytorch.loading import HELPERS_FILE

_WORDS = re.compile(
    r"(must be|expected .*|non-?|not )contiguous|not (yet )?(implemented|supported)"
    r"|differentiate twice|no autograd formula|specified up to multiplication by e\^",
    re.IGNORECASE,
)
# PyTorch's words for what has no forward mode, no place under `torch.func`, or no batching rule.
_LACKS = re.compile(
    r"must implement the jvp function|forward AD.* (does not support|not (yet )?(impl|supp))"
    r"|must override the setup_context|does not have vmap support|^vmap: |Batching rule"
    r"|Tensor that doesn't have storage|Cannot access storage of|functorch transform"
    r"|During a grad \(vjp, jvp, grad, etc\) transform|torch\.func.* (don't|do not) yet support"
    r"|NYI: .* inside of vmap|Batch norm got a batched tensor",
)
# These raise where a function breaks their contract.
_ENFORCERS = ("torch._functorch.autograd_function", "torch.utils.checkpoint")


def is_garbled(error: BaseException) -> bool:
    """Whether a tensor of a subclass could not be read, as when its copies differ."""
    frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any((each.co_filename, each.co_name) == (HELPERS_FILE, "plain") for each in frames)


def is_refusal(error: BaseException) -> bool:
    """By its words, or as it comes from a `raise` or an `assert`."""
    if is_garbled(error) or is_declined(error):
        return not is_garbled(error)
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


def is_lack(error: BaseException) -> bool:
    """Whether it says clearly that the function does not have a mode."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_breach = frame.f_globals.get("__name__") in _ENFORCERS
    return bool(_LACKS.search(str(error))) or (is_refusal(error) and not is_breach)
