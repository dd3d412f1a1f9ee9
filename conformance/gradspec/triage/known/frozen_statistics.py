"""PyTorch's derivatives of the normalisations that take their saved mean and scale as constants.

They are right where they are taken, and wrong once they are differentiated themselves.
"""

from __future__ import annotations

from typing import Any

from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.formulas import for_the_first, with_gradients, with_tangent_rule
from refgrad.tensors import Tensor


def normalises_by_its_input(call: Call) -> bool:
    switches = (call.arguments.get(each, True) for each in ("training", "use_input_stats"))
    return is_tracked(call.input) and all(switches)


class _Frozen:
    def __init__(self, call: Call) -> None:
        self.input = input = call.input.clone()
        by_channel = "normalized_shape" not in call.arguments
        places = [*[0] * (call.step.op == "batch_norm"), *range(2, input.ndim)]
        self.dims = places if by_channel else range(-len(call.normalized_shape), 0)

        def laid_out(parameter: Tensor | None, default: float) -> Any:
            if parameter is None:
                return input.new_ones(()) * default
            given: Tensor = parameter.to(input.dtype).clone()
            return given.reshape(-1, *[1] * (input.ndim - 2)) if by_channel else given

        self.weight, self.bias = laid_out(call.weight, 1), laid_out(call.bias, 0)
        self.centred = input - self.mean(input).detach()
        self.scale = (self.mean(self.centred**2) + call.eps).rsqrt().detach()

    def mean(self, values: Tensor) -> Any:
        return values.mean(self.dims, True)

    def slope(self, a: Tensor) -> Any:
        """The Jacobian of the normalised input, times `a`."""
        c, r = self.centred, self.scale
        return r * (a - self.mean(a) - r**2 * c * self.mean(a * c))

    def curvature(self, a: Tensor, b: Tensor) -> Any:
        """The gradient by the input of `slope(a)` times `b`."""
        c, r, mean = self.centred, self.scale, self.mean
        along = mean(a) * mean(b) - mean(a * b) + 3 * r**2 * mean(a * c) * mean(b * c)
        return r**3 * (c * along + mean(b * c) * (mean(a) - a) + mean(a * c) * (mean(b) - b))


def with_a_frozen_tangent(call: Call) -> Any:
    frozen = _Frozen(call)

    def rule(_: Tensor, input: Tensor, weight: Tensor, bias: Tensor) -> Any:
        moved = frozen.slope(input - frozen.mean(input)) * frozen.weight
        return moved + frozen.centred * frozen.scale * weight + bias

    operands = frozen.input, frozen.weight, frozen.bias
    return for_the_first(call.run(), lambda result: with_tangent_rule(result, rule, *operands))


def with_a_frozen_second_backward(call: Call) -> Any:
    frozen = _Frozen(call)
    input, normalised = frozen.input, frozen.centred * frozen.scale

    def by_input(grad: Tensor) -> Tensor:
        a = grad * frozen.weight
        paths = (a, frozen.slope), (input, lambda b: frozen.curvature(a, b))
        return with_gradients(frozen.slope(a).detach(), *paths)

    def by_weight(grad: Tensor) -> Tensor:
        paths = (grad, lambda b: b * normalised), (input, lambda b: frozen.slope(b * grad))
        return with_gradients((grad * normalised).detach(), *paths)

    paths = (input, by_input), (frozen.weight, by_weight), (frozen.bias, lambda grad: grad)
    return for_the_first(call.run(), lambda result: with_gradients(result.detach(), *paths).clone())
