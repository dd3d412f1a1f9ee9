"""What is compared about a program, and the stages at which a program can raise."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Aspect(Enum):
    VALUE = "value"
    REQUIRES_GRAD = "requires_grad"
    SHARES_MEMORY = "shares_memory"
    READBACK = "readback"
    UNTOUCHED = "untouched"
    GRADIENT = "gradient"
    KEPT = "kept"
    COTANGENT_KEPT = "cotangent_kept"
    RECORDED_GRADIENT = "recorded_gradient"
    SECOND_GRADIENT = "second_gradient"
    COTANGENT_GRADIENT = "cotangent_gradient"
    THIRD_GRADIENT = "third_gradient"
    PRIMAL = "primal"
    TANGENT = "tangent"
    SECOND_TANGENT = "second_tangent"
    GRADIENT_TANGENT = "gradient_tangent"
    BATCHED_GRADIENT = "batched_gradient"
    SAMPLE_GRADIENT = "sample_gradient"
    ACCUMULATED_GRADIENT = "accumulated_gradient"
    PARTIAL_GRADIENT = "partial_gradient"
    UNREACHED = "unreached"
    RETURNS_TARGET = "returns_target"
    VERSION_ROSE = "version_rose"

    __hash__ = object.__hash__  # Facts are keys, and `Enum` hashes slowly.


# Each names a tensor, or makes a claim about the subject.
_PHRASES = {
    Aspect.VALUE: "the value of {}",
    Aspect.REQUIRES_GRAD: "{} requires grad",
    Aspect.SHARES_MEMORY: "{} shares memory with {}",
    Aspect.READBACK: "the value of {} after the last write",
    Aspect.UNTOUCHED: "the value of {} after a refused write",
    Aspect.GRADIENT: "the gradient of {}",
    Aspect.KEPT: "the value of {} after backward",
    Aspect.COTANGENT_KEPT: "the cotangent of {} after backward",
    Aspect.RECORDED_GRADIENT: "the gradient of {} in a second pass, with create_graph",
    Aspect.SECOND_GRADIENT: "the second gradient of {}",
    Aspect.COTANGENT_GRADIENT: "the second gradient of the cotangent of {}",
    Aspect.THIRD_GRADIENT: "the third gradient of {}",
    Aspect.PRIMAL: "the value of {} beside its derivative",
    Aspect.TANGENT: "the tangent of {}",
    Aspect.SECOND_TANGENT: "the second tangent of {}",
    Aspect.GRADIENT_TANGENT: "the tangent of the gradient of {}",
    Aspect.BATCHED_GRADIENT: "the gradient of {} for one of a batch of cotangents",
    Aspect.SAMPLE_GRADIENT: "the gradient of {} for one of a batch of samples",
    Aspect.ACCUMULATED_GRADIENT: "the .grad of {} after two passes",
    Aspect.PARTIAL_GRADIENT: "the gradient of {} in a partial pass",
    Aspect.UNREACHED: "the gradient of {} is None",
    Aspect.RETURNS_TARGET: "the write returns {} itself",
    Aspect.VERSION_ROSE: "the write raises the version of {}",
}
# For those that make a claim: what is read to learn whether it holds.
_NOUNS = {
    Aspect.REQUIRES_GRAD: "whether {} requires grad",
    Aspect.SHARES_MEMORY: "where the memory of {} is",
    Aspect.VERSION_ROSE: "the version of {}",
}

VALUES = (Aspect.VALUE, Aspect.KEPT, Aspect.READBACK, Aspect.PRIMAL)
FIRST_ORDER = (
    Aspect.GRADIENT,
    Aspect.RECORDED_GRADIENT,
    Aspect.BATCHED_GRADIENT,
    Aspect.SAMPLE_GRADIENT,
    Aspect.ACCUMULATED_GRADIENT,
    Aspect.PARTIAL_GRADIENT,
)
# `func.grad` records its backward too.
RECORDED_FIRST_ORDER = (Aspect.RECORDED_GRADIENT, Aspect.SAMPLE_GRADIENT)
SECOND_ORDER = (Aspect.SECOND_GRADIENT, Aspect.COTANGENT_GRADIENT)
HIGHER_ORDER = (
    *SECOND_ORDER,
    Aspect.THIRD_GRADIENT,
    Aspect.SECOND_TANGENT,
    Aspect.GRADIENT_TANGENT,
)
AFTER_BACKWARD = (Aspect.KEPT, Aspect.COTANGENT_KEPT)
# No backward formula takes part in these.
FORWARD_ONLY = (Aspect.TANGENT, Aspect.SECOND_TANGENT)
TANGENTS = (*FORWARD_ONLY, Aspect.GRADIENT_TANGENT)
# The derivatives that are shaped like an output. The others are shaped like what they are taken by.
OF_OUTPUTS = (Aspect.COTANGENT_GRADIENT, *FORWARD_ONLY)
DERIVATIVES = (*FIRST_ORDER, *HIGHER_ORDER, Aspect.TANGENT)


class Fact(NamedTuple):
    aspect: Aspect
    subject: str
    # For facts about a write: its position among the program's steps.
    step: int | None = None
    # For facts about two tensors: the second. For a further copy that a subclass holds: its number.
    other: str | None = None

    def of_copy(self, number: int) -> Fact:
        return self._replace(other=f"#{number}")

    @property
    def is_of_a_copy(self) -> bool:
        return bool(self.other and self.other.startswith("#"))

    @property
    def noun(self) -> str:
        return _NOUNS.get(self.aspect, _PHRASES[self.aspect]).format(self.subject, self.other)

    def __str__(self) -> str:
        return _PHRASES[self.aspect].format(self.subject, self.other)


class Phase(Enum):
    """In the order in which they run."""

    SETUP = "making the inputs"
    BODY = "forward"
    AFTER = "the writes after forward"
    TANGENTS = "forward mode"
    FORWARD_OVER_FORWARD = "forward over forward"
    FORWARD_OVER_REVERSE = "forward over reverse"
    BATCHED_BACKWARD = "backward with a batch of cotangents"
    PER_SAMPLE = "forward and backward under vmap"
    ACCUMULATION = "backward into .grad"
    PARTIAL_BACKWARD = "a partial backward"
    BACKWARD = "backward"
    RECORDED_BACKWARD = "backward with create_graph"
    SECOND_BACKWARD = "the second backward"
    THIRD_BACKWARD = "the third backward"

    __hash__ = object.__hash__

    @property
    def and_later(self) -> list[Phase]:
        return list(Phase)[list(Phase).index(self) :]


# What each phase that differentiates shows.
SHOWN_BY = {
    Phase.TANGENTS: (Aspect.TANGENT, Aspect.PRIMAL),
    Phase.FORWARD_OVER_FORWARD: (*FORWARD_ONLY, Aspect.PRIMAL),
    Phase.FORWARD_OVER_REVERSE: (Aspect.GRADIENT_TANGENT,),
    Phase.BATCHED_BACKWARD: (Aspect.BATCHED_GRADIENT,),
    Phase.PER_SAMPLE: (Aspect.SAMPLE_GRADIENT, Aspect.PRIMAL),
    Phase.ACCUMULATION: (Aspect.ACCUMULATED_GRADIENT, *AFTER_BACKWARD),
    Phase.PARTIAL_BACKWARD: (Aspect.PARTIAL_GRADIENT, Aspect.UNREACHED),
    Phase.BACKWARD: (Aspect.GRADIENT, *AFTER_BACKWARD),
    Phase.RECORDED_BACKWARD: (Aspect.RECORDED_GRADIENT,),
    Phase.SECOND_BACKWARD: SECOND_ORDER,
    Phase.THIRD_BACKWARD: (Aspect.THIRD_GRADIENT,),
}
# A backend whose backward cannot be recorded does not get this far.
OF_SECOND_ORDER = (Phase.RECORDED_BACKWARD, Phase.SECOND_BACKWARD)
OF_HIGHER_ORDER = (*OF_SECOND_ORDER, Phase.THIRD_BACKWARD)
# In these a backward formula runs for the first time.
OF_FIRST_BACKWARD = (
    Phase.FORWARD_OVER_REVERSE,
    Phase.BATCHED_BACKWARD,
    Phase.PER_SAMPLE,
    Phase.ACCUMULATION,
    Phase.PARTIAL_BACKWARD,
    Phase.BACKWARD,
)


class Stage(NamedTuple):
    phase: Phase
    # For one of the program's steps: its position among them, and its code.
    step: int | None = None
    code: str = ""
    # Set if that step or phase is over, and this fact was being read.
    read: Fact | None = None

    @property
    def is_forward(self) -> bool:
        return self.phase not in SHOWN_BY

    def has_reached(self, step: int) -> bool:
        return not self.is_forward if self.step is None else self.step >= step

    def __str__(self) -> str:
        if self.read:
            return f"reading {self.read.noun}"
        return f"`{self.code}`" if self.code else self.phase.value
