"""A tensor: a window on shared memory, with its flags and its place in the graph.

Operators, Python's operator syntax and `backward` join the class where they are declared.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import dtypes
from .dtypes import Array, DType
from .errors import invalid_call, violation
from .geometry import Geometry, MemoryFormat, Shape, Size, contiguous, wrap_dim
from .graph import AccumulateGrad, Edge, Node
from .modes import is_grad_enabled

if TYPE_CHECKING:
    from .views import Origin


@dataclass(eq=False)
class Memory:
    """A flat array, held indirectly so that every alias follows when `resize_` replaces it."""

    cells: Array


@dataclass(eq=False)
class VersionCounter:
    writes: int = 0


class Tensor:
    # Makes NumPy's numbers hand `np.float64(2) * tensor` over to the tensor.
    __array_priority__ = 1000
    device = "cpu"

    def __init__(
        self, memory: Memory, geometry: Geometry, dtype: DType, counter: VersionCounter
    ) -> None:
        self.memory = memory
        self.geometry = geometry
        self.dtype = dtype
        self.counter = counter
        self.origin: Origin | None = None  # Set on views.
        self.history: Edge | None = None  # May be out of date on a view: see `current_history`.
        self.wants_grad = False  # The flag of a leaf.
        self.accumulator: weakref.ref[AccumulateGrad] | None = None
        self.grad: Tensor | None = None

    @staticmethod
    def holding(values: Array, layout: Geometry | None = None) -> Tensor:
        """A constant with a copy of `values` in memory of its own."""
        geometry = layout or contiguous(values.shape)
        memory = Memory(values.flatten())
        tensor = Tensor(memory, geometry, dtypes.of_array(values), VersionCounter())
        if layout:
            tensor.array[...] = values
        return tensor

    def aliased(self, geometry: Geometry | None = None) -> Tensor:
        """A constant that shares this tensor's memory and version counter."""
        return Tensor(self.memory, geometry or self.geometry, self.dtype, self.counter)

    @property
    def array(self) -> Array:
        """The elements, as a NumPy view of the memory."""
        shape, strides, offset = self.geometry
        if 0 in shape:
            return np.empty(shape, self.dtype.numpy)
        size = self.dtype.itemsize
        in_bytes = [stride * size for stride in strides]
        return np.ndarray(shape, self.dtype.numpy, self.memory.cells, offset * size, in_bytes)

    # Flags and history.

    @property
    def requires_grad(self) -> bool:
        if self.wants_grad or self.history is not None:
            return True
        return self.origin is not None and self.origin.base.requires_grad  # VIEW-5

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not self.is_leaf:
            raise violation("FLAG-5", "you can only change requires_grad flags of leaf tensors")
        if wanted and not self.dtype.is_floating_point:
            raise violation("FLAG-2", "only Tensors of floating point dtype can require grad")
        self.wants_grad = wanted

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        if self.is_leaf or not requires_grad:
            self.requires_grad = requires_grad
        return self

    def current_history(self) -> Edge | None:
        if self.origin is not None:
            self.origin.refresh(self)
        return self.history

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
        history = self.current_history()
        if history or not self.wants_grad:
            return history
        # Held weakly: the accumulator holds the leaf, and lives as long as a graph needs it.
        node = self.accumulator() if self.accumulator else None
        if node is None or node.results != [(self.geometry.shape, self.dtype)]:
            node = AccumulateGrad(self)
            self.accumulator = weakref.ref(node)
        return Edge(node, 0)

    @property
    def _version(self) -> int:
        return self.counter.writes

    @property
    def _base(self) -> Tensor | None:
        return self.origin.base if self.origin else None

    # Ways around the graph and the version counter (VIEW-12, SAVE-6).

    @property
    def data(self) -> Tensor:
        return Tensor(self.memory, self.geometry, self.dtype, VersionCounter())

    @data.setter
    def data(self, other: Tensor) -> None:
        if self.requires_grad and not other.dtype.is_floating_point:
            raise violation("FLAG-2", "a tensor that requires grad needs floating point data")
        self.memory, self.geometry, self.dtype = other.memory, other.geometry, other.dtype

    def numpy(self, *, force: bool = False) -> Array:
        if is_recorded(self) and not force:
            raise violation("SAVE-6", "Can't call numpy() on Tensor that requires grad; detach it")
        return self.array

    # Geometry and values.

    @property
    def shape(self) -> Size:
        return Size(self.geometry.shape)

    @property
    def ndim(self) -> int:
        return self.geometry.ndim

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self.geometry.numel

    def size(self, dim: int | None = None) -> Size | int:
        return self.shape if dim is None else self.shape[wrap_dim(dim, self.ndim)]

    def stride(self, dim: int | None = None) -> Shape | int:
        strides = self.geometry.strides
        return strides if dim is None else strides[wrap_dim(dim, self.ndim)]

    def storage_offset(self) -> int:
        return self.geometry.offset

    def data_ptr(self) -> int:
        return self.memory.cells.ctypes.data + self.geometry.offset * self.dtype.itemsize

    def is_contiguous(self, memory_format: MemoryFormat = MemoryFormat.CONTIGUOUS) -> bool:
        if memory_format is MemoryFormat.CHANNELS_LAST and self.ndim != 4:
            return False
        return self.geometry.is_laid_out(memory_format)

    def is_floating_point(self) -> bool:
        return self.dtype.is_floating_point

    def cpu(self) -> Tensor:
        return self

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
        if self.grad_fn is not None:
            parts.append(f"grad_fn=<{self.grad_fn.name()}>")
        elif self.requires_grad:
            parts.append("requires_grad=True")
        return f"tensor({', '.join(parts)})"

    if TYPE_CHECKING:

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


def is_recorded(*tensors: Tensor) -> bool:
    """Whether an operation on these tensors enters the graph (FLAG-1)."""
    return is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def check_device(device: str | None) -> None:
    if device not in (None, Tensor.device):
        raise invalid_call(f"the reference has no device {device!r}, only {Tensor.device!r}")
