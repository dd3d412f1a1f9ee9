"""The first program that a backend gets. One that cannot run it is not worth a whole suite."""

from __future__ import annotations

import numpy as np

from ..observation import Crash, Lacking, Observation
from ..program import Form, Program, Ref, Step
from . import Outcome

_ONES = np.ones(2, np.float32)
DOUBLING = Program(
    buffers={"x": _ONES},
    setup=(),
    inputs=("x",),
    tracked=("x",),
    body=(Step("mul", Form.OPERATOR, (Ref("x"), 2), result="y"),),
    outputs=("y",),
    after=(),
    cotangents={"y": _ONES},
    directions={"x": _ONES},
)


def complaint(outcome: Outcome) -> str | None:
    """Wrong numbers are for the suite to find, and so is trouble with second gradients."""
    if isinstance(outcome, Crash | Lacking):
        return f"cannot run `x * 2`: {outcome.reason}"
    assert isinstance(outcome, Observation)
    raised = outcome.raised
    if raised is None or raised.stage > len(DOUBLING.steps):
        return None
    return f"cannot {'differentiate' if raised.stage else 'run'} `x * 2`: {raised}"
