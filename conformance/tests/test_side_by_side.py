"""A state machine drives the reference and PyTorch through the same lines of code.

It is seeded and quick. For a long search, with new programs on each run:

    GRADSPEC_EXAMPLES=20000 pytest conformance/tests/test_side_by_side.py
"""

import os
import re
import warnings

import numpy as np
import torch
from hypothesis import HealthCheck, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import refgrad
from refgrad.errors import rule_of

START = """
log, handles = [], []
x = torch.tensor([[0.3, -0.8], [1.1, 0.6]], dtype=torch.float64, requires_grad=True)
w = torch.tensor([0.7, -1.2], dtype=torch.float64, requires_grad=True)
c = torch.tensor([[1.5, 0.4], [-0.9, 0.2]], dtype=torch.float64)
h = x * w

def cotangent(t):
    return (torch.arange(t.numel(), dtype=t.dtype) + 1).cos().view(t.shape).clone()

def hook(label):
    def scale(grad):
        if grad is not None:
            log.append((label, grad.detach().clone()))
            return grad * 1.5
    return scale

class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        ctx.save_for_backward(t)
        return t * t * t

    @staticmethod
    def backward(ctx, grad):
        return grad * 3 * ctx.saved_tensors[0] ** 2

class Halve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        ctx.mark_dirty(t)
        return t.div_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad / 2
"""
# Views and writes depend on strides, which the spec fixes only for some results.
DENSE = ".clone(memory_format=torch.contiguous_format)"
OPERATORS = [
    "{a}.sin()", "{a}.tanh()", f"({{a}} + {{b}}){DENSE}", f"({{a}} * {{b}}){DENSE}", "{a}.sum()",
    "{a}.clone()", "{a}.softmax(-1)" + DENSE, "{a}.detach()", "Cube.apply({a}.sin())",
]  # fmt: skip
VIEWS = ["{a}[0]", "{a}[..., 1]", "{a}[1:]", "{a}.t()", "{a}[...]", "{a}.chunk(2)[-1]"]
WRITES = [
    "{a}.mul_({b}.sin())", "{a}.add_({b}.sum())", "{a}.sin_()", "{a}.tanh_()", "{a}.zero_()",
    "{a}.copy_({b}.cos())", "{a}[..., 0] = 0.5", "Halve.apply({a})",
]  # fmt: skip
MODES = ["enable_grad", "enable_grad", "enable_grad", "no_grad", "inference_mode"]
# Each picks a tensor, counted from the newest.
tensors = st.integers(0, 9)


