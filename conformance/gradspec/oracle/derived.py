"""Works out forward mode and batches from backward passes, so that no operator needs more.

Backward is linear in the cotangents, so its gradient by them is the tangent. The sample of a batch
that is judged is the program itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import refgrad
from gradspec.eager.observer import Observer
from gradspec.model.derivatives import Derivative
from gradspec.model.facts import Phase
from gradspec.model.functional import WRITERS
from gradspec.model.program import Program
from gradspec.model.vectors import Arrays, Role, Vectors, cotangent_moves, others
from refgrad.tensors import Tensor

Tensors = Sequence[Tensor | None]
# Whether the running pass stands in for forward mode. Known failures tell the two apart by it.
IS_FOR_TANGENTS = ContextVar("is_for_tangents", default=False)
# Whether it differentiates an earlier pass, as an outer transform does.
IS_OUTER = ContextVar("is_outer", default=False)


class Deriver(Observer):
    _leaves: list[Tensor] | None = None

    def make_inputs(self, program: Program) -> None:
        super().make_inputs(program)
        # A known wrong formula may give their names to other tensors.
        self._leaves = [self.scope.tensors[name] for name in program.tracked]

    def names_for_passes(self, program: Program) -> dict[str, Any]:
        return self.scope.globals | self.scope.tensors

    def take(self, program: Program, derivative: Derivative, names: dict[str, Any]) -> None:
        if derivative.phase not in WRITERS:
            super().take(program, derivative, names)
        elif derivative.phase is Phase.PER_SAMPLE and "grads" in names:
            names["grads"] = [*names["grads"], *map(names.get, program.cotangents)]
        else:
            names["grads"] = self._derived(program, derivative.phase)

    def _made(self, arrays: Arrays, role: Role = Role.LIKE) -> list[Tensor]:
        return list(self.tensors_for(Vectors(arrays, role)))

    def _derived(self, program: Program, phase: Phase) -> Tensors:
        tensors = self.scope.tensors
        outputs = [tensors[name] for name in program.cotangents]
        inputs = self._leaves or [tensors[name] for name in program.tracked]
        cotangents = self._made(program.cotangents, Role.COTANGENT)
        if phase in (Phase.BATCHED_BACKWARD, Phase.PER_SAMPLE):
            gradients = _backward(outputs, inputs, cotangents)
            return [*gradients, *outputs * (phase is Phase.PER_SAMPLE)]
        directions = self._made(program.directions)
        first = _backward if phase is Phase.FORWARD_OVER_REVERSE else _for_tangents
        gradients = first(outputs, inputs, _tracked(cotangents), create_graph=True)
        if phase is Phase.TANGENTS:
            return [*_for_tangents(gradients, cotangents, directions), *outputs]
        if phase is Phase.FORWARD_OVER_FORWARD:
            both = _outer(gradients, inputs + cotangents, directions, create_graph=True)
            again = self._made(others(program.directions))
            second = _for_tangents(both[: len(inputs)], cotangents, again)
            return [*second, *both[len(inputs) :], *outputs]
        weights = _tracked(self._made(program.directions))
        both = _outer(gradients, inputs + cotangents, weights, create_graph=True)
        moves = directions + self._made(cotangent_moves(program), Role.COTANGENT)
        return _for_tangents(both, weights, moves)


def _setting(switch: ContextVar[bool], run: Callable[..., Tensors]) -> Callable[..., Tensors]:
    def switched(*arguments: Any, **options: Any) -> Tensors:
        token = switch.set(True)
        try:
            return run(*arguments, **options)
        finally:
            switch.reset(token)

    return switched


def _tracked(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [each.requires_grad_() for each in tensors]


def _backward(
    outputs: Tensors, by: list[Tensor], vectors: list[Tensor], *, create_graph: bool = False
) -> Tensors:
    pairs = [
        (y, v) for y, v in zip(outputs, vectors, strict=True) if y is not None and y.requires_grad
    ]
    if not pairs:
        return [None] * len(by)
    ys, vs = zip(*pairs, strict=True)
    return refgrad.autograd.grad(ys, by, vs, True, create_graph, allow_unused=True)


_for_tangents = _setting(IS_FOR_TANGENTS, _backward)
_outer = _setting(IS_OUTER, _for_tangents)
