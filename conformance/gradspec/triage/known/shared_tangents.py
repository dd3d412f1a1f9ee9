"""Where a result has memory of its own, and its tangent is a view of an operand's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.program import Step, leaves_of
from gradspec.oracle.scope import ReferenceScope
from gradspec.triage.known.call import Call
from gradspec.triage.known.formulas import with_tangent
from refgrad.geometry import positions
from refgrad.ops.flat import constant, put_flat
from refgrad.tensors import Tensor


def with_one_tangent_for_both(call: Call) -> Any:
    results = call.run()
    if call.is_in_place:
        call.targets[0].copy_(results)
    source = call.arguments.get("src", call.scope.tensors[call.step.operands[0]])
    made = call.targets or leaves_of([results])
    for result, sources in zip(made, _sources(call, source), strict=False):
        if _can_be_shared(call, source, sources):
            call.after_writes.append(_keeping_alike(call, result, source, sources))
    return results


def _can_be_shared(call: Call, source: Tensor, sources: Array) -> bool:
    """A tangent is copied unless it lies as the result does. Only an input's strides are sure."""
    inputs = (call.scope.tensors[name] for name in call.program.buffers)
    is_sure = call.step.op.endswith("_copy") and any(e.storage is source.storage for e in inputs)
    places = sources.ravel() if is_sure else np.sort(sources, None)
    return np.array_equal(places, np.arange(source.storage.data.size))


def _sources(call: Call, source: Tensor) -> list[Array]:
    """For each element of each result, its place in the source's memory."""
    places = positions(source.geometry)
    if call.step.op.endswith("_copy"):
        return [each.array for each in leaves_of([call.run(input=constant(places))])]
    return [places]


def _keeping_alike(
    call: Call, result: Tensor, source: Tensor, sources: Array
) -> Callable[[Step], None]:
    tensors = call.scope.tensors
    ends = [(result, positions(result.geometry).ravel()), (source, sources.ravel())]

    def after(write: Step) -> None:
        for (written, there), (other, here) in (ends, ends[::-1]):
            if any(tensors[name].storage is written.storage for name in write.targets):
                _give(tensors, other, here, _as_recorded(tensors, written, write).take_flat(there))

    return after


def _as_recorded(tensors: dict[str, Tensor], written: Tensor, write: Step) -> Tensor:
    """The memory after a write. Forward mode follows one under `no_grad` too."""
    if not write.no_grad:
        return _memory(written)
    memory, scope = _memory(written).clone(), ReferenceScope()
    scope.tensors = tensors | {
        name: memory.as_strided(*each.geometry)
        for name, each in tensors.items()
        if each.storage is written.storage
    }
    scope.run(replace(write, no_grad=False))
    return memory


def _memory(tensor: Tensor) -> Tensor:
    base = tensor.origin.base if tensor.origin else tensor
    return base.as_strided((base.storage.data.size,), (1,), 0)


def _give(tensors: dict[str, Tensor], tensor: Tensor, places: Array, donor: Tensor) -> None:
    memory = _memory(tensor)
    places, first = np.unique(places, return_index=True)
    moving = put_flat(memory.clone(), places, donor.take_flat(first).to(memory.dtype))
    changed = with_tangent(memory.clone(), moving)
    if not (tensor.origin.base if tensor.origin else tensor).is_leaf:
        memory.copy_(changed)
        return
    for name, each in tensors.items():  # Nothing writes to an input that has a tangent.
        if each.storage is tensor.storage:
            tensors[name] = changed.take_flat(positions(each.geometry))
