"""Where PyTorch's hook or gradient of a tensor that is no leaf goes wrong."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import refgrad
from gradspec.model.extensions import HOOK
from gradspec.model.facts import Aspect, Phase
from gradspec.model.modes import Mode
from gradspec.model.program import Step
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import ANY_STEP, ANY_WRITE, KnownFailure
from gradspec.triage.known.formulas import with_values
from gradspec.triage.known.instead import Computes, Crashes, Raises, ReadsGarbage, SkipsTheHook
from refgrad.tensors import Tensor

RESHAPING = ("t", "transpose", "squeeze", "unsqueeze", "as_strided")
_ENDING_IN_A_VIEW = (
    "bilinear", "cdist", "cov", "einsum", "inner", "instance_norm", "interpolate.area", "linear",
    "linalg.cond", "linalg.multi_dot", "linalg.tensorinv", "linalg.tensorsolve",
    "repeat_interleave", "tensordot", "cross_entropy", "nll_loss.2d", "lstm", "norm",
    "linalg.matrix_norm",
)  # fmt: skip


def _retaining_the_old_value(call: Call) -> None:
    """A hook stays with the value, so one takes the place of `retain_grad`."""
    target = call.targets[0]

    def keep(grad: Tensor) -> None:
        target.stored_grad = grad + (0 if target.stored_grad is None else target.stored_grad)

    if target.retains_grad and (history := target.current_history()):
        history.node.retaining.pop(history.output_nr)
        target.retains_grad = False
        target.register_hook(keep)


def _hides_a_view(step: Step, tensors: Mapping[str, Tensor]) -> bool:
    """An unbatched convolution returns a view of the batched one's result."""
    if step.op.startswith("conv"):
        return tensors[step.operands[0]].ndim < tensors[step.operands[1]].ndim
    return step.op.endswith("pool1d") or step.op in _ENDING_IN_A_VIEW


def _hidden_views(call: Call) -> list[Tensor]:
    tensors, memory = call.scope.tensors, call.targets[0].storage
    steps = [each for each in call.earlier if each.results and _hides_a_view(each, tensors)]
    return [tensors[e.results[0]] for e in steps if tensors[e.results[0]].storage is memory]


def _retained_hidden_views(call: Call) -> list[Tensor]:
    return [each for each in _hidden_views(call) if each.retains_grad]


def _hooked_hidden_views(call: Call) -> list[Tensor]:
    return [each for each in _hidden_views(call) if each.history and each.history.node.hooks]


def _bypassing_those_hooks(call: Call) -> None:
    """Earlier steps still meet them. Each is a product, so later ones can divide by it."""
    for each in _hooked_hidden_views(call):
        assert each.history
        factor: Any = each.new_ones(())
        for hook in each.history.node.hooks[each.history.output_nr]:
            factor = hook.function(factor)
        with refgrad.enable_grad():
            each.copy_(with_values(each / factor, each))


def _retaining_a_part(call: Call) -> None:
    for each in _retained_hidden_views(call):
        each.stored_grad = each.detach() * 0 + call.garbage


def _hooks_a_written_hidden_view(call: Call) -> bool:
    tensors, hooked = call.scope.tensors, call.operands[0]
    made = (e for e in call.earlier if e.results[:1] == call.step.operands[:1])
    is_written = any(tensors[e].storage is hooked.storage for s in call.earlier for e in s.targets)
    return call.step.op == HOOK and is_written and any(_hides_a_view(e, tensors) for e in made)


def was_reshaped(call: Call) -> list[Tensor]:
    """The tensors in the target's memory whose shape has been changed in place."""
    names = [name for step in call.earlier if step.op in RESHAPING for name in step.targets]
    tensors = map(call.scope.tensors.__getitem__, names)
    return [each for each in tensors if each.storage is call.targets[0].storage]


def _writes_a_later_result_that_is_retained(call: Call) -> bool:
    later = (call.scope.tensors[name] for step in call.earlier for name in step.results[1:])
    return any(each.retains_grad and each.storage is call.targets[0].storage for each in later)


