"""Where a result has memory of its own, and its tangent is a view of an operand's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.dataflow import with_aliases
from gradspec.model.facts import FORWARD_ONLY, TANGENTS, Aspect, Phase
from gradspec.model.modes import FORWARD, Mode
from gradspec.model.program import Step, leaves_of
from gradspec.oracle.scope import ReferenceScope
from gradspec.triage.known.call import Call, is_tracked
from gradspec.triage.known.entry import KnownFailure
from gradspec.triage.known.formulas import with_a_spoiled_gradient, with_tangent
from gradspec.triage.known.hooks import RESHAPING
from gradspec.triage.known.instead import Computes, OtherShape, Raises, ReadsGarbage
from refgrad.geometry import positions
from refgrad.ops.flat import constant, put_flat
from refgrad.tensors import Tensor

_PASSING_IT_ON = "frac remainder fmod diag native_dropout"
_COPIES = (
    "alias_copy permute_copy transpose_copy t_copy squeeze_copy unsqueeze_copy expand_copy "
    "view_copy diagonal_copy unfold_copy split_with_sizes_copy unbind_copy"
)


def _with_one_tangent_for_both(call: Call) -> Any:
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


def _later_writes(call: Call) -> list[Step]:
    """Those to the input or to the result."""
    if call.step.targets or not is_tracked(call.input) or call.operands[1:]:
        return []
    later = call.program.steps[len(call.earlier) :]
    both = with_aliases(call.program, call.step.operands + call.step.results)
    is_shared = call.step.op != "diag" or call.input.shape == (1, 1)
    is_shared &= call.arguments.get("train", False) is False
    return [each for each in later if is_shared and both.intersection(each.targets)]


def _shares_a_tangent_that_is_saved(call: Call) -> bool:
    both = with_aliases(call.program, call.step.operands + call.step.results)
    others = (call.program.steps[at] for at in call.saving if at != len(call.earlier))
    is_saved = any(both.intersection(each.operands + each.results) for each in others)
    return is_saved and bool(_later_writes(call))


def _copies_into_a_constant_of_another_rank(call: Call) -> bool:
    if call.input.requires_grad or not is_tracked(call.src) or call.src.ndim == call.input.ndim:
        return False
    later = call.program.steps[len(call.earlier) + 1 :]
    both = with_aliases(call.program, call.step.operands)
    return call.src.numel() == call.input.numel() and any(both & {*e.targets} for e in later)


ENTRIES = [
    KnownFailure(
        "tangent-shared-with-the-input",
        _PASSING_IT_ON,
        "the result's tangent is the input's own, so that a write to either changes both",
        _later_writes,
        [
            Computes(_with_one_tangent_for_both, TANGENTS),
            Raises(Phase.TANGENTS, "would mutate a captured Tensor"),
        ],
        """
def function(x):
    x.frac().mul_(2)
    return x * 1

_, tangent = torch.func.jvp(function, (torch.tensor([0.5]),), (torch.ones(1),))
assert tangent.item() == 1, tangent
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "tangent-of-a-copy-is-a-view",
        _COPIES,
        "the result's tangent is a view of the input's, so that a write to either changes both",
        _later_writes,
        [
            Computes(_with_one_tangent_for_both, TANGENTS),
            Raises(
                Phase.TANGENTS, "would mutate a captured Tensor|is a view and|A view was created"
            ),
        ],
        """
def function(x):
    torch.unsqueeze_copy(x, 0).mul_(2)
    return x * 1

_, tangent = torch.func.jvp(function, (torch.ones(1),), (torch.ones(1),))
assert tangent.item() == 1, tangent
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "shared-tangent-is-saved",
        f"{_COPIES} {_PASSING_IT_ON}",
        "a write to the input or the result also changes the tangent of the other one where a "
        "step has saved that, so second derivatives are wrong",
        _shares_a_tangent_that_is_saved,
        [ReadsGarbage(with_a_spoiled_gradient, (Aspect.SECOND_TANGENT, Aspect.GRADIENT_TANGENT))],
        """
def function(x):
    y = x.clone()
    result = torch.alias_copy(y).exp_()
    y.mul_(2)
    return result

_, second = torch.func.jvp(torch.func.grad(function), (torch.zeros(()),), (torch.ones(()),))
assert second.item() == 1, second
""",
        modes=(Mode.JVP_JVP, Mode.JVP_VJP),
    ),
    KnownFailure(
        "shared-tangent-changes-its-shape",
        f"{_COPIES} {_PASSING_IT_ON}",
        "a change of the input's shape in place also changes that of the result's tangent",
        lambda call: any(each.op in RESHAPING for each in _later_writes(call)),
        [
            *map(OtherShape, FORWARD_ONLY),
            Raises(Phase.TANGENTS, "forward gradient that has a different size"),
        ],
        """
def function(x):
    y = x.clone()
    result = torch.alias_copy(y)
    y.unsqueeze_(0)
    return result

_, tangent = torch.func.jvp(function, (torch.ones(2),), (torch.ones(2),))
assert tangent.shape == (2,), tangent.shape
""",
        modes=FORWARD,
    ),
    KnownFailure(
        "tangent-shared-with-the-source",
        "copy_",
        "a constant that takes as many elements from a source of lower rank also takes a view "
        "of its tangent, so that a write to either changes both",
        _copies_into_a_constant_of_another_rank,
        [
            Computes(_with_one_tangent_for_both, TANGENTS),
            Raises(Phase.TANGENTS, "would mutate a captured Tensor"),
        ],
        """
def function(x):
    x.new_ones(1, 2).copy_(x).mul_(2)
    return x * 1

_, tangent = torch.func.jvp(function, (torch.ones(2),), (torch.ones(2),))
assert tangent.tolist() == [1, 1], tangent
""",
        modes=FORWARD,
    ),
]
