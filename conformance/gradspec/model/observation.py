"""What a backend reports about a case. It holds facts, and no judgement of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from gradspec.model.arrays import Array
from gradspec.model.facts import OF_OUTPUTS, Aspect, Fact, Phase, Stage


class ErrorKind(Enum):
    """What an adapter recognises in an exception."""

    ORDINARY = "ordinary"
    STALE = "stale"  # The version check of SAVE-1.
    UNSUPPORTED = "unsupported"  # The backend says that it lacks this.
    MISTAKE = "mistake"  # The adapter's source code is wrong, and the framework is not at fault.


@dataclass(frozen=True)
class Raised:
    stage: Stage
    # The exception's class, then its bases.
    types: tuple[str, ...]
    message: str
    error_kind: ErrorKind = ErrorKind.ORDINARY
    # The reference says which rule it enforces.
    rule: str | None = None
    # False if the body ran as one function, and the error is only put at its last step.
    is_located: bool = True
    # Whether a compiler raised it, after the program had been traced.
    is_in_compiler: bool = False

    def __str__(self) -> str:
        return f"{self.types[0]}: {self.message}"


class Declared(NamedTuple):
    """A declared difference that the step at this position is subject to."""

    step: int
    reason: str
    # What the framework computes there, as PyTorch code.
    gives: str | None


class Pass(NamedTuple):
    """One of a program's derivatives, as code that sets `grads`."""

    phase: Phase
    lines: list[str]
    facts: list[Fact]


@dataclass(frozen=True, kw_only=True)
class Translation:
    """What was asked of a framework with an API of its own."""

    passes: list[Pass]
    # The shape and the dtype of each cotangent.
    results: dict[str, tuple[tuple[int, ...], str]]
    by_design: list[Declared] = field(default_factory=list)
    # Whether the reference refuses the last step. Only an adapter in Python sets it.
    is_refused: bool = False


@dataclass(frozen=True, kw_only=True)
class PythonSource(Translation):
    """A program as an adapter has spelt it."""

    buffers: list[str]
    # One for each of the program's steps.
    steps: list[str]
    # Follows the setup.
    tracking: list[str]
    # Follows the body, where the framework compiles it.
    compiled: list[str]
    # As the adapter declares them.
    to_numpy: str
    dtype_name: str | None


@dataclass(frozen=True, kw_only=True)
class Exchange(Translation):
    """A program as a request of the protocol."""

    # Its id is another in each run, and must not tell two observations apart.
    request: bytes = field(repr=False)
    # The tensors whose values it asks for.
    read: list[str]
    # The JavaScript that ran, if the backend has told. The passes then have their lines too.
    forward: list[str] = field(default_factory=list)

    def paths(self) -> dict[Fact, list[str | int]]:
        """Where each fact stands in a reply."""
        paths: dict[Fact, list[str | int]] = {}
        for key, aspect in (("values", Aspect.VALUE), ("values_after", Aspect.READBACK)):
            paths |= {Fact(aspect, name): [key, at] for at, name in enumerate(self.read)}
        for position, each in enumerate(self.passes):
            paths |= {fact: ["passes", position, at] for at, fact in enumerate(each.facts)}
        return paths


class ChangedState(NamedTuple):
    """A global setting that a case did not leave as it found it."""

    name: str
    # The expression that reads it, and what that gave.
    code: str
    before: object
    after: object


class Visible(NamedTuple):
    """A body that runs as one function hides its steps, and all but its inputs and results."""

    first_step: int
    tensors: tuple[str, ...]


@dataclass
class Observation:
    """A program's facts, up to where it raised."""

    facts: dict[Fact, Array | bool] = field(default_factory=dict)
    raised: Raised | None = None
    left_changed: ChangedState | None = None
    # Whether it went through a transform, which need not refuse what, when or as eager mode does.
    is_transformed: bool = False
    visible: Visible | None = None
    # Whether PyTorch's own autograd ran, whose words for each refusal are known.
    is_pytorch: bool = False
    # Whether it ran on a device other than the CPU, whose kernels have algorithms of their own.
    is_on_device: bool = False
    translation: Translation | None = None
    # What the backend was not asked, or has no way to show. Any other missing fact is wrong.
    omitted: set[Aspect] = field(default_factory=set)

    def value_like(self, derivative: Fact) -> Array | bool | None:
        """The value that has a derivative's shape and dtype. An output's is its last one."""
        last = self.facts.get(Fact(Aspect.READBACK, derivative.subject))
        if derivative.aspect in OF_OUTPUTS and last is not None:
            return last
        return self.facts.get(Fact(Aspect.VALUE, derivative.subject))


@dataclass(frozen=True)
class ExampleOutcome:
    """How an example of the spec ended. The code of `raised.stage` is the line."""

    raised: Raised | None = None
    # Of a failed `assert actual == expected`.
    expected: str | None = None
    actual: str | None = None
    left_changed: ChangedState | None = None


@dataclass(frozen=True)
class Unsupported:
    """The case needs something that the backend is declared not to have."""

    reason: str


@dataclass(frozen=True)
class Crash:
    """The backend's process died or hung."""

    reason: str
    hung: bool = False
    translation: Translation | None = None
