"""A tensor that noise moves far is in effect not judged. That must not befall ordinary values."""

import numpy as np
import pytest

from gradspec.judging.expectation import Expectation
from refgrad.registry import OPERATORS


@pytest.mark.parametrize("op", OPERATORS)
def test_ordinary_values_are_judged_to_nine_digits(cases, op):
    for case in cases(f"ops/{op}/*/plain")[:3]:
        expectation = Expectation(case.subject)
        if expectation.precision.eps > 1e-15:
            continue
        for fact, values in expectation.facts.items():
            if isinstance(values, np.ndarray):
                scale = np.abs(values.astype(float)).max(initial=1, where=np.isfinite(values))
                assert expectation.spread(fact) < 1e-9 * scale, (case.id, str(fact))
