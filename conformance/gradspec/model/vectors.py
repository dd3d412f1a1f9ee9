"""The arrays that a pass is given. All follow from the program's own, so edits carry over."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from gradspec.model.arrays import Array, is_complex, is_floating
from gradspec.model.dataflow import SEES_STRIDES, written
from gradspec.model.facts import Phase
from gradspec.model.modes import STILL
from gradspec.model.program import Program
from refgrad.registry import OPERATORS

Arrays = Mapping[str, Array]
SAMPLES = 3


class Role(Enum):
    # A 0-d one is expanded to its output's shape, as the backward of `sum()` gives it.
    COTANGENT = auto()
    # It is of the same class as the tensor that it is named after.
    LIKE = auto()
    BUFFER = auto()


class Vectors(NamedTuple):
    arrays: Arrays
    role: Role = Role.LIKE


def others(vectors: Arrays) -> dict[str, Array]:
    """No multiple of the given ones, but equal where they are equal, as in a symmetric matrix."""

    def other(values: Array) -> Array:
        real = values.real.astype(float)
        real = np.round(real * (1.25 + real.clip(-2, 2) / 2), 1)
        if not is_complex(values):
            return np.asarray(real, values.dtype)
        imag = np.round(values.imag * (1.75 - np.abs(values.imag) / 2), 1)  # Odd, for conjugates.
        return np.asarray(real + 1j * imag, values.dtype)

    return {name: other(each) for name, each in vectors.items()}


def cotangent_moves(program: Program) -> Arrays:
    """For a derivative of the gradients, along the cotangents as well as the inputs."""
    if program.way.variant == STILL:
        return {name: np.zeros_like(each) for name, each in program.cotangents.items()}
    return others(program.cotangents)


class Batch:
    """The case is one sample among others. Only it is judged, so the others need no answer."""

    def __init__(self, program: Program) -> None:
        self.program, way = program, program.way
        self.position = way.pick("position", range(SAMPLES))
        has_writes = bool(written(program))
        always = way.pick("batched", list(program.tracked))
        is_strict = has_writes or program.is_random

        def dim(name: str, values: Array) -> int:
            return way.pick(f"dim/{name}", range(values.ndim + 1))

        # These need a sample whose elements lie in memory as they would alone.
        reads_layout = any(each.op in SEES_STRIDES for each in program.body) or any(
            each.op.startswith("as_strided") for each in program.steps
        )
        # `None` for a buffer that all samples share. No batch can be written into such a one.
        self.dims = {
            name: (0 if reads_layout else dim(name, each))
            if is_strict or name == always or way.pick(f"batched/{name}", [True, False])
            else None
            for name, each in program.buffers.items()
        }
        self.cotangent_dims = {n: dim(f"cotangent/{n}", v) for n, v in program.cotangents.items()}

    def _stacked(self, real: Array, rest: list[Array], dim: int) -> Array:
        return np.stack([*rest[: self.position], real, *rest[self.position :]], dim)

    def cotangents(self) -> dict[str, Array]:
        real, other = self.program.cotangents, others(self.program.cotangents)
        return {
            name: self._stacked(real[name], [other[name], -np.flip(real[name])], dim)
            for name, dim in self.cotangent_dims.items()
        }

    def samples(self) -> dict[str, Array]:
        """Smaller and reversed, values stay in the domains outside which an operator raises."""
        ops = self.program.ops
        keeps_order = "embedding_bag" in ops or any(OPERATORS[e].family == "linalg" for e in ops)

        def stacked(real: Array, dim: int) -> Array:
            moved = real if keeps_order else np.flip(real)
            if not is_floating(real):
                return self._stacked(real, [moved, moved], dim)
            rest = [np.asarray(moved * 0.75, real.dtype), np.asarray(moved * 0.5, real.dtype)]
            return self._stacked(real, rest, dim)

        return {
            name: each if (dim := self.dims[name]) is None else stacked(each, dim)
            for name, each in self.program.buffers.items()
        }

    def sample(self, position: int, *, shares_inputs: bool = False) -> Program:
        """With `shares_inputs`, only its cotangents are its own."""

        def part(stacks: Arrays, dims: Mapping[str, int | None]) -> dict[str, Array]:
            return {
                name: each if (dim := dims[name]) is None else np.asarray(each.take(position, dim))
                for name, each in stacks.items()
            }

        buffers = self.program.buffers if shares_inputs else part(self.samples(), self.dims)
        cotangents = part(self.cotangents(), self.cotangent_dims)
        return replace(self.program, buffers=buffers, cotangents=cotangents)


def vectors_for(program: Program, phase: Phase) -> dict[str, Vectors]:
    """By the variable in which the code of the pass expects them, as a tuple."""
    cotangents, directions = program.cotangents, program.directions
    match phase:
        case Phase.TANGENTS | Phase.SECOND_BACKWARD:
            return {"directions": Vectors(directions)}
        case Phase.THIRD_BACKWARD:
            return {
                "other_directions": Vectors(others(directions)),
                "other_cotangents": Vectors(cotangent_moves(program), Role.COTANGENT),
            }
        case Phase.ACCUMULATION:
            return {
                "cotangents": Vectors(cotangents, Role.COTANGENT),
                "other_cotangents": Vectors(cotangent_moves(program), Role.COTANGENT),
            }
        case Phase.FORWARD_OVER_FORWARD:
            return {
                "buffers": Vectors(program.buffers, Role.BUFFER),
                "directions": Vectors(directions),
                "other_directions": Vectors(others(directions)),
            }
        case Phase.FORWARD_OVER_REVERSE:
            return {
                "buffers": Vectors(program.buffers, Role.BUFFER),
                "cotangents": Vectors(cotangents),
                "directions": Vectors(directions),
                "other_cotangents": Vectors(cotangent_moves(program)),
            }
        case Phase.BATCHED_BACKWARD:
            return {"batched_cotangents": Vectors(Batch(program).cotangents())}
        case Phase.PER_SAMPLE:
            batch = Batch(program)
            return {
                "samples": Vectors(batch.samples(), Role.BUFFER),
                "batched_cotangents": Vectors(batch.cotangents()),
            }
    return {"cotangents": Vectors(cotangents, Role.COTANGENT)}
