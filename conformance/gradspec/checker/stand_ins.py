"""The inputs of a recording. The code runs on copies, so the user's tensors stay as they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import refgrad
from gradspec.backends.pytorch import surroundings
from gradspec.backends.pytorch.surroundings import SUBCLASS, Subclass, named_by
from gradspec.blackbox.subclasses import Wrapping, is_subclass, wrapping_by, wrapping_of
from gradspec.blackbox.tensors import base_of, bits_of, flipped, fresh_name, storage_in, storage_of
from gradspec.cases.values.layouts import LaidOut, laid_out_as
from gradspec.checker.hidden import made_in_the_code
from gradspec.eager.scope import Scope
from gradspec.model.arrays import dtype_of_parts, is_complex
from gradspec.model.derivatives import VARIABLES
from gradspec.model.errors import UsageError
from gradspec.model.program import Form, Program, Ref, Step, detaching
from gradspec.triage.reproductions import reading
from refgrad.complex_numbers import Reading
from refgrad.geometry import Geometry

MOST_ELEMENTS = 5_000_000


def _is_view_of_leaf(tensor: Any) -> bool:
    return bool(base_of(tensor).is_leaf)


def _fills_its_memory(tensor: Any) -> bool:
    is_dense = Geometry(tuple(tensor.shape), tensor.stride()).is_dense
    return is_dense and storage_in(tensor).nbytes() == tensor.numel() * tensor.element_size()


def _view_as(
    tensor: Any, geometry: Geometry, name: str, buffer: str, *, is_of_complex: bool
) -> Iterator[Step]:
    """The steps that read a buffer as the tensor reads its memory."""
    calls: list[tuple[str, Form, tuple[Any, ...]]] = [("as_strided", Form.METHOD, geometry)]
    if is_of_complex and not tensor.is_complex():
        calls.insert(0, ("view_as_real", Form.FUNCTION, ()))
    if tensor.is_complex() and not is_of_complex:
        pairs = Reading(is_complex=True).cells(geometry)
        calls = [("as_strided", Form.METHOD, pairs), ("view_as_complex", Form.FUNCTION, ())]
    calls += [(bit, Form.METHOD, ()) for bit in bits_of(tensor)]
    for at, (op, form, args) in enumerate(calls):
        yield Step(op, form, (Ref(name if at else buffer), *args), result=name)


class StandIns:
    def __init__(self, torch: Any, device: str, backend: str = "torch") -> None:
        self.torch, self.scope, self._backend = torch, Scope(torch, device), backend
        # Set by the first input that is of a subclass.
        self.wrapping: Wrapping | None = None
        # What such inputs hold. Keeping it keeps the keys of their storages apart.
        self._unwrapped: list[Any] = []
        self.program = Program({}, (), (), (), (), (), ())
        self.body: list[Step] = []
        # What to call a user's tensor, by `id`.
        self.labels: dict[int, str] = {}
        self.elements = 0
        # By `id`. Each entry holds its tensor, so that no id is used twice.
        self._names: dict[int, tuple[Any, str]] = {}
        self._originals: dict[int, Any] = {}
        # For each storage of the user, the buffer that is its copy.
        self._buffers: dict[int, str] = {}
        # For each storage of the user, the inputs that lie in it.
        self._sharers: dict[int, list[Any]] = {}
        # Storages that are one in the code, and two in the recording.
        self.aliased: set[int] = set()
        self._taken = {"torch", "inf", "nan", "inputs", "program", "after", "device", *VARIABLES}
        self._taken |= {*surroundings.NAMES, *reading.NAMES}

    @property
    def subclass(self) -> Subclass | None:
        """With the names of all the tensors that are of it."""
        names = frozenset(name for name, each in self.scope.tensors.items() if is_subclass(each))
        return replace(self.wrapping.subclass, only=names) if self.wrapping else None

    def held(self, tensor: Any) -> Any:
        """A plain tensor with its values."""
        return self.wrapping.held(tensor) if self.wrapping else tensor

    def memories_of(self, tensor: Any) -> set[int]:
        return {storage_of(tensor), storage_of(self.held(tensor))}

    def fresh_name(self, label: str) -> str:
        name = fresh_name(label, self._taken)
        self._taken.add(name)
        return name

    def knows(self, tensor: Any) -> bool:
        return id(tensor) in self._names or storage_of(tensor) in self._buffers

    def has_name(self, tensor: Any) -> bool:
        return id(tensor) in self._names

    def name_of(self, tensor: Any) -> str:
        """Makes an input of a tensor that is new."""
        if id(tensor) not in self._names:
            self._adopt(tensor)
        elif not self.wrapping and is_subclass(tensor):
            raise made_in_the_code(tensor)
        return self._names[id(tensor)][1]

    def stand_in(self, tensor: Any) -> Any:
        return self.scope.tensors[self.name_of(tensor)]

    def stand_in_if_any(self, tensor: Any) -> Any:
        return self.stand_in(tensor) if self.has_name(tensor) else tensor

    def original(self, tensor: Any) -> Any:
        return self._originals.get(id(tensor), tensor)

    def note_result(self, name: str, tensor: Any) -> None:
        self.scope.tensors[name] = tensor
        self._names.setdefault(id(tensor), (tensor, name))

    def replace(self, tensor: Any, stand_in: Any) -> None:
        self._stand_in_for(tensor, self.name_of(stand_in))

    def require_writable(self, targets: Iterable[str]) -> None:
        """An input's history is cut off, and with it what a write would do to its neighbours'."""
        for name in targets:
            memory = storage_of(self.scope.tensors[name])
            if memory in self.aliased:
                raise UsageError(
                    "it writes to memory of which the recording has a copy, since a black box "
                    "gave a view of it or it began to require grad; clone it first"
                )
            for sharers in self._sharers.values():
                is_cut = any(not each.is_leaf and not _is_view_of_leaf(each) for each in sharers)
                is_exact = not is_cut or (len(sharers) == 1 and _fills_its_memory(sharers[0]))
                if not is_exact and memory in map(storage_of, map(self.stand_in, sharers)):
                    raise UsageError(
                        "it writes to an input that has a history and shares its memory, "
                        "which cannot be recorded; take the view inside the code"
                    )

    def count(self, elements: int) -> None:
        self.elements += elements
        if self.elements > MOST_ELEMENTS:
            raise UsageError(
                f"the inputs, parameters and results hold more than {MOST_ELEMENTS:,} elements, "
                "which is the limit; use a smaller model, and clone slices of large tensors"
            )

    def _adopt(self, tensor: Any) -> None:
        dtype = str(tensor.dtype).removeprefix("torch.")
        if tensor.is_meta or not hasattr(refgrad, dtype):
            raise UsageError(f"a tensor of dtype {dtype} on {tensor.device} cannot be checked")
        name = self.fresh_name(self.labels.get(id(tensor), "constant"))
        plain = self._unwrap(tensor) if is_subclass(tensor) else tensor
        geometry = Geometry(tuple(plain.shape), plain.stride(), plain.storage_offset())
        steps, buffer = list[Step](), self._buffers.get(storage_of(plain))
        sharers = self._sharers.setdefault(storage_of(plain), [])
        sharers.append(tensor)
        if buffer is None:
            buffer = self._add_buffer(plain, name, geometry)
            if self.wrapping and plain is not tensor:
                self.scope.tensors[buffer] = self.wrapping.wrap(self.scope.tensors[buffer])
        if is_subclass(self.scope.tensors[buffer]) != is_subclass(tensor):
            kind = self.wrapping and self.wrapping.kind.__name__
            raise UsageError(f"a plain tensor shares memory with one of the subclass {kind}")
        cells = self.program.buffers[buffer]
        if cells.real.dtype != dtype_of_parts(dtype):
            raise UsageError("inputs that share memory must have one dtype, or be its parts")
        if buffer != name:
            steps += _view_as(plain, geometry, name, buffer, is_of_complex=is_complex(cells))
            is_detached = base_of(tensor) is not base_of(sharers[0])
            if tensor.requires_grad or buffer in self.program.tracked or is_detached:
                steps.append(detaching(name))
        self._add_input(name, steps, tracked=tensor.requires_grad)
        # It may be written to, which a leaf may not. A clone would lose the gaps of a view.
        if not tensor.is_leaf and not _is_view_of_leaf(tensor) and _fills_its_memory(plain):
            for op in (*bits_of(plain), "clone", *bits_of(plain)):
                name = self._derived(name, op, Form.METHOD)
        self._stand_in_for(tensor, name)

    def _unwrap(self, tensor: Any) -> Any:
        if not self.wrapping:
            around = named_by(self._backend)
            if self._backend != "torch" and not around:
                raise UsageError(
                    f"the tensor subclass {type(tensor).__name__} can be checked only in eager "
                    f"mode, and not on {self._backend}"
                )
            self.wrapping = (
                wrapping_by(around.subclass, tensor.device)
                if around.subclass
                else wrapping_of(tensor, f"name it in the backend, as {SUBCLASS}MODULE")
            )
        self._unwrapped.append(plain := self.wrapping.values_of(tensor))
        if any(storage_of(plain) in self.memories_of(e) for e in self.scope.tensors.values()):
            raise made_in_the_code(tensor)
        return plain

    def remake_if_uniform(self, constant: Any) -> None:
        """A compiler folds `x + zeros` away, but only if the program makes the zeros."""
        name = self.name_of(constant)
        if not (constant.is_floating_point() and _fills_its_memory(constant)):
            return
        values = self.scope.read(constant).astype(float).ravel()
        if (
            values.size
            and (values == values[0]).all()
            and not np.signbit(values[values == 0]).any()
        ):
            value = float(values[0])
            name = self._derived(name, "zeros_like", Form.FUNCTION)
            name = self._derived(name, "add", Form.OPERATOR, value) if value else name
            self._stand_in_for(constant, name)

    def spell_out_bit(self, result: Any) -> Any:
        """PyTorch's `ifft` of a real tensor has the conjugate bit, and later steps can tell."""
        name = self.name_of(result)
        for op in ("conj_physical", "conj"):
            name = self._derived(name, op, Form.METHOD)
        self._stand_in_for(result, name)
        return self.scope.tensors[name]

    def _derived(self, name: str, op: str, form: Form, *args: Any) -> str:
        step = Step(op, form, (Ref(name), *args), result=self.fresh_name(name))
        with self.torch.enable_grad():
            self.scope.run(step)
        self.body.append(step)
        return step.results[0]

    def _stand_in_for(self, tensor: Any, name: str) -> None:
        stand_in = self.scope.tensors[name]
        self._names |= {id(tensor): (tensor, name), id(stand_in): (stand_in, name)}
        self._originals[id(stand_in)] = tensor

    def _add_buffer(self, tensor: Any, name: str, geometry: Geometry) -> str:
        size = storage_in(tensor).nbytes() // tensor.element_size()
        self.count(size)
        bits = bits_of(tensor)
        cells = self.scope.read(flipped(tensor.detach(), bits).as_strided((size,), (1,), 0))
        laid_out = laid_out_as(geometry, cells)
        if laid_out.op or bits:
            name, laid_out = self.fresh_name(f"{name}_memory"), LaidOut(cells)
        self.program = replace(
            self.program, buffers={**self.program.buffers, name: laid_out.buffer}
        )
        self.scope.tensors[name] = self.scope.tensor(laid_out.buffer)
        self._buffers[storage_of(tensor)] = name
        return name

    def _add_input(self, name: str, setup: list[Step], *, tracked: bool) -> None:
        with self.torch.enable_grad():
            for step in setup:
                self.scope.run(step)
        if tracked:
            self.scope.tensors[name].requires_grad_()
        old = self.program
        self.program = replace(
            old,
            setup=(*old.setup, *setup),
            inputs=(*old.inputs, name),
            tracked=(*old.tracked, *[name] * tracked),
        )
