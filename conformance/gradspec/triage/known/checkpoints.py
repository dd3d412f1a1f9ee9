"""Where a checkpoint with `use_reentrant=False` changes what PyTorch gives."""

from __future__ import annotations

from gradspec.model.facts import Phase
from gradspec.model.modes import REENTRANT, Mode
from gradspec.triage.known.call import Call
from gradspec.triage.known.entry import ANY_STEP, ANY_WRITE, KnownFailure
from gradspec.triage.known.formulas import with_a_spoiled_gradient
from gradspec.triage.known.instead import Raises, ReadsGarbage


def _is_recorded(call: Call) -> bool:
    return call.program.way.variant != REENTRANT


ENTRIES = [
    KnownFailure(
        "checkpoint-misses-a-stale-tensor",
        ANY_STEP,
        "a saved tensor that the function overwrites is not refused, and gives a wrong gradient",
        lambda call: _is_recorded(call) and call.goes_stale,
        [ReadsGarbage(with_a_spoiled_gradient)],
        """
x = torch.zeros(1, requires_grad=True)
y = torch.utils.checkpoint.checkpoint(lambda x: x.exp().mul_(2).abs(), x, use_reentrant=False)
try:
    y.backward()
except RuntimeError:  # As without a checkpoint.
    pass
assert x.grad is None or x.grad.item() == 2, x.grad
""",
        modes=(Mode.CHECKPOINT,),
    ),
    KnownFailure(
        "checkpoint-of-rrelu",
        "rrelu",
        "recomputation ends before the slopes are drawn, so backward reads uninitialised memory",
        lambda call: _is_recorded(call) and call.training,
        [ReadsGarbage(with_a_spoiled_gradient)],
        """
x = torch.full((1000,), -1.0, requires_grad=True)
leaky = lambda x: torch.nn.functional.rrelu(x, training=True)
y = torch.utils.checkpoint.checkpoint(leaky, x, use_reentrant=False)
others = [torch.ones(1000) for _ in range(100)]  # Or the old slopes may still be there.
y.sum().backward()
assert torch.allclose(x.grad, -y), x.grad[:3]
""",
        modes=(Mode.CHECKPOINT,),
    ),
    KnownFailure(
        "checkpoint-of-a-write-to-a-view",
        ANY_WRITE,
        "the second backward raises if a write to a view has saved its result",
        lambda call: _is_recorded(call) and any(each.origin for each in call.targets),
        [Raises(Phase.SECOND_BACKWARD, "already unpacked once")],
        """
def function(x):
    base = x.clone()
    base[:1].exp_()
    return base * base

x = torch.zeros(1, requires_grad=True)
y = torch.utils.checkpoint.checkpoint(function, x, use_reentrant=False)
(first,) = torch.autograd.grad(y, x, create_graph=True)
assert torch.autograd.grad(first, x)[0].item() == 4
""",
        modes=(Mode.CHECKPOINT,),
    ),
]
