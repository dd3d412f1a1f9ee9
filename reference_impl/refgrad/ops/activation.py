"""Activations. Which side of a `where` holds the corner decides the gradient there (KINK-1)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from ..composite import composite
from ..dtypes import Array, DType
from ..errors import require
from ..geometry import wrap_dim
from ..operator import Operator
from ..promotion import (
    floating,
    floating_or_given,
    identical_floating,
    of_input,
)
from ..randomness import numbers
from ..refusals import refusing
from ..registry import FUNCTIONAL, Forms, function_and_method, method
from ..tensors import Tensor
from .elementwise import at_zero, elementwise, refined, where
from .flat import constant

WITH_INPLACE = Forms.FUNCTION | Forms.INPLACE
WITH_OUT = Forms.FUNCTION | Forms.OUT


def activation(
    forms: Forms, saves: str = "input", dtype: Callable[..., DType] = identical_floating
) -> Callable[[Callable[..., Any]], Operator[Any]]:
    return composite("activation", forms, saves, module=FUNCTIONAL, dtype=dtype)


# Flat regions. NaN fails every comparison, and so passes through.


@activation(WITH_INPLACE, "result", of_input)
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return where(input.le(0), 0, input)


@activation(WITH_INPLACE, dtype=of_input)
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    return where(input.le(threshold), input.new_full((), value), input)


@activation(WITH_INPLACE, dtype=of_input)
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    require(min_val <= max_val, "min_val cannot be greater than max_val", ValueError)
    low, high = input.new_full((), min_val), input.new_full((), max_val)
    return where(input.le(low), low, where(input.ge(high), high, input))


@activation(Forms.FUNCTION, dtype=of_input)
def relu6(input: Tensor, inplace: bool = False) -> Any:
    return hardtanh.function(input, 0, 6)


@composite(
    "activation", Forms.FUNCTION, "input", module=FUNCTIONAL, dtype=identical_floating, order=1
)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Any:
    return hardtanh.function(input, -3, 3) / 6 + 0.5


@activation(Forms.FUNCTION)
def hardswish(input: Tensor, inplace: bool = False) -> Any:
    return input * hardsigmoid.function(input)


def _beyond(input: Tensor, lambd: float, outside: Tensor) -> Tensor:
    # With lambd 0 nothing is flat, and the slope at zero is 1.
    return where(input.ge(-lambd) & input.le(lambd), 0, outside) if lambd else input


@activation(WITH_OUT)
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return _beyond(input, lambd, input)


@activation(WITH_OUT)
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    require(lambd >= 0, f"lambd cannot be {lambd}")
    return _beyond(input, lambd, input - input.detach().sign() * lambd)


# Another slope below zero.


def _leaky(input: Tensor, slope: Tensor | float) -> Tensor:
    return where(input > 0, input, input * slope)


def _invertible(result: Tensor, slope: float, inplace: bool) -> Tensor:
    """In place, PyTorch reads the input's sign from the result (INPL-12)."""
    message = "an in-place activation was triggered with a negative slope"
    return refusing(result, "ERR-6", message) if inplace and slope < 0 else result


@activation(WITH_INPLACE)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _invertible(_leaky(input, negative_slope), negative_slope, inplace)


@activation(Forms.FUNCTION, "input weight")
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    channels = input.shape[1] if input.ndim > 1 else 1
    fits = weight.ndim <= 1 and weight.numel() in (1, channels)
    require(fits, f"a weight of shape {list(weight.shape)} does not fit {channels} channels")
    by_channel = [-1, *[1] * (input.ndim - 2)] if input.ndim > 1 else []
    return _leaky(input, weight.reshape(by_channel))


@activation(WITH_INPLACE)
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Any:
    require(lower <= upper, "lower cannot be greater than upper")
    if training:
        return _leaky(input, constant(numbers().uniform(lower, upper, input.shape)))
    return leaky_relu.function(input, (lower + upper) / 2, inplace)


@activation(WITH_INPLACE)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    positive = input > 0
    result = where(positive, input, where(positive, 0, input).expm1() * alpha)
    return _invertible(result, alpha, inplace)


@activation(WITH_INPLACE)
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    require(alpha, "alpha cannot be zero")
    positive = input > 0
    result = where(positive, input, (where(positive, 0, input) / alpha).expm1() * alpha)
    return _invertible(result, alpha, inplace)


@activation(WITH_INPLACE)
def selu(input: Tensor, inplace: bool = False) -> Any:
    return elu.function(input, 1.6732632423543772) * 1.0507009873554805


# Smooth ones.


@elementwise(
    floating,
    input=lambda grad, ctx: grad / (1 + ctx.input.abs()) ** 2,
    saves="input",
    family="activation",
    forms=Forms.FUNCTION,
    module=FUNCTIONAL,
    kink=at_zero,
)
def softsign(input: Array) -> Any:
    return input / (1 + np.abs(input))


def _squared_tanh(input: Tensor) -> Tensor:
    square = input.tanh() ** 2
    return refined(square, 1 - (1 - square.detach()))


@elementwise(
    input=lambda grad, ctx: grad * _squared_tanh(ctx.input),
    saves="input",
    family=None,
    forms=Forms.NONE,
)
def beyond_tanh(input: Array) -> Any:
    size = np.abs(input)
    bessel = scipy.special.spherical_in(1, np.clip(size, 1e-300, 1))  # NaN if subnormal.
    near_zero = input * size * bessel / np.cosh(input)
    return np.where(size < 1, near_zero, input - np.tanh(input))


