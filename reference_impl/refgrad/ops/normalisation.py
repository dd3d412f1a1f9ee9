"""Batch norm spans every dimension but 1, which holds the channels. Layer norm spans the last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import dtypes, inplace
from ..arguments import Arguments
from ..composite import Fixed, composite
from ..dtypes import DType
from ..errors import require
from ..flags import no_grad
from ..promotion import identical, of_input, require_identical
from ..registry import FUNCTIONAL, Forms
from ..tensors import Tensor


def _moments(input: Tensor, dims: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The variance is taken about a constant, as kernels do that save the mean for backward.

    Any constant gives the same function, but the oracle's noise then sees what its rounding costs.
    """
    mean = input.mean(dims, True)
    pivot = mean.detach()
    return mean, ((input - pivot) ** 2).mean(dims, True) - (mean - pivot) ** 2


def _channel_moments(input: Tensor) -> tuple[Tensor, Tensor]:
    return _moments(input, [0, *range(2, input.ndim)])


def _dtype(args: Arguments) -> DType:
    """Half-precision data may come with statistics and parameters in float32."""
    others = require_identical(args.operands[1:] or args.operands)
    is_mixed = args.input.dtype.itemsize == 2 and others is dtypes.float32
    return of_input(args) if is_mixed else identical(args)


@composite(saves="input running_mean running_var weight", dtype=_dtype)
def native_batch_norm(
    input: Tensor,
    running_mean: Fixed | None,
    running_var: Fixed | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    eps: float,
) -> Tensor:
    def by_channel(values: Tensor | None, default: int) -> Any:
        return default if values is None else values.reshape(-1, *[1] * (input.ndim - 2))

    running = by_channel(running_mean, 0), by_channel(running_var, 1)
    mean, variance = _channel_moments(input) if training else running
    normalised: Tensor = (input - mean) * (variance + eps).rsqrt()
    return normalised.mul(by_channel(weight, 1)).add(by_channel(bias, 0))


@composite(
    "norm", Forms.FUNCTION, "input running_mean running_var weight", module=FUNCTIONAL, inlined=True
)
def batch_norm(
    input: Tensor,
    running_mean: Fixed | None,
    running_var: Fixed | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """In training, the running statistics move towards those of the batch, unrecorded."""
    require(input.ndim >= 2 and input.is_floating_point(), "expected a batch of real channels")
    for each in (running_mean, running_var, weight, bias):
        require(each is None or each.shape == input.shape[1:2], "expected one value a channel")
    statistics = [each for each in (running_mean, running_var) if each is not None]
    require(len(statistics) in (2, 0 if training else 2), "a running statistic is missing")
    require(eps >= 0, f"eps cannot be {eps}", ValueError)
    count = input.numel() // max(input.shape[1], 1)
    require(count != 1 or not training, "training needs more than one value a channel", ValueError)
    result = native_batch_norm(input, running_mean, running_var, weight, bias, training, eps)
    if training and count:
        with no_grad():
            mean, variance = _channel_moments(input.double())
            for old, new in zip(statistics, (mean, variance * count / (count - 1)), strict=False):
                # Through `.data`, as the result has saved them (SAVE-6).
                inplace.write(old.data, (old + (new.flatten() - old) * momentum).array, None)
    return result


@composite("norm", Forms.FUNCTION, "input weight bias", module=FUNCTIONAL, dtype=_dtype)
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    shape = tuple(normalized_shape)
    require(input.is_floating_point(), "expected real values")
    require(shape and input.shape[-len(shape) :] == shape, f"the input must end in {list(shape)}")
    for each in (weight, bias):
        require(each is None or each.shape == shape, f"expected parameters of shape {list(shape)}")
    mean, variance = _moments(input, range(-len(shape), 0))
    normalised = (input - mean) * (variance + eps).rsqrt()
    return normalised.mul(1 if weight is None else weight).add(0 if bias is None else bias)
