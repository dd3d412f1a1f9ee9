"""How much of a user's code a check judged, and why that can be too little for a pass."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from gradreport.results import CaseResult
from gradspec.backends import Outcome
from gradspec.checker.recording import Recording
from gradspec.model.arrays import wide
from gradspec.model.facts import FIRST_ORDER, HIGHER_ORDER, Aspect
from gradspec.model.observation import Observation

_BY_ORDER = {1: (*FIRST_ORDER, Aspect.TANGENT, Aspect.GRADIENT_TANGENT), 2: HIGHER_ORDER}
_JUDGED = ("values, but no gradients", "values and gradients, but no second gradients")


@dataclass(frozen=True)
class Coverage:
    # The highest order of the derivatives that were compared.
    order: int
    # The facts of the whole, and the steps alone, that were not judged.
    unjudged: tuple[str, ...] = ()
    # What is not wrong, but worth knowing.
    notes: tuple[str, ...] = ()
    # For a function: how many ways to use it were judged.
    variations: int = 0
    # What is likely a mistake.
    warnings: tuple[str, ...] = ()
    # False for a function without a reference, whose values can only be consistent.
    has_values: bool = True
    # The ways to differentiate that were judged.
    modes: tuple[str, ...] = ()

    def __str__(self) -> str:
        judged = _JUDGED[self.order] if self.order < 2 else "values, gradients and second gradients"
        judged = judged if self.has_values else re.sub("^values(,| and) ", "", judged)
        lines = [f"Judged {judged}{f', in {self.variations} variations' * bool(self.variations)}."]
        lines += [f"Modes: {', '.join(self.modes)}"] * (self.modes not in ((), ("vjp",)))
        lines += [f"Warning: {each}" for each in self.warnings]
        lines += [f"Note: {each}" for each in self.notes]
        return "\n".join(lines + [f"Not judged: {each}" for each in self.unjudged])


def compares(order: int, outcome: Outcome, result: CaseResult) -> bool:
    """Whether at least one element of a derivative of that order was judged."""
    facts = outcome.facts if isinstance(outcome, Observation) else {}
    return any(
        fact.aspect in _BY_ORDER[order] and str(fact) not in (result.unjudged or ())
        for fact, value in facts.items()
        if not fact.is_of_a_copy and np.isfinite(wide(value)).any()
    )


def shortfall(recording: Recording, outcome: Outcome | None, order: int) -> str | None:
    """Why less was judged than a pass takes."""
    if order >= recording.least_order:
        return None
    raised = outcome.raised if isinstance(outcome, Observation) else None
    if raised:
        cause = f"the code is refused, as the rules allow: {raised}"
    elif recording.error:
        cause = recording.error
    elif order == recording.order_of_boxes:
        cause = "a step that was checked as a black box has none"
    elif not recording.tracked:
        cause = "no input or parameter requires grad; call requires_grad_() on one, or set order=0"
    elif not recording.outputs:
        cause = "the code returns no tensor, alone or in a tuple, list, dict or dataclass"
    elif not recording.cotangents:
        cause = "no output depends on an input that requires grad, but through detach or no_grad"
    else:
        cause = "each is empty, not finite, lost in rounding, or not given by the backend"
    return "; ".join([f"no {'second ' * order}gradient was compared: {cause}", *recording.warnings])
