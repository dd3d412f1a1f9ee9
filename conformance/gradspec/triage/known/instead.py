"""The kinds of thing that PyTorch gives in place of the right answer."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.facts import Aspect, Phase
from gradspec.triage.known.call import Call, Formula


@dataclass(frozen=True)
class Raises:
    # `BODY` is the step itself.
    phase: Phase
    # A regular expression that the message contains.
    words: str

    def is_said_in(self, message: str) -> bool:
        return bool(re.search(self.words, message))


@dataclass(frozen=True)
class Accepts:
    """It runs a call that this rule refuses."""

    rule: str


@dataclass(frozen=True)
class Crashes:
    """Its process dies. A hang is not that."""


@dataclass(frozen=True)
class TracksItsTarget:
    """The target requires grad afterwards, and so do the tensors that share its memory."""


@dataclass(frozen=True)
class DetachesItsResult:
    """The result does not require grad."""


@dataclass(frozen=True)
class OtherVersion:
    """A write to an operand or a result raises its version, or that of another, or does not."""

    has_risen: bool


@dataclass(frozen=True)
class Computes:
    """It gives what the program gives with `formula` in place of the step.

    One that returns `None` has only prepared the operands, and the step then runs as it is.
    """

    formula: Formula
    # Set where the other facts come from a run without the fault.
    only: tuple[Aspect, ...] = ()
    # Set where chance spares some elements.
    is_patchy: bool = False


@dataclass(frozen=True)
class Differentiates(Computes):
    """The same for a fault of backward alone. Forward mode has formulas of its own."""


@dataclass(frozen=True)
class ReadsGarbage(Computes):
    """The formula uses `call.garbage`. The elements that depend on it may hold anything."""


@dataclass(frozen=True)
class SpoilsItsMemory(ReadsGarbage):
    """So does all of the target's memory, after this write and after each later one."""


@dataclass(frozen=True)
class Overflows(ReadsGarbage):
    """The same, but those elements can only be NaN or infinite."""

    # Whether they can be zero too.
    or_vanishes: bool = False

    def may_give(self, values: Array) -> Array:
        return np.asarray(~np.isfinite(values) | (self.or_vanishes & (values == 0)))


@dataclass(frozen=True)
class Vanishes(Overflows):
    """Those elements can only be zero."""

    def may_give(self, values: Array) -> Array:
        return np.asarray(values == 0)


@dataclass(frozen=True)
class MixesSamples(Computes):
    """The formula uses the other samples of the batch, as they are without any fault."""


@dataclass(frozen=True)
class OtherDtype:
    """Its facts of these aspects have the right numbers, in an operand's or the promoted dtype."""

    aspects: tuple[Aspect, ...]
    # Set where only some of the entry's calls do that.
    when: Callable[[Call], bool] | None = None


@dataclass(frozen=True)
class GivesNaN:
    """These facts about the step's own result are NaN."""

    aspects: tuple[Aspect, ...]


@dataclass(frozen=True)
class OtherShape:
    """Its facts of this aspect have the right elements in another shape."""

    aspect: Aspect


@dataclass(frozen=True)
class SkipsTheHook:
    """The gradient by the hook's own tensor is that from before its hooks."""


@dataclass(frozen=True)
class Within:
    """Its facts of these aspects are off by at most `bound(call, sizes of the right elements)`.

    Among values, that holds only for those of the step's own result.
    """

    aspects: tuple[Aspect, ...]
    bound: Callable[[Call, Array], Array | float]


@dataclass(frozen=True)
class FallsShort:
    """Its facts of these aspects are a part of the right ones: `share(call, their sizes)` of
    them, to within a factor of 2.5.
    """

    aspects: tuple[Aspect, ...]
    share: Callable[[Call, Array], Any]


Instead = (
    Raises
    | Accepts
    | Crashes
    | TracksItsTarget
    | DetachesItsResult
    | OtherVersion
    | Computes
    | OtherDtype
    | GivesNaN
    | OtherShape
    | SkipsTheHook
    | Within
    | FallsShort
)
