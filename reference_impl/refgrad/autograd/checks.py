"""`gradcheck` and `gradgradcheck`: every entry of the Jacobian against finite differences."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import dtypes, factories
from ..complex_numbers import flipped
from ..differences import STEP, central, settle
from ..dtypes import Array
from ..flags import enable_grad
from ..tensors import Tensor
from .passes import grad


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences, or those are inconclusive."""


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def _is_tracked(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _flattened(func: Callable[..., Any], inputs: tuple[Any, ...]) -> list[Tensor]:
    """Each real number in the floating-point and complex outputs."""
    outputs = [each for each in _as_tuple(func(*inputs)) if isinstance(each, Tensor)]
    flat = [e.reading.stored(e).flatten() for e in outputs if e.dtype.can_require_grad]
    return [each[nr] for each in flat for nr in range(len(each))]


def _values_when_moved(
    func: Callable[..., Any],
    inputs: tuple[Any, ...],
    moved: Array,
    place: Any,
    unit: complex,
    by: float,
) -> Array:
    original = moved[place]
    moved[place] = original + unit * by
    try:
        return np.array([each.item() for each in _flattened(func, inputs)])
    finally:
        moved[place] = original


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = STEP[1],
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    fast_mode: bool = False,
    nondet_tol: float = 0.0,
) -> bool:
    """Checks the gradient for each input that requires grad. Those must be float64 or complex128.

    The last two options change nothing: the check is always whole, and the reference repeatable.
    """
    given = _as_tuple(inputs)
    tracked = {nr: each for nr, each in enumerate(given) if _is_tracked(each)}
    if not tracked:
        raise ValueError("gradcheck expects at least one input tensor to require gradient")
    for nr, tensor in tracked.items():
        if tensor.dtype.to_real() is not dtypes.float64 or tensor.geometry.overlaps_itself:
            raise ValueError(f"input {nr} must be float64 or complex128, and not overlap itself")
    with enable_grad():
        complaints = (
            _complaint(func, given, nr, eps, lambda value: atol + rtol * np.abs(value))
            for nr in tracked
        )
        complaint = next(filter(None, complaints), None)
    if complaint and raise_exception:
        raise GradcheckError(complaint)
    return not complaint


def _complaint(
    func: Callable[..., Any],
    inputs: tuple[Any, ...],
    nr: int,
    eps: float,
    tolerance: Callable[[Array], Array],
) -> str | None:
    tensor = inputs[nr]
    jacobian = np.zeros(
        (len(outputs := _flattened(func, inputs)), *tensor.shape), tensor.dtype.numpy
    )
    for row, output in enumerate(outputs):
        if output.requires_grad:
            (found,) = grad(output, tensor, retain_graph=True, allow_unused=True)
            jacobian[row] = 0 if found is None else found.array
    units = (1, 1j) if tensor.is_complex() else (1,)  # The two parts move apart.
    for place, unit in itertools.product(np.ndindex(tensor.shape), units):
        in_memory = flipped(np.array(unit), tensor.bits).item()
        values = partial(_values_when_moved, func, inputs, tensor.memory, place, in_memory)
        numerical, is_conclusive = settle(partial(central, values), eps, tolerance)
        analytical = (jacobian[(..., *place)] / unit).real
        where = f"element {list(place)} of input {nr}"
        if not is_conclusive:
            return f"finite differences are inconclusive at {where}: is it on a jump?"
        if not np.all(np.abs(analytical - numerical) <= tolerance(numerical)):
            return f"Jacobian mismatch at {where}: numerical {numerical}, analytical {analytical}"
    return None


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    **options: Any,
) -> bool:
    """`gradcheck` for the gradient, as a function of the inputs and of the cotangents."""
    given = _as_tuple(inputs)

    def outputs(*args: Any) -> list[Tensor]:
        return list(filter(_is_tracked, _as_tuple(func(*args))))

    def gradients(*args: Any) -> tuple[Tensor | None, ...]:
        args, cotangents = args[: len(given)], args[len(given) :]
        by = list(filter(_is_tracked, args))
        return grad(outputs(*args), by, cotangents, create_graph=True, materialize_grads=True)

    if grad_outputs is None:
        with enable_grad():
            grad_outputs = [_uneven_like(each) for each in outputs(*given)]
    return gradcheck(gradients, (*given, *_as_tuple(grad_outputs)), **options)


def _uneven_like(output: Tensor) -> Tensor:
    turns = np.exp(1j * np.arange(output.numel())).reshape(output.shape)
    weights = turns if output.is_complex() else turns.real
    return factories.tensor(weights, device=output.device, requires_grad=True)
