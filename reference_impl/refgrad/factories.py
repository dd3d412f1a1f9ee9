"""Functions that make leaves. They honour `requires_grad=True` in any grad mode (FLAG-6)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import dtypes
from .devices import CPU, Device, get_default_device
from .dtypes import Array, DType, Number, get_default_dtype
from .errors import invalid_call, require, violation
from .geometry import Geometry, MemoryFormat, Shape, contiguous, gather_sizes, laid_out
from .promotion import promote
from .randomness import numbers
from .registry import method
from .tensors import Storage, Tensor, VersionCounter

STRIDED = "strided"


def _leaf(
    values: Array,
    natural: DType,
    strides: Geometry | None = None,
    /,
    *,
    dtype: DType | None = None,
    layout: str = STRIDED,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Takes the options that all factories share. `natural` is the dtype if none is given."""
    require(layout == STRIDED, f"factories make strided tensors, not {layout!r} ones")
    dtype = dtype or natural
    if requires_grad and not dtype.can_require_grad:
        raise violation("FLAG-2", "Only Tensors of floating point and complex dtype can be tracked")
    values = dtypes.cast(np.asarray(values), dtype)
    leaf = Tensor.holding(values, strides, Device(device) if device else get_default_device())
    leaf.wants_grad = requires_grad
    return leaf


def _shape(sizes: tuple[Any, ...], options: dict[str, Any]) -> Shape:
    return contiguous(tuple(gather_sizes(sizes or (options.pop("size"),)))).shape


def tensor(data: Any, **options: Any) -> Tensor:
    values = data.array if isinstance(data, Tensor) else np.asarray(data)
    natural = dtypes.of_array(values)
    if natural.can_require_grad and _has_only_python_numbers(data):
        natural = dtypes.of_result(values, get_default_dtype())
    return _leaf(values, natural, **options)


def _has_only_python_numbers(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return all(map(_has_only_python_numbers, data))
    return not hasattr(data, "dtype")


def from_numpy(array: Array) -> Tensor:
    """Shares the array's memory."""
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        raise invalid_call("tensors cannot have negative or fractional strides", ValueError)
    geometry = Geometry(array.shape, tuple(each // array.itemsize for each in array.strides))
    cells = np.lib.stride_tricks.as_strided(array, (geometry.extent,), (array.itemsize,))
    return Tensor(Storage(cells, CPU), geometry, dtypes.of_array(array), VersionCounter())


def as_tensor(data: Any, dtype: DType | None = None, device: str | None = None) -> Tensor:
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
    if isinstance(data, Tensor):
        return data.to(device, dtype)
    return tensor(data, dtype=dtype, device=device)


def scalar_tensor(s: Number, **options: Any) -> Tensor:
    return _leaf(np.array(s), get_default_dtype(), **options)


def full(size: Sequence[int], fill_value: Number, **options: Any) -> Tensor:
    values = np.full(_shape((size,), options), fill_value)
    return _leaf(values, dtypes.of_number(fill_value), **options)


def zeros(*size: Any, **options: Any) -> Tensor:
    return _leaf(np.zeros(_shape(size, options)), get_default_dtype(), **options)


def ones(*size: Any, **options: Any) -> Tensor:
    return _leaf(np.ones(_shape(size, options)), get_default_dtype(), **options)


def empty(*size: Any, **options: Any) -> Tensor:
    return zeros(*size, **options)


def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    return _leaf(np.eye(n, m), get_default_dtype(), **options)


def arange(
    start: Number = 0, end: Number | None = None, step: Number = 1, **options: Any
) -> Tensor:
    if end is None:
        start, end = 0, start
    if step == 0 or (end - start) * step < 0:
        raise invalid_call(f"steps of {step} do not lead from {start} to {end}")
    values = start + step * np.arange(math.ceil((end - start) / step))
    return _leaf(values, promote([start, end, step]), **options)


def linspace(start: Number, end: Number, steps: int, **options: Any) -> Tensor:
    return _leaf(np.linspace(start, end, steps), get_default_dtype(), **options)


def drawn(draw: Callable[..., Any], shape: Shape, dtype: DType | None, scale: float = 1) -> Any:
    """The two parts of a complex number are drawn apart, and each is scaled."""
    return scale * (draw(shape) + 1j * draw(shape)) if dtype and dtype.is_complex else draw(shape)


def rand(*size: Any, **options: Any) -> Tensor:
    values = drawn(numbers().random, _shape(size, options), options.get("dtype"))
    return _leaf(values, get_default_dtype(), **options)


def randn(*size: Any, **options: Any) -> Tensor:
    values = drawn(numbers().standard_normal, _shape(size, options), options.get("dtype"), 0.5**0.5)
    return _leaf(values, get_default_dtype(), **options)


def randint(*bounds: Any, **options: Any) -> Tensor:
    """Takes `high, size` or `low, high, size`."""
    *limits, size = (*bounds, options.pop("size")) if "size" in options else bounds
    low, high = (0, *limits)[-2:]
    return _leaf(numbers().integers(low, high, size), dtypes.int64, **options)


def _like(
    input: Tensor,
    values: Array,
    memory_format: MemoryFormat = MemoryFormat.PRESERVE,
    **options: Any,
) -> Tensor:
    options.setdefault("device", input.device)
    return _leaf(values, input.dtype, laid_out(input.geometry, memory_format), **options)


def full_like(input: Tensor, fill_value: Number, **options: Any) -> Tensor:
    return _like(input, np.full(input.shape, fill_value), **options)


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Any) -> Tensor:
    return full_like(input, 1, **options)


def empty_like(input: Tensor, **options: Any) -> Tensor:
    return zeros_like(input, **options)


def _drawn_like(factory: Callable[..., Tensor], input: Tensor, **options: Any) -> Tensor:
    values = factory(input.shape, dtype=options.get("dtype") or input.dtype).array
    return _like(input, values, **options)


def rand_like(input: Tensor, **options: Any) -> Tensor:
    return _drawn_like(rand, input, **options)


def randn_like(input: Tensor, **options: Any) -> Tensor:
    return _drawn_like(randn, input, **options)


def _declare_new(factory: Callable[..., Tensor]) -> None:
    """`x.new_zeros(...)` is `zeros(...)` in the dtype of `x`, and on its device."""

    @method(f"new_{factory.__name__}")
    def new(input: Tensor, *args: Any, dtype: DType | None = None, **options: Any) -> Tensor:
        made = factory(*args, dtype=dtype or input.dtype, **options)
        if not options.get("device"):
            made.storage.device = input.storage.device
        return made


for _factory in (tensor, full, zeros, ones, empty):
    _declare_new(_factory)
