"""Which check each mode other than `vjp` has."""

from __future__ import annotations

import functools
from collections.abc import Callable

from gradspec.blackbox import batches, derivatives, partial_passes, passes, second_calls
from gradspec.blackbox.faults import blaming
from gradspec.blackbox.inquiry import Inquiry
from gradspec.blackbox.trial import Use
from gradspec.model.modes import Mode

UNDER_TORCH_FUNC = (Mode.JVP_JVP, Mode.JVP_VJP, Mode.VMAP)


def _checkpoint(inquiry: Inquiry) -> bool:
    is_judged = False
    for is_reentrant in (False, True):
        name = f"checkpoint, {'not ' * (not is_reentrant)}reentrant"
        if is_reentrant and inquiry.subject.held:
            inquiry.leave(name, "it would add to the `.grad` of what `fn` holds itself")
            continue
        way = functools.partial(passes.in_a_checkpoint, is_reentrant)
        with blaming("MODE-4"):
            trial = inquiry.attempt(Use(name, way=way, keeps_module=True))
            is_judged |= inquiry.compare(trial, inquiry.truth)
    return is_judged


_CHECKS: dict[Mode, Callable[[Inquiry], bool]] = {
    Mode.JVP: derivatives.jvp,
    Mode.JVP_JVP: derivatives.jvp_jvp,
    Mode.JVP_VJP: derivatives.jvp_vjp,
    Mode.THIRD: derivatives.third,
    Mode.VMAP: batches.vmap,
    Mode.CHECKPOINT: _checkpoint,
    Mode.PARTIAL: partial_passes.partial,
    Mode.SECOND_CALL: second_calls.second_call,
}


def check_mode(mode: Mode, inquiry: Inquiry) -> bool:
    """Whether anything was judged. Raises `Fault`."""
    if inquiry.subject.wrapping and mode in UNDER_TORCH_FUNC:
        return inquiry.leave(mode.value, "a tensor subclass is not checked under torch.func")
    return _CHECKS[mode](inquiry)