class SideBySide(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.sides = [{"torch": refgrad}, {"torch": torch}]
        self.names = ["x", "w", "c", "h"]
        for side in self.sides:
            exec(START, side)

    def pick(self, number):
        return self.names[-1 - number % len(self.names)]

    def tensor(self, name):
        return self.sides[0][name]

    def run(self, code, mode="enable_grad"):
        """Whether the code ran on both sides. Otherwise it must have raised on both."""
        note(f"with torch.{mode}(): {code}")
        errors = []
        for side in self.sides:
            try:
                with warnings.catch_warnings(), getattr(side["torch"], mode)():
                    warnings.simplefilter("ignore")
                    exec(code, side)
                errors.append(None)
            except (RuntimeError, IndexError) as error:
                errors.append(error)
        ours, theirs = errors
        assert ours is None or rule_of(ours), ours
        # GRAPH-8 leaves open which nodes count as having saved something.
        # FLAG-5 leaves open what reaches a leaf that has since been given a history.
        if not re.search("a second time|graph interior", str(errors)):
            assert (ours is None) == (theirs is None), (code, errors)
        return not (ours or theirs)

    def run_or_restart(self, code, mode="enable_grad"):
        """What a refused backward or a refused custom write leaves behind is not specified."""
        if not self.run(code, mode):
            self.start()

    def define(self, expression, mode):
        name = f"t{len(self.names)}"
        if self.run(f"{name} = {expression}", mode):
            self.names.append(name)

    @rule(code=st.sampled_from(OPERATORS), a=tensors, b=tensors, mode=st.sampled_from(MODES))
    def compute(self, code, a, b, mode):
        if "detach" not in code or not self.tensor(self.pick(a)).is_inference():  # FLAG-8
            self.define(code.format(a=self.pick(a), b=self.pick(b)), mode)

    @rule(code=st.sampled_from(VIEWS), a=tensors, mode=st.sampled_from(MODES))
    def view(self, code, a, mode):
        source = self.tensor(self.pick(a))
        # VIEW-8 leaves open what a view of a tracked tensor claims, if it was taken unrecorded.
        if mode == "enable_grad" or not source.requires_grad:
            self.define(code.format(a=self.pick(a)), mode)

    @rule(code=st.sampled_from(WRITES), a=tensors, b=tensors, mode=st.sampled_from(MODES))
    def write(self, code, a, b, mode):
        line = code.format(a=self.pick(a), b=self.pick(b))
        if "Halve" in code or self.tensor(self.pick(a)).is_inference():
            self.run_or_restart(line, mode)
        else:
            self.run(line, mode)

    @rule(a=tensors, flag=st.booleans())
    def change_flag(self, a, flag):
        if self.tensor(self.pick(a))._base is None:  # VIEW-15
            self.run(f"{self.pick(a)}.requires_grad_({flag})")

    @rule(a=tensors, code=st.sampled_from(["register_hook(hook({n}))", "retain_grad()"]))
    def watch(self, a, code):
        if self.tensor(self.pick(a))._base is None:  # VIEW-15
            call = code.format(n=len(self.sides[0]["handles"]))
            self.run(f"handles.append({self.pick(a)}.{call})")

    @rule(number=tensors)
    def remove_a_hook(self, number):
        self.run(f"for each in list(filter(None, handles))[{number}:][:1]: each.remove()")

    @rule(a=tensors)
    def clear_grad(self, a):
        self.run(f"{self.pick(a)}.grad = None")

    @rule(a=tensors, retain=st.booleans(), inputs=st.sampled_from([None, "[x]", "[w]"]))
    def backward(self, a, retain, inputs):
        root = self.pick(a)
        start = f"({root} + 0)" if inputs else root  # GRAPH-7 leaves the root's own hooks open.
        call = f"{start}.backward(cotangent({root}), retain_graph={retain}, inputs={inputs})"
        self.run_or_restart(call) if self.tensor(root).requires_grad else self.run(call)

    @rule(a=tensors, b=tensors)
    def second_gradient(self, a, b):
        root, by = self.pick(a), self.pick(b)
        if self.tensor(root).requires_grad and self.tensor(by).requires_grad:
            self.run_or_restart(f"""
(first,) = torch.autograd.grad(
    {root} + 0, {by}, cotangent({root}), create_graph=True, materialize_grads=True
)
total = (first * first).sum() + {by}.sum()
log.append((-1, torch.autograd.grad(total, {by}, retain_graph=True)[0]))""")

    @invariant()
    def both_sides_agree(self):
        ours, theirs = ([state_of(side[name]) for name in self.names] for side in self.sides)
        for name, our, their in zip(self.names, ours, theirs, strict=True):
            assert_alike(our, their, name)
        # Hooks of different tensors run in no particular order.
        ours, theirs = (sorted(side["log"], key=lambda call: call[0]) for side in self.sides)
        assert_alike(
            [each for call in ours for each in call], [e for c in theirs for e in c], "log"
        )
        for side in self.sides:
            side["log"].clear()


def state_of(tensor):
    try:
        is_leaf = tensor.is_leaf
    except RuntimeError:  # VIEW-7
        return ["unusable"]
    grad = tensor.grad if is_leaf or tensor.retains_grad else None
    return [tensor, tensor.requires_grad, is_leaf, tensor.is_inference(), grad]


def assert_alike(ours, theirs, name):
    assert len(ours) == len(theirs), (name, ours, theirs)
    for our, their in zip(ours, theirs, strict=True):
        if isinstance(our, refgrad.Tensor) and isinstance(their, torch.Tensor):
            values = [each.detach().tolist() for each in (our, their)]
            np.testing.assert_allclose(*values, rtol=1e-8, atol=1e-8, err_msg=name)
        else:
            assert our == their, (name, ours, theirs)


EXAMPLES = os.environ.get("GRADSPEC_EXAMPLES")
TestSideBySide = SideBySide.TestCase
TestSideBySide.settings = settings(
    max_examples=int(EXAMPLES or 200),
    stateful_step_count=40,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
