"""How a library with PyTorch's API shows that it lacks a mode, wholly or for some calls."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import reduce
from typing import Any

from gradreport.results import Backend
from gradspec.backends import Outcome, registration
from gradspec.model.example import Example
from gradspec.model.facts import Phase
from gradspec.model.modes import Mode
from gradspec.model.observation import ErrorKind, Observation, Unsupported
from gradspec.model.program import Program

_NEEDS = {
    Mode.JVP: "autograd.forward_ad",
    Mode.JVP_JVP: "func.jvp",
    Mode.JVP_VJP: "func.jvp",
    Mode.VMAP: "func.vmap",
    Mode.CHECKPOINT: "utils.checkpoint",
}
_NO_TANGENT = "Trying to use forward AD with|forward AD is not|You must implement the jvp"
_NO_BATCH = (
    "Batching rule not implemented|does not yet have a batching rule|^vmap: "
    "|NYI: .* (vmap|batch rule)|not supported inside of vmap|vmap over .* isn't supported yet"
)
_LACKS = {
    Phase.TANGENTS: _NO_TANGENT,
    Phase.FORWARD_OVER_FORWARD: _NO_TANGENT,
    Phase.FORWARD_OVER_REVERSE: _NO_TANGENT,
    Phase.BATCHED_BACKWARD: _NO_BATCH,
    Phase.PER_SAMPLE: _NO_BATCH,
    Phase.THIRD_BACKWARD: "derivative for .* is not implemented",
}


def lacked_mode(backend: Backend, subject: Program | Example, torch: Any) -> Unsupported | None:
    mode = subject.mode if isinstance(subject, Example) else subject.way.mode
    if registration(backend.name).mode not in (None, mode):
        return Unsupported("the program has no tangent to judge")
    if mode is Mode.THIRD and backend.abilities and backend.abilities.order < 2:
        return Unsupported("its backward cannot be differentiated")
    path = _NEEDS[mode].split(".") if mode in _NEEDS else []
    if reduce(lambda owner, name: getattr(owner, name, None), path, torch) is None:
        return Unsupported(f"there is no torch.{_NEEDS[mode]}")
    return None


def with_lacks_told(outcome: Outcome) -> Outcome:
    if isinstance(outcome, Observation) and (raised := outcome.raised):
        words = _LACKS.get(raised.stage.phase)
        if words and re.search(words, raised.message):
            outcome.raised = replace(raised, error_kind=ErrorKind.UNSUPPORTED)
    return outcome
