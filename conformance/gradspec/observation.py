"""What a backend reports about a case. It holds facts, and no judgement of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from refgrad.dtypes import Array


class Aspect(Enum):
    """What a fact is about. Each value names a tensor or makes a claim about the subject."""

    VALUE = "the value of {}"
    REQUIRES_GRAD = "{} requires grad"
    SHARES_MEMORY = "{} shares memory with {}"
    READBACK = "the value of {} after the last write"
    UNTOUCHED = "the value of {} after a refused write"
    GRADIENT = "the gradient of {}"
    KEPT = "the value of {} after backward"
    COTANGENT_KEPT = "the cotangent of {} after backward"
    RECORDED_GRADIENT = "the gradient of {} in a second pass, with create_graph"
    SECOND_GRADIENT = "the second gradient of {}"
    COTANGENT_GRADIENT = "the second gradient of the cotangent of {}"
    TANGENT = "the tangent of {}"
    RETURNS_TARGET = "the write returns {} itself"
    VERSION_ROSE = "the write raises the version of {}"


FIRST_ORDER = (Aspect.GRADIENT, Aspect.RECORDED_GRADIENT)
SECOND_ORDER = (Aspect.SECOND_GRADIENT, Aspect.COTANGENT_GRADIENT)
AFTER_BACKWARD = (Aspect.KEPT, Aspect.COTANGENT_KEPT)
DERIVATIVES = (*FIRST_ORDER, *SECOND_ORDER, Aspect.TANGENT)


class Fact(NamedTuple):
    aspect: Aspect
    subject: str
    # For facts about a write: its position among the program's steps.
    step: int | None = None
    # For facts about two tensors: the second.
    other: str | None = None

    @property
    def counterpart(self) -> Fact:
        """The reference's fact that must equal this one.

        Backward is linear in the cotangent, so its gradient by the cotangent is the tangent.
        """
        is_tangent = self.aspect is Aspect.TANGENT
        return self._replace(aspect=Aspect.COTANGENT_GRADIENT) if is_tangent else self

    def __str__(self) -> str:
        return str(self.aspect.value.format(self.subject, self.other))


class Nature(Enum):
    """What an adapter recognises in an exception."""

    ORDINARY = "ordinary"
    STALE = "stale"  # The version check of SAVE-1.
    UNSUPPORTED = "unsupported"  # The backend says that it lacks this.
    MISTAKE = "mistake"  # The adapter's source code is wrong, and the framework is not at fault.


@dataclass(frozen=True)
class Raised:
    # The position of the step. The three backward passes follow the last step.
    stage: int
    # The exception's class, then its bases.
    types: tuple[str, ...]
    message: str
    nature: Nature = Nature.ORDINARY
    # The reference says which rule it enforces.
    rule: str | None = None
    # False if the body ran as one function, and the error is only put at its last step.
    is_located: bool = True
    # Whether a compiler raised it, after the program had been traced.
    is_in_compiler: bool = False

    def __str__(self) -> str:
        return f"{self.types[0]}: {self.message}"


class Declared(NamedTuple):
    """A declared difference that the step at `stage` is subject to."""

    stage: int
    reason: str
    # What the framework computes there, as PyTorch code.
    gives: str | None


@dataclass(frozen=True)
class Translation:
    """A program as source code for a framework with an API of its own."""

    buffers: list[str]
    # One for each of the program's steps.
    steps: list[str]
    # Follows the setup.
    tracking: list[str]
    # Each follows the tracking, and leaves gradients in `grads`. Empty if they are not taken.
    first: list[str]
    second: list[str]
    # As the adapter declares them.
    to_numpy: str
    dtype_name: str | None
    # The shape and the dtype of each cotangent.
    results: dict[str, tuple[tuple[int, ...], str]]
    by_design: list[Declared]
    # Whether the reference refuses the last step.
    is_refused: bool


class ChangedState(NamedTuple):
    """A global setting that a case did not leave as it found it."""

    name: str
    # The expression that reads it, and what that gave.
    code: str
    before: object
    after: object


@dataclass
class Observation:
    """A program's facts, up to where it raised."""

    facts: dict[Fact, Array | bool] = field(default_factory=dict)
    raised: Raised | None = None
    left_changed: ChangedState | None = None
    # Whether it went through a transform, which need not refuse what, when or as eager mode does.
    is_transformed: bool = False
    # Whether the body ran as one function, which only its inputs and results outlive.
    is_one_function: bool = False
    # Whether PyTorch's own autograd ran, whose words for each refusal are known.
    is_pytorch: bool = False
    translation: Translation | None = None
    # What the backend was not asked, or has no way to show. Any other missing fact is wrong.
    omitted: set[Aspect] = field(default_factory=set)


@dataclass(frozen=True)
class ExampleOutcome:
    """How an example of the spec ended. `raised.stage` is the line, counted from 1."""

    raised: Raised | None = None
    # Of a failed `assert actual == expected`.
    expected: str | None = None
    actual: str | None = None
    left_changed: ChangedState | None = None


@dataclass(frozen=True)
class Lacking:
    """The case needs something that the backend is declared not to have."""

    reason: str


@dataclass(frozen=True)
class Crash:
    """The backend's process died or hung."""

    reason: str
    hung: bool = False
    translation: Translation | None = None
