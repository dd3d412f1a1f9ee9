"""`torch.autograd.forward_ad`: levels, and the way to and from a dual tensor (FWD-7, FWD-8)."""

from __future__ import annotations

from typing import NamedTuple

from .. import ops as ops  # Declares the `detach_` that is extended below.
from ..errors import violation
from ..flags import Switch, modes
from ..registry import method
from ..tangents import Level, share_tangents
from ..tensors import Tensor

__all__ = ["dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    primal: Tensor
    tangent: Tensor | None


def dual_level() -> Switch:
    if modes.levels:
        raise violation("FWD-7", "Nested forward mode AD is not supported; use func.jvp")
    return Switch(levels=(Level(),))


def make_dual(tensor: Tensor, tangent: Tensor) -> Tensor:
    if not modes.levels:
        raise violation("FWD-7", "cannot make a dual tensor, as no level exists")
    if not (tensor.dtype.can_require_grad and tangent.dtype.can_require_grad):
        raise violation("FWD-8", "primal and tangent have to be floating point", ValueError)
    if tensor.shape != tangent.shape:
        raise violation("FWD-8", "the tangent has a different size than its primal")
    dual, present = unpack_dual(tensor)
    if present is not None or unpack_dual(tangent).tangent is not None:
        raise violation("FWD-8", "an argument has a forward gradient at the same level")
    modes.levels[-1].write(dual, tangent)
    return dual


def unpack_dual(tensor: Tensor) -> UnpackedDualTensor:
    if not modes.levels:
        return UnpackedDualTensor(tensor, None)
    level, primal = modes.levels[-1], tensor.view_as(tensor)
    level.share(primal, None)
    return UnpackedDualTensor(primal, level.tangent(tensor))


_leave_the_graph = vars(Tensor)["detach_"]


@method("detach_")
def _detach_in_place(tensor: Tensor) -> Tensor:
    """Drops the tangent too (FWD-5)."""
    _leave_the_graph(tensor)
    share_tangents(tensor, None)
    return tensor
