"""The first program that a backend gets. One that cannot run it is not worth a whole suite."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from gradspec.backends import Outcome
from gradspec.model.facts import OF_SECOND_ORDER
from gradspec.model.observation import Crash, ErrorKind, Observation, Unsupported
from gradspec.model.program import Form, Program, Ref, Step

_STEPS = (Step("mul", Form.OPERATOR, (Ref("x"), 2), result="y"),)


def doubling(dtypes: Collection[str]) -> Program:
    ones = np.ones(2, np.float32 if "float32" in dtypes else np.float64)
    return Program(
        buffers={"x": ones},
        setup=(),
        inputs=("x",),
        tracked=("x",),
        body=_STEPS,
        outputs=("y",),
        after=(),
    ).with_vectors({"y": ones}, {"x": ones})


def complaint(outcome: Outcome) -> str | None:
    """Wrong numbers are for the suite to find, and so is trouble with second gradients."""
    if isinstance(outcome, Crash | Unsupported):
        return f"cannot run `x * 2`: {outcome.reason}"
    assert isinstance(outcome, Observation)
    raised = outcome.raised
    if raised is None or raised.stage.phase in OF_SECOND_ORDER:
        return None
    whose = ", by a mistake in its adapter" * (raised.error_kind is ErrorKind.MISTAKE)
    return (
        f"cannot {'run' if raised.stage.is_forward else 'differentiate'} `x * 2`{whose}: {raised}"
    )
