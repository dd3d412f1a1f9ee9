"""Finds the step at which a gradient stops being finite."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from gradspec.eager.observer import Observer
from gradspec.eager.scope import Scope
from gradspec.model.arrays import wide
from gradspec.model.program import Program, Step
from gradspec.oracle.audit import Audit, auditing
from gradspec.oracle.scope import ReferenceScope
from refgrad.engine import propagate
from refgrad.graph import Edge
from refgrad.tensors import Tensor


def first_to_overflow(program: Program, suspects: Sequence[Step]) -> Step:
    """The earliest step whose backward turns finite gradients into ones that are not."""
    scope = ReferenceScope()
    Observer(scope).make_inputs(program)
    links = []
    with auditing(Audit(seeks_kinks=False)):
        for step in program.body:
            before = _edges(scope, step.operands)
            scope.run(step)
            links.append((step, before, _edges(scope, step.results + step.targets)))
        roots = [
            (edge, scope.tensor(values).expand(scope.tensors[name].shape))
            for name, values in program.cotangents.items()
            for edge in _edges(scope, [name])
        ]
        reached = _gradients(roots, {e for _, before, after in links for e in before + after})
        for step, before, after in links:
            given = [(each, reached[each]) for each in after if each in reached]
            is_cause = _is_lost([reached.get(e) for e in before]) and not _is_lost(
                dict(given).values()
            )
            if (
                is_cause
                and any(step is e for e in suspects)
                and _is_lost(_gradients(given, set(before)).values())
            ):
                return step
    return suspects[-1]


def _edges(scope: Scope, names: Sequence[str]) -> list[Edge]:
    return [edge for name in names if (edge := scope.tensors[name].gradient_edge())]


def _gradients(roots: Sequence[tuple[Edge, Tensor]], edges: set[Edge]) -> dict[Edge, Tensor]:
    return propagate(roots, edges, retain_graph=True, create_graph=False)


def _is_lost(gradients: Iterable[Tensor | None]) -> bool:
    return any(e is not None and not np.isfinite(wide(e.array)).all() for e in gradients)
