"""What the check of each mode starts from, and how it tells a lack from a fault."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gradspec.blackbox import effects
from gradspec.blackbox.examination import Examination, error_of
from gradspec.blackbox.faults import Fault
from gradspec.blackbox.refusals import is_lack
from gradspec.blackbox.sizes import Sizes
from gradspec.blackbox.tensors import like, read
from gradspec.blackbox.trial import Point, Trial, Use
from gradspec.blackbox.truth import Truth


class Inquiry:
    """`truth` is that of the example. With `has_vjp`, the variations of `vjp` run anyway."""

    def __init__(
        self, known: Examination, point: Point, truth: Truth, sizes: Sizes, *, has_vjp: bool
    ) -> None:
        self.subject, self.truth, self.sizes, self.has_vjp = known.subject, truth, sizes, has_vjp
        self.examination = known.of(self.subject)
        # A mode gets the same numbers, whichever others are asked for.
        self.examination.rng = np.random.default_rng(1)
        like_those: dict[Any, Any] = {**point.directions, **point.cotangents}
        self.point = replace(
            point,
            directions={name: self._fitted(name, e) for name, e in point.directions.items()},
            outer={k: self._fitted(k, self.examination.uneven(e)) for k, e in like_those.items()},
        )

    def _fitted(self, key: Any, direction: Any) -> Any:
        """What a function makes of a symmetric matrix's other directions is a convention."""
        domain = self.subject.domains.get(key)
        if domain is None or not domain.is_matrix:
            return direction
        return like(direction, domain.fitted(read(direction)))

    def leave(self, name: str, why: str) -> bool:
        """Returns False, for what was not judged."""
        self.examination.account.unjudged.append(f"{name}: {why}")
        return False

    def attempt(self, use: Use) -> Trial | None:
        return self.unless_lacking(self.examination.run(self.point, use))

    def unless_lacking(self, trial: Trial, *, is_strided: bool = False) -> Trial | None:
        """Forward may refuse strides in any words."""
        effects.require_no_write(trial)
        if not trial.error:
            return trial
        if not (is_lack(trial.error) or (is_strided and trial.stage == "forward")):
            raise Fault(trial, "OP-3", error_of(trial)) from trial.error
        self.examination.leave(trial, error_of(trial))
        return None

    def agrees(self, trial: Trial, truth: Truth, *, may_redraw: bool = False) -> bool:
        """Whether it was judged. `may_redraw` is for a transform, which may pick other kernels."""
        fault = truth.fault_in(trial)
        if fault and may_redraw and self.examination.is_random and truth.fault_in(trial, range(1)):
            self.examination.leave(trial, "the values, as it may get other random numbers")
            return False
        if fault:
            raise fault
        return True

    def compare(self, trial: Trial | None, truth: Truth, *, may_redraw: bool = False) -> bool:
        """As `agrees`, for a variation that is judged by nothing else."""
        if not (trial and self.agrees(trial, truth, may_redraw=may_redraw)):
            return False
        highest = [each for each in trial.seen if each.order == trial.use.order]
        if truth.unjudged.issuperset(highest):
            self.examination.leave(trial, "each result: at a kink, not finite, or lost in rounding")
            return False
        self.examination.account.variations += 1
        return True
