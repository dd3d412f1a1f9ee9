"""Normalisations. Dimension 0 holds the samples, and dimension 1 the channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import dtypes, inplace
from ..arguments import Arguments
from ..composite import Fixed, composite, limits_of
from ..dtypes import DType
from ..errors import require
from ..flags import no_grad
from ..promotion import identical, identical_floating, of_input, require_identical
from ..registry import FUNCTIONAL, Forms
from ..tensors import Tensor
from .spans import Span, sum_in_spans
from .statistics import moments


def _channel_moments(input: Tensor) -> tuple[Tensor, Tensor]:
    return moments(input, [0, *range(2, input.ndim)])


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
    _require_channels(input, running_mean, running_var, weight, bias)
    statistics = [each for each in (running_mean, running_var) if each is not None]
    require(len(statistics) in (2, 0 if training else 2), "a running statistic is missing")
    require(eps >= 0, f"eps cannot be {eps}", ValueError)
    count = input.numel() // max(input.shape[1], 1)
    require(count != 1 or not training, "training needs more than one value a channel", ValueError)
    result = native_batch_norm(input, running_mean, running_var, weight, bias, training, eps)
    if training and count:
        with no_grad():
            mean, variance = _channel_moments(input.double())
            _move_statistics(statistics, mean, variance, count, momentum)
    return result


def _move_statistics(
    running: Sequence[Tensor | None], mean: Tensor, variance: Tensor, count: int, momentum: float
) -> None:
    for old, new in zip(running, (mean, variance * count / (count - 1)), strict=False):
        if old is not None:  # Through `.data`, as the result has saved them (SAVE-6).
            inplace.write(old.data, (old + (new.flatten() - old) * momentum).array, None)


def _last_dims(input: Tensor, normalized_shape: Sequence[int], *parameters: Tensor | None) -> range:
    shape = tuple(normalized_shape)
    require(input.dtype.can_require_grad, "expected floating-point values")
    require(shape and input.shape[-len(shape) :] == shape, f"the input must end in {list(shape)}")
    for each in parameters:
        require(each is None or each.shape == shape, f"expected parameters of shape {list(shape)}")
    return range(-len(shape), 0)


def _affine(normalised: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    return normalised.mul(1 if weight is None else weight).add(0 if bias is None else bias)


@composite("norm", Forms.FUNCTION, "input weight bias result1 result2", dtype=_dtype)
def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """With the mean and the inverse of the deviation, as constants."""
    mean, variance = moments(input, _last_dims(input, normalized_shape, weight, bias))
    scale = (variance + eps).rsqrt()
    return _affine((input - mean) * scale, weight, bias), mean.detach(), scale.detach()


@composite("norm", Forms.FUNCTION, "input weight bias", module=FUNCTIONAL, dtype=_dtype)
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    return native_layer_norm.function(input, normalized_shape, weight, bias, eps)[0]


@composite("norm", Forms.FUNCTION, "input weight", module=FUNCTIONAL, dtype=of_input)
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """By default `eps` is that of float64 for float64, and that of float32 for the others."""
    squares = (input * input).mean(_last_dims(input, normalized_shape, weight), True)
    eps = min(float(limits_of(input).eps), 2**-23) if eps is None else eps
    return _affine(input * (squares + eps).rsqrt(), weight, None)


def _require_channels(input: Tensor, *parameters: Tensor | None) -> None:
    require(input.ndim >= 2 and input.is_floating_point(), "expected a batch of real channels")
    for each in parameters:
        require(each is None or each.shape == input.shape[1:2], "expected one value a channel")


def _by_channel(input: Tensor, *parameters: Tensor | None) -> list[Tensor | None]:
    _require_channels(input, *parameters)
    shape = (input.shape[1], *[1] * (input.ndim - 2))
    return [None if each is None else each.reshape(shape) for each in parameters]


@composite("norm", Forms.FUNCTION, "input weight", module=FUNCTIONAL, dtype=_dtype)
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    parameters = _by_channel(input, weight, bias)
    require(
        num_groups > 0 and input.shape[1] % num_groups == 0, f"there are no {num_groups} groups"
    )
    groups = input.reshape(len(input), num_groups, math.prod(input.shape[1:]) // num_groups)
    require(len(input) * groups.shape[2] != 1, "expected more than one value a group", ValueError)
    mean, variance = moments(groups, 2)
    return _affine(((groups - mean) * (variance + eps).rsqrt()).reshape(input.shape), *parameters)


@composite(saves="input weight", dtype=_dtype)
def instances_normalised(
    input: Tensor,
    running: Sequence[Fixed | None],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Tensor:
    mean, variance = moments(input, range(2, input.ndim))
    return _affine((input - mean) * (variance + eps).rsqrt(), *_by_channel(input, weight, bias))


@composite("norm", Forms.FUNCTION, "input weight", module=FUNCTIONAL, inlined=True)
def instance_norm(
    input: Tensor,
    running_mean: Fixed | None = None,
    running_var: Fixed | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Batch norm of each sample alone. The running statistics move towards the samples' mean."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    _require_channels(input, running_mean, running_var)
    count = math.prod(input.shape[2:])
    require(count != 1, "expected more than one value a channel", ValueError)
    result = instances_normalised(input, [running_mean, running_var], weight, bias, eps)
    with no_grad():
        mean, variance = (each.mean(0) for each in moments(input.double(), range(2, input.ndim)))
        _move_statistics((running_mean, running_var), mean, variance, count, momentum)
    return result


@composite("norm", Forms.FUNCTION, "input", module=FUNCTIONAL, dtype=identical_floating)
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divides by a power of the mean square of `size` neighbouring channels."""
    require(input.ndim >= 3 and size > 0, "expected a batch of channels with places", ValueError)
    starts = np.arange(input.shape[1]) - size // 2
    windows = Span(input.shape[1], starts, starts + size).without_padding()
    squares = sum_in_spans((input * input).movedim(1, -1), [windows]).movedim(-1, 1)
    return input / (squares / size * alpha + k) ** beta
