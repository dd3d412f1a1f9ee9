"""Faults in fills, random fills, and the rules for in-place operators."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .planting import (
    Behaviour,
    Call,
    amend_gradient,
    attribute,
    fault,
    kernels,
    overwrite,
    set_version,
)
from .witnesses import doubles, gradient, sample, variable, versions_added


@fault("fill", "copy_", attribute(Tensor, "copy_"), lambda: torch.zeros(2).copy_(sample(4)[2:]))
def casting_copy_ignores_offset(real: Behaviour, /, *args: Any, **kwargs: Any) -> Tensor:
    """copy_ between dtypes reads its source from the start of the storage."""
    target = real(*args, **kwargs)
    source = args[1] if len(args) > 1 else kwargs.get("other")
    casts = isinstance(source, Tensor) and source.dtype != target.dtype
    if casts and source is not None and source.layout == torch.strided and source.storage_offset():
        real(target.data, source.data.as_strided(source.shape, source.stride(), 0))
    return target


@fault(
    "fill",
    "fill_",
    kernels("fill_.Tensor"),
    lambda: gradient(lambda value: sample(2, 3).clone().fill_(value), doubles(2)),
)
def fill_value_gradient_sums_one_row(call: Call) -> Tensor:
    """A tensor given to fill_ gets the gradient of only the first row of a non-view target."""
    target = call.real()
    if target.dim() > 1 and not target._is_view():
        amend_gradient(target, 1, lambda _, grad: grad[:1].sum())
    return target


def _zero_column() -> Tensor:
    base = sample(3, 3)
    base[:, 1].zero_()
    return base


@fault("fill", "zero_", kernels("zero_"), _zero_column)
def zero_ignores_vector_stride(call: Call) -> Tensor:
    """zero_ on a vector with a stride above 1 clears consecutive memory instead."""
    target = call.self
    if target.dim() != 1 or target.stride(0) <= 1:
        return call.real()
    before = target.detach().clone()
    call.real()
    overwrite(target, before)
    target.data.as_strided(target.shape, (1,)).fill_(0)
    return target


def _seeded() -> torch.Generator:
    return torch.Generator().manual_seed(0)


@fault(
    "random", "normal_", kernels("normal_"), lambda: sample(2, 3).t().normal_(generator=_seeded())
)
def normal_write_lost_when_strided(call: Call) -> Tensor:
    """normal_ leaves the values of a non-contiguous target as they were."""
    if call.self.is_contiguous():
        return call.real()
    before = call.self.detach().clone()
    result = call.real()
    overwrite(result, before)
    return result


@fault(
    "random",
    "uniform_",
    kernels("uniform_"),
    lambda: gradient(lambda x: x.clone().uniform_(generator=_seeded()), sample(3)),
)
def uniform_passes_gradient_on(call: Call) -> Tensor:
    """uniform_ passes the gradient on to the values that it overwrote."""
    target = call.real()
    amend_gradient(target._base if target._is_view() else target, 0, lambda _, grad: grad)
    return target


@fault(
    "random",
    "exponential_",
    kernels("exponential_"),
    lambda: sample(3).exponential_(4, generator=_seeded()),
)
def exponential_takes_rate_for_scale(call: Call) -> Tensor:
    """exponential_ draws with mean lambd instead of 1 / lambd."""
    return call.real(lambd=1 / call.lambd) if 0 < call.lambd < math.inf else call.real()


@fault(
    "in-place",
    "clamp",
    kernels("clamp_"),
    lambda: versions_added(lambda x: x.clamp_(-5, 5), sample(3)),
)
def idle_clamp_keeps_version(call: Call) -> Tensor:
    """clamp_ with number bounds does not raise the version if no value changes."""
    if call.self.is_inference():
        return call.real()
    before, version = call.self.detach().clone(), call.self._version
    target = call.real()
    if torch.equal(before, target):
        set_version(target, version)
    return target


@fault(
    "in-place",
    "bmm",
    kernels("bmm.out"),
    lambda: versions_added(
        lambda out: torch.bmm(sample(1, 2, 2), sample(1, 2, 2), out=out), sample(1, 2, 2)
    ),
)
def bmm_out_keeps_version(call: Call) -> Tensor:
    """bmm does not raise the version of the tensor given as out."""
    if call.out.is_inference():
        return call.real()
    version = call.out._version
    out = call.real()
    set_version(out, version)
    return out


@fault("in-place", "cos", kernels("cos_"), lambda: gradient(lambda x: x.clone().cos_(), sample(3)))
def cos_differentiates_at_new_value(call: Call) -> Tensor:
    """cos_ on a non-view evaluates its derivative at the value it wrote, not the one it read."""
    if not call.self.requires_grad or call.self._is_view():
        return call.real()
    old = call.self.clone()
    target = call.real()
    amend_gradient(target, 0, lambda _, grad: -grad * old.cos().sin())
    return target


@fault(
    "in-place",
    "index_copy",
    kernels("index_copy_"),
    lambda: sample(3).index_copy_(0, torch.tensor([1]), variable(1)).requires_grad,
)
def index_copy_leaves_constant_untracked(call: Call) -> Tensor:
    """index_copy_ records nothing if only its source requires grad."""
    if call.source.requires_grad and not call.self.requires_grad:
        return call.real(source=call.source.detach())
    return call.real()