@activation(Forms.FUNCTION, "", floating)
def tanhshrink(input: Tensor) -> Tensor:
    return refined(beyond_tanh(input), input.detach() - input.detach().tanh())


@elementwise(
    floating,
    input=lambda grad, ctx: grad * (-ctx.input).sigmoid(),
    saves="input",
    family=None,
    forms=Forms.NONE,
)
def log_sigmoid(input: Array) -> Any:
    return scipy.special.log_expit(input)


@activation(WITH_OUT)
def logsigmoid(input: Tensor) -> Tensor:
    return log_sigmoid(input)


@activation(WITH_OUT)
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return where(input * beta > threshold, input, -log_sigmoid(input * -beta) / beta)


@activation(WITH_OUT)
def gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), f"no approximation is {approximate!r}")
    if approximate == "none":
        scaled = input / math.sqrt(2)
        return input * refined((-scaled.detach()).erfc(), 1 + scaled.erf()) / 2
    near = input.clamp(-1e3, 1e3)  # Beyond, the curve is flat and the cube may overflow.
    scaled = math.sqrt(2 / math.pi) * (near + 0.044715 * near**3)
    return input * refined(2 * (2 * scaled.detach()).sigmoid(), 1 + scaled.tanh()) / 2


@activation(Forms.FUNCTION)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return input * input.sigmoid()


@activation(Forms.FUNCTION)
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return input * (-log_sigmoid(-input)).tanh()


@activation(Forms.FUNCTION)
def glu(input: Tensor, dim: int = -1) -> Tensor:
    dim = wrap_dim(dim, input.ndim)
    require(input.ndim and input.shape[dim] % 2 == 0, f"dimension {dim} must have an even size")
    half = input.shape[dim] // 2
    return input.narrow(dim, 0, half) * input.narrow(dim, half, half).sigmoid()


def _below_the_largest(input: Tensor, dim: int | None) -> tuple[Tensor, int]:
    dim = int(input.ndim not in (0, 1, 3)) if dim is None else wrap_dim(dim, input.ndim)
    axis = dim if input.ndim else None
    return input - constant(np.max(input.array, axis, keepdims=True, initial=-np.inf)), dim


@activation(Forms.FUNCTION, "result", floating_or_given)
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    shifted, dim = _below_the_largest(input, dim)
    weights = shifted.exp()
    return weights / weights.sum(dim, True)


@activation(Forms.FUNCTION, "result", floating_or_given)
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Any:
    return softmax.function(-input, dim)


@activation(Forms.FUNCTION, "result", floating_or_given)
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    shifted, dim = _below_the_largest(input, dim)
    return shifted - shifted.exp().sum(dim, True).log()


@composite("activation", Forms.FUNCTION, module=FUNCTIONAL, aliases=True, inlined=True)
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While it is off, the result is the input itself."""
    require(0 <= p <= 1, f"a probability cannot be {p}", ValueError)
    if not (training and p and input.numel()):
        return input
    factors = input.new_tensor((numbers().random(input.shape) >= p) / (1 - p or 1))
    return input.mul_(factors) if inplace else input * factors


def _declare_dropout(name: str, *, of_channels: bool, keeps_moments: bool) -> None:
    def variant(
        input: Tensor, p: float = 0.5, training: bool = not keeps_moments, inplace: bool = False
    ) -> Any:
        """Alpha dropout drops to the limit of `selu`, and restores the mean and the variance."""
        require(0 <= p <= 1, f"a probability cannot be {p}", ValueError)
        if not (training and p and input.numel()):
            return input
        leading = 1 if (name, input.ndim) == ("dropout3d", 4) else 2  # That one has no batch.
        drawn = (
            (*input.shape[:leading], *[1] * (input.ndim - leading)) if of_channels else input.shape
        )
        kept, limit = numbers().random(drawn) >= p, -1.7580993408473766 * keeps_moments
        scale = 0 if p == 1 else ((1 - p) * (1 + p * limit**2 if keeps_moments else 1 - p)) ** -0.5
        result = input * input.new_tensor(kept * scale)
        result = result + input.new_tensor((~kept - p) * limit * scale)
        return input.copy_(result) if inplace else result

    variant.__name__ = name
    composite("activation", Forms.FUNCTION, module=FUNCTIONAL, aliases=True, inlined=True)(variant)


_declare_dropout("dropout2d", of_channels=True, keeps_moments=False)
_declare_dropout("dropout3d", of_channels=True, keeps_moments=False)
_declare_dropout("alpha_dropout", of_channels=False, keeps_moments=True)
_declare_dropout("feature_alpha_dropout", of_channels=True, keeps_moments=True)


@composite("activation", Forms.FUNCTION, "result1", dtype=identical_floating)
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """With the mask of the elements that it keeps."""
    p = 0 if train is False else p
    require(0 <= p <= 1, f"a probability cannot be {p}")
    kept = numbers().random(input.shape) >= p if p else np.ones(input.shape, bool)
    return input * constant(kept / (1 - p or 1)), constant(kept)


# PyTorch has these as plain functions and methods too.
function_and_method("relu", relu)
function_and_method("hardshrink", hardshrink.with_out)
function_and_method("prelu", prelu)
function_and_method("softmax", lambda input, dim, dtype=None: softmax(input, dim, dtype=dtype))
function_and_method(
    "log_softmax", lambda input, dim, dtype=None: log_softmax(input, dim, dtype=dtype)
)
method("relu_")(lambda input: relu.in_place(input))
