"""A tensor: a window on shared memory, with its flags and its place in the graph.

Operators, Python's operator syntax and `backward` join the class where they are declared.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from . import dtypes
from .complex_numbers import CONJUGATE, NEGATIVE, Reading, flipped
from .devices import CPU, Device
from .dtypes import Array, DType
from .errors import invalid_call, violation
from .flags import is_inference_mode_enabled, is_recording
from .geometry import (
    CHANNELS_LAST_RANKS,
    Geometry,
    MemoryFormat,
    Shape,
    Size,
    contiguous,
    laid_out,
    wrap_dim,
)
from .graph import AccumulateGrad, Edge, Hook, Kind, Node

if TYPE_CHECKING:
    from .views import Origin


@dataclass(eq=False, slots=True)
class Storage:
    """A flat array, held indirectly so that every alias follows when `resize_` replaces it."""

    data: Array
    # `None` for the reference's own constants, which go with any device.
    device: Device | None = None
    # A label too: every element is stored (GRAPH-15).
    is_sparse: bool = False

    def data_ptr(self) -> int:
        return self.data.ctypes.data


class VersionCounter:
    __slots__ = ("is_inference", "writes")

    def __init__(self) -> None:
        # The count of an inference tensor is not to be relied on (FLAG-7).
        self.writes, self.is_inference = 0, is_inference_mode_enabled()


class Tensor:
    # Makes NumPy's numbers hand `np.float64(2) * tensor` over to the tensor.
    __array_priority__ = 1000

    accumulator: weakref.ref[AccumulateGrad] | None = None
    stored_grad: Tensor | None = None
    retains_grad = False
    # For the float64 copy that a composite works on: the dtype that it stands for.
    copy_of: DType | None = None
    # Of `complex_numbers`: CONJUGATE, NEGATIVE or both.
    bits = 0

    def __init__(
        self, storage: Storage, geometry: Geometry, dtype: DType, counter: VersionCounter
    ) -> None:
        self.storage, self.geometry, self.dtype, self.counter = storage, geometry, dtype, counter
        self.origin: Origin | None = None  # Set on views.
        self.history: Edge | None = None  # May be out of date on a view: see `current_history`.
        self.wants_grad = False  # The flag of a leaf.
        # `array` as `holding` made it, with the memory and the geometry for which it is right.
        self._first_array: tuple[Array, Geometry, Array] | None = None

    @cached_property
    def leaf_hooks(self) -> list[Hook]:
        return []

    @cached_property
    def post_accumulate_hooks(self) -> list[Hook]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        """A copy is a leaf of its own, outside the graphs and hooks of the original."""
        if not self.is_leaf:
            raise violation("FLAG-4", "only a leaf can be copied or pickled; use clone()")
        state = vars(Tensor(self.storage, self.geometry, self.dtype, self.counter))
        return state | {
            "wants_grad": self.wants_grad,
            "stored_grad": self.stored_grad,
            "bits": self.bits,
        }

    @staticmethod
    def holding(
        values: Array, layout: Geometry | None = None, device: Device | None = None
    ) -> Tensor:
        """A constant with a copy of `values` in memory of its own."""
        copy = np.array(values, order="C")
        geometry, cells = layout or contiguous(copy.shape), copy.ravel()
        tensor = Tensor(Storage(cells, device), geometry, dtypes.of_array(cells), VersionCounter())
        if layout:
            tensor.array[...] = values
        else:
            tensor._first_array = cells, geometry, copy
        return tensor

    def blank(self) -> Tensor:
        """A constant of the same kind and, if this one is dense, with the same strides."""
        layout = laid_out(self.geometry, MemoryFormat.PRESERVE)
        return Tensor.holding(np.zeros(self.shape, self.dtype.numpy), layout, self.device)

    def aliased(self, geometry: Geometry | None = None) -> Tensor:
        """A constant that shares this tensor's memory and version counter."""
        alias = Tensor(self.storage, geometry or self.geometry, self.dtype, self.counter)
        alias._first_array, alias.bits = self._first_array, self.bits
        return alias

    @property
    def array(self) -> Array:
        """The elements, as a NumPy view of the memory. With a lazy bit, they are a copy."""
        if self._first_array:
            cells, geometry, array = self._first_array
            if cells is self.storage.data and geometry is self.geometry:
                return array
        return np.asarray(flipped(self.memory, self.bits)) if self.bits else self.memory

    @property
    def memory(self) -> Array:
        shape, strides, offset = self.geometry
        if 0 in shape:
            return np.empty(shape, self.dtype.numpy)
        size = self.dtype.itemsize
        in_bytes = _in_bytes(strides, size)
        return np.ndarray(shape, self.dtype.numpy, self.storage.data, offset * size, in_bytes)

    def store(self, values: Array) -> None:
        """Changes the values, and neither the version nor the history."""
        self.memory[...] = (
            flipped(dtypes.cast(values, self.dtype), self.bits) if self.bits else values
        )

    # Flags and history.

    @property
    def requires_grad(self) -> bool:
        if self.history is not None or self.wants_grad:
            return True
        return self.origin is not None and self.origin.base.requires_grad  # VIEW-5

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not self.is_leaf:
            raise violation("FLAG-5", "you can only change requires_grad flags of leaf tensors")
        if wanted and not self.dtype.can_require_grad:
            raise violation("FLAG-2", "only Tensors of floating point dtype can require grad")
        if wanted and self.is_inference() and not is_inference_mode_enabled():
            raise violation("FLAG-8", "Setting requires_grad=True on inference tensor is refused")
        self.wants_grad = wanted

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        if self.is_leaf or not requires_grad:
            self.requires_grad = requires_grad
        return self

    def current_history(self) -> Edge | None:
        if self.origin is not None:
            self.origin.refresh(self)
        return self.history

    def rebase(self, history: Edge | None) -> None:
        """Replaces the history. `retain_grad` moves along with it, and hooks do not (INPL-13)."""
        if self.retains_grad and self.history:
            self.history.node.retaining.pop(self.history.output_nr, None)
        if self.retains_grad and history:
            history.node.retaining[history.output_nr] = weakref.ref(self)
        self.history = history

    @property
    def grad_fn(self) -> Node | None:
        history = self.current_history()
        return history.node if history else None

    @property
    def output_nr(self) -> int:
        history = self.current_history()
        return history.output_nr if history else 0

    @property
    def is_leaf(self) -> bool:
        return self.current_history() is None

    def gradient_edge(self) -> Edge | None:
        """Where a gradient for the tensor's present value goes. `None` for a constant."""
        history = self.history if self.origin is None else self.current_history()
        if history or not self.wants_grad:
            return history
        # Held weakly: the accumulator holds the leaf, and lives as long as a graph needs it.
        node = self.accumulator() if self.accumulator else None
        if node is None or node.results != [self.kind]:
            node = AccumulateGrad(self)
            self.accumulator = weakref.ref(node)
        return Edge(node, 0)

    @property
    def grad(self) -> Tensor | None:
        if self.stored_grad is None and not (self.is_leaf or self.retains_grad):
            warnings.warn("this is not a leaf Tensor; .grad needs retain_grad()", stacklevel=2)
        return self.stored_grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is self:
            raise violation("GRAPH-13", "can't assign Variable as its own grad")
        aspects = ("of size", "with dtype", "with device type")
        given = self.kind if grad is None else grad.kind
        for aspect, theirs, ours in zip(aspects, given, self.kind, strict=True):
            if theirs != ours:
                raise violation("GRAPH-13", f"cannot assign a gradient {aspect} {theirs} to {ours}")
        self.stored_grad = grad

    def is_inference(self) -> bool:
        return self.counter.is_inference

    @property
    def _version(self) -> int:
        if self.is_inference():
            raise violation("FLAG-7", "Inference tensors do not track version counter")
        return self.counter.writes

    @property
    def _base(self) -> Tensor | None:
        return self.origin.base if self.origin else None

    # Ways around the graph and the version counter (VIEW-12, SAVE-6).

    @property
    def data(self) -> Tensor:
        counter = VersionCounter()
        counter.is_inference = self.is_inference()
        alias = self.aliased()
        alias.counter = counter
        return alias

    @data.setter
    def data(self, other: Tensor) -> None:
        if self.requires_grad and not other.dtype.can_require_grad:
            raise violation("FLAG-2", "a tensor that requires grad needs floating point data")
        self.storage, self.geometry, self.dtype = other.storage, other.geometry, other.dtype
        self._first_array, self.bits = other._first_array, other.bits

    def numpy(self, *, force: bool = False) -> Array:
        if is_recorded(self) and not force:
            raise violation("SAVE-6", "Can't call numpy() on Tensor that requires grad; detach it")
        if self.device != CPU and not force:
            raise violation("GRAPH-16", f"a tensor on {self.device} needs cpu() first", TypeError)
        if self.bits and not force:
            raise violation("CPLX-7", "Can't call numpy() on Tensor that has a lazy bit set")
        return self.array.view()

    # Geometry and values.

    @property
    def kind(self) -> Kind:
        return self.geometry.shape, self.dtype, self.storage.device or CPU

    @property
    def device(self) -> Device:
        return self.storage.device or CPU

    @property
    def is_sparse(self) -> bool:
        return self.storage.is_sparse

    def untyped_storage(self) -> Storage:
        return self.storage

    @property
    def shape(self) -> Size:
        return Size(self.geometry.shape)

    @property
    def ndim(self) -> int:
        return len(self.geometry.shape)

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    @property
    def mH(self) -> Tensor:
        return self.mT.conj() if self.dtype.is_complex else self.mT

    @property
    def reading(self) -> Reading:
        return Reading(self.dtype.is_complex, self.bits)

    def read_memory_as(self, reading: Reading) -> None:
        self.dtype = self.dtype.to_complex() if reading.is_complex else self.dtype.to_real()
        self.bits, self._first_array = reading.bits, None

    def is_complex(self) -> bool:
        return self.dtype.is_complex

    def is_conj(self) -> bool:
        return bool(self.bits & CONJUGATE)

    def is_neg(self) -> bool:
        return bool(self.bits & NEGATIVE)

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self.geometry.numel

    def size(self, dim: int | None = None) -> Size | int:
        return self.shape if dim is None else self.shape[wrap_dim(dim, self.ndim)]

    def stride(self, dim: int | None = None) -> Shape | int:
        strides = self.geometry.strides
        return strides if dim is None else strides[wrap_dim(dim, self.ndim)]

    def element_size(self) -> int:
        return self.dtype.itemsize

    def storage_offset(self) -> int:
        return self.geometry.offset

    def data_ptr(self) -> int:
        return self.storage.data_ptr() + self.geometry.offset * self.dtype.itemsize

    def is_contiguous(self, memory_format: MemoryFormat = MemoryFormat.CONTIGUOUS) -> bool:
        if CHANNELS_LAST_RANKS.get(memory_format, self.ndim) != self.ndim:
            return False
        return self.geometry.is_laid_out(memory_format)

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def tolist(self) -> Any:
        return self.array.tolist()

    def item(self) -> Any:
        if self.numel() != 1:
            raise invalid_call(f"a tensor of {self.numel()} elements is not a single number")
        return self.array.item()

    def __repr__(self) -> str:
        parts = [np.array2string(self.array, separator=", ", prefix="tensor(")]
        if self.dtype not in (dtypes.get_default_dtype(), dtypes.int64, dtypes.boolean):
            parts.append(f"dtype={self.dtype}")
        if self.device != CPU:
            parts.append(f"device={self.device!r}")
        if self.grad_fn is not None:
            parts.append(f"grad_fn=<{self.grad_fn.name()}>")
        elif self.requires_grad:
            parts.append("requires_grad=True")
        return f"tensor({', '.join(parts)})"

    if TYPE_CHECKING:
        real: Tensor
        imag: Tensor

        def __getattr__(self, operator: str) -> Callable[..., Tensor]: ...
        def __add__(self, other: Any) -> Tensor: ...
        def __sub__(self, other: Any) -> Tensor: ...
        def __mul__(self, other: Any) -> Tensor: ...
        def __truediv__(self, other: Any) -> Tensor: ...
        def __pow__(self, other: Any) -> Tensor: ...
        def __and__(self, other: Any) -> Tensor: ...
        def __or__(self, other: Any) -> Tensor: ...
        def __neg__(self) -> Tensor: ...
        def __radd__(self, other: Any) -> Tensor: ...
        def __rsub__(self, other: Any) -> Tensor: ...
        def __rmul__(self, other: Any) -> Tensor: ...
        def __rtruediv__(self, other: Any) -> Tensor: ...
        def __matmul__(self, other: Any) -> Tensor: ...
        def __gt__(self, other: Any) -> Tensor: ...
        def __lt__(self, other: Any) -> Tensor: ...
        def __getitem__(self, subscript: Any) -> Tensor: ...
        def __len__(self) -> int: ...
        def __float__(self) -> float: ...


@lru_cache(maxsize=1024)
def _in_bytes(strides: Shape, itemsize: int) -> Shape:
    return tuple(stride * itemsize for stride in strides)


def is_recorded(*tensors: Tensor) -> bool:
    """Whether an operation on these tensors enters the graph (FLAG-1)."""
    if is_recording():
        for each in tensors:
            if each.history or each.wants_grad or (each.origin and each.requires_grad):
                return True
    return False
