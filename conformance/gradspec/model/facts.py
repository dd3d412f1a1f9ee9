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
    TANGENT = "tangent"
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
    Aspect.TANGENT: "the tangent of {}",
    Aspect.RETURNS_TARGET: "the write returns {} itself",
    Aspect.VERSION_ROSE: "the write raises the version of {}",
}
# For those that make a claim: what is read to learn whether it holds.
_NOUNS = {
    Aspect.REQUIRES_GRAD: "whether {} requires grad",
    Aspect.SHARES_MEMORY: "where the memory of {} is",
    Aspect.VERSION_ROSE: "the version of {}",
}

FIRST_ORDER = (Aspect.GRADIENT, Aspect.RECORDED_GRADIENT)
SECOND_ORDER = (Aspect.SECOND_GRADIENT, Aspect.COTANGENT_GRADIENT)
AFTER_BACKWARD = (Aspect.KEPT, Aspect.COTANGENT_KEPT)
DERIVATIVES = (*FIRST_ORDER, *SECOND_ORDER, Aspect.TANGENT)


class Fact(NamedTuple):
    aspect: Aspect
    subject: str
    # For facts about a write: its position among the program's steps.
    step: int | None = None
    # For facts about two tensors: the second. For a further copy that a subclass holds: its number.
    other: str | None = None

    @property
    def counterpart(self) -> Fact:
        """The reference's fact that must equal this one.

        Backward is linear in the cotangent, so its gradient by the cotangent is the tangent.
        """
        is_tangent = self.aspect is Aspect.TANGENT
        return self._replace(aspect=Aspect.COTANGENT_GRADIENT) if is_tangent else self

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
    TANGENTS = "reading the tangents"
    BACKWARD = "backward"
    RECORDED_BACKWARD = "backward with create_graph"
    SECOND_BACKWARD = "the second backward"

    __hash__ = object.__hash__

    @property
    def and_later(self) -> list[Phase]:
        return list(Phase)[list(Phase).index(self) :]


# What each phase that differentiates shows.
SHOWN_BY = {
    Phase.TANGENTS: (Aspect.TANGENT,),
    Phase.BACKWARD: (Aspect.GRADIENT, *AFTER_BACKWARD),
    Phase.RECORDED_BACKWARD: (Aspect.RECORDED_GRADIENT,),
    Phase.SECOND_BACKWARD: SECOND_ORDER,
}
# A backend that differentiates only once does not get this far.
OF_SECOND_ORDER = (Phase.RECORDED_BACKWARD, Phase.SECOND_BACKWARD)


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
