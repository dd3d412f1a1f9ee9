"""The derivatives that a program asks for. Like its steps, each prints as the code that runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

from gradspec.model.arrays import Array
from gradspec.model.facts import SHOWN_BY, Aspect, Fact, Phase

# What their code assigns, so that no tensor may be called so.
VARIABLES = ("cotangents", "directions", "grads", "pairs", "ys", "vs")
FORWARD_AD = "torch.autograd.forward_ad"


def tuple_of(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


@dataclass(frozen=True)
class Derivative:
    """Is taken by the inputs that require grad, and leaves its results in `grads`."""

    phase: Phase
    kind: Literal["vjp", "jvp"]
    outputs: tuple[str, ...]
    # By output, or for directions by input. Empty where the last cotangents serve again.
    # A 0-d cotangent is expanded, as the backward of `sum()` gives it.
    vectors: Mapping[str, Array] = field(default_factory=dict)
    # Whether it differentiates the gradients before it, by their cotangents too.
    of_gradients: bool = False
    retain_graph: bool = False
    # The cotangents then require grad, so that even a linear backward has a derivative.
    create_graph: bool = False
    # Whether what does not require grad is left out, as having a zero derivative.
    skips_constants: bool = False

    @property
    def variable(self) -> str:
        """Where its code expects the vectors, as a tuple."""
        return "directions" if self.of_gradients or self.kind == "jvp" else "cotangents"

    def facts(self, tracked: Sequence[str]) -> list[Fact]:
        """What each entry of `grads` is."""
        subjects = self.outputs if self.kind == "jvp" else tuple(tracked)
        return list(_facts(self.phase, subjects, self.outputs if self.of_gradients else ()))

    def lines_before_forward(self) -> list[str]:
        duals = enumerate(self.vectors if self.kind == "jvp" else ())
        return [f"{name} = {FORWARD_AD}.make_dual({name}, directions[{at}])" for at, name in duals]

    def lines(self, tracked: Sequence[str]) -> list[str]:
        outputs, by = tuple_of(self.outputs), tuple_of(tracked)
        if self.kind == "jvp":
            return [f"grads = [{FORWARD_AD}.unpack_dual(y).tangent for y in {outputs}]"]
        if self.of_gradients:
            outputs, by = "grads", f"{by} + cotangents"
        lines = ["cotangents = tuple(v.requires_grad_() for v in cotangents)"] * self.create_graph
        options = "allow_unused=True" + ", retain_graph=True" * self.retain_graph
        options += ", create_graph=True" * self.create_graph
        if not self.skips_constants:
            return [*lines, f"grads = torch.autograd.grad({outputs}, {by}, cotangents, {options})"]
        both = f"zip({outputs}, {self.variable})"
        return [
            *lines,
            f"pairs = [(y, v) for y, v in {both} if y is not None and y.requires_grad]",
            f"grads = [None] * {len(self.facts(tracked))}",
            "if pairs:",
            "    ys, vs = zip(*pairs)",
            f"    grads = torch.autograd.grad(ys, {by}, vs, {options})",
        ]


@lru_cache(maxsize=256)
def _facts(phase: Phase, subjects: tuple[str, ...], by_cotangent: tuple[str, ...]) -> list[Fact]:
    facts = [Fact(SHOWN_BY[phase][0], name) for name in subjects]
    return facts + [Fact(Aspect.COTANGENT_GRADIENT, name) for name in by_cotangent]


def reverse_mode(
    cotangents: Mapping[str, Array], directions: Mapping[str, Array]
) -> tuple[Derivative, ...]:
    """Gradients, the same with a graph, and with `directions` the gradients of those."""
    outputs = tuple(cotangents)
    first = Derivative(Phase.BACKWARD, "vjp", outputs, cotangents, retain_graph=True)
    recorded = Derivative(Phase.RECORDED_BACKWARD, "vjp", outputs, create_graph=True)
    second = Derivative(
        Phase.SECOND_BACKWARD, "vjp", outputs, directions, of_gradients=True, skips_constants=True
    )
    return () if not cotangents else (first, recorded, second) if directions else (first, recorded)


def first_order(derivatives: Sequence[Derivative]) -> tuple[Derivative, ...]:
    return tuple(replace(each, retain_graph=False) for each in derivatives[:1])


def forward_mode(derivatives: Sequence[Derivative]) -> tuple[Derivative, ...]:
    """The directions of the second gradients become the tangents of the inputs."""
    second = (each for each in derivatives if each.of_gradients)
    return tuple(Derivative(Phase.TANGENTS, "jvp", each.outputs, each.vectors) for each in second)
