"""Cases of calls that are made from an operator's described ones, and vary along few axes."""

from __future__ import annotations

from collections.abc import Iterator

from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.further.arguments import with_other_arguments
from gradspec.cases.operators.further.extremes import at_extreme_values
from gradspec.cases.operators.further.large import at_large_sizes
from gradspec.cases.operators.further.traits import Further
from refgrad.registry import Declaration


def further_cases(operator: Declaration) -> Iterator[Further]:
    for cases in (with_other_arguments, at_extreme_values, at_large_sizes):
        yield from cases(operator, DESCRIPTIONS[operator.name])