ENTRIES = [
    KnownFailure(
        "write-after-retain-grad-of-a-later-result",
        ANY_WRITE,
        "after retain_grad() on any result of a call but the first, a recorded write fails an "
        "internal assertion",
        _writes_a_later_result_that_is_retained,
        [Raises(Phase.BODY, "out != nullptr INTERNAL ASSERT FAILED")],
        """
_, y = torch.unbind_copy(torch.ones(2, requires_grad=True))
y.retain_grad()
assert y.mul_(2).mul_(2).item() == 4
""",
    ),
    KnownFailure(
        "write-after-retain-grad-and-a-new-shape",
        ANY_WRITE,
        "after retain_grad() and a change of shape in place, a recorded write fails an internal "
        "assertion",
        lambda call: any(each.retains_grad for each in was_reshaped(call)),
        [Raises(Phase.BODY, "out != nullptr INTERNAL ASSERT FAILED")],
        """
y = torch.ones(2, 2, requires_grad=True).clone()
y.retain_grad()
assert y.t_().mul_(2).sum().item() == 8
""",
    ),
    KnownFailure(
        "detach-of-a-hidden-view",
        "detach",
        "a result that is a view of a temporary refuses detach_()",
        lambda call: call.is_in_place and _hidden_views(call),
        [Raises(Phase.BODY, "Can't detach views in-place")],
        """
x = torch.ones(2, requires_grad=True)
assert not x.inner(x).detach_().requires_grad
""",
    ),
    KnownFailure(
        "retained-gradient-of-the-old-shape",
        ANY_WRITE,
        "after retain_grad() and a change of shape in place, .grad is laid out as before it",
        lambda call: call.step.op in RESHAPING and call.targets[0].retains_grad,
        [Computes(_retaining_the_old_value, (Aspect.ACCUMULATED_GRADIENT,))],
        """
y = torch.zeros(2, 2, requires_grad=True).clone()
y.retain_grad()
y.t_().backward(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
assert y.grad.tolist() == [[1, 2], [3, 4]], y.grad
""",
        modes=(Mode.PARTIAL,),
    ),
    KnownFailure(
        "retained-gradient-of-a-hidden-view",
        ANY_WRITE,
        "some results, such as an unbatched convolution's, are views of a temporary, and after "
        "a write their retained gradient misses that of their own views",
        _retained_hidden_views,
        [ReadsGarbage(_retaining_a_part, (Aspect.ACCUMULATED_GRADIENT,))],
        """
y = torch.nn.functional.conv2d(torch.ones(1, 1, 1, requires_grad=True), torch.ones(1, 1, 1, 1))
view = y[0]
y.retain_grad()
with torch.no_grad():
    view.mul_(2)
(y + view).backward(torch.ones(1, 1, 1))
assert y.grad.item() == 2, y.grad
""",
        modes=(Mode.PARTIAL,),
    ),
    KnownFailure(
        "hook-of-a-hidden-view",
        ANY_WRITE,
        "after a write to a result that is a view of a temporary, its hooks do not run",
        _hooked_hidden_views,
        [Computes(_bypassing_those_hooks)],
        """
x = torch.ones(1, 1, 1, requires_grad=True)
y = torch.nn.functional.conv2d(x, torch.ones(1, 1, 1, 1))
y.register_hook(lambda grad: grad * 3)
y.mul_(2).backward(torch.ones(1, 1, 1))
assert x.grad.item() == 6, x.grad
""",
    ),
    KnownFailure(
        "grad-skips-a-hook",
        ANY_STEP,
        "grad() by a tensor leaves out its hooks if it also goes on to an earlier tensor",
        lambda call: call.step.op == HOOK,
        [SkipsTheHook()],
        """
x = torch.ones(1, requires_grad=True)
y = x.clone()
y.register_hook(lambda grad: grad * 2)
alone, beside_x = (torch.autograd.grad(y, by, retain_graph=True)[0] for by in ([y], [y, x]))
assert alone.item() == beside_x.item(), (alone, beside_x)
""",
        modes=(Mode.PARTIAL,),
    ),
    KnownFailure(
        "hook-on-a-written-hidden-view",
        ANY_STEP,
        "after a write to a view of a result that is itself a view of a temporary, a second "
        "hook on that result can crash",
        _hooks_a_written_hidden_view,
        [Crashes()],
        """
y = torch.nn.functional.avg_pool1d(torch.ones(1, 1, 2, requires_grad=True), 2)
y.unsqueeze(0).mul_(2)
y.register_hook(lambda grad: grad)
""",
    ),
]
