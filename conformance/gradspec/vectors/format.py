"""What the files hold. Tensors, numbers and requests are those of the protocol."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from gradspec.backends.protocol.messages import Dtype, Kind, Tensor

VERSION = 1
Verdict = Literal["pass", "unsupported", "differs", "fail"]


class CannotCarry(Exception):
    """No list of bounds gives the verdict that `run` would. The message says why."""


class Alternative(msgspec.Struct):
    at: int
    value: Any
    tolerance: Any
    verdict: Verdict


class Check(msgspec.Struct):
    path: list[str | int]
    expected: Tensor
    # One number, or one for each element.
    tolerance: Any
    limit: Any
    mask: list[int]
    alternatives: list[Alternative]
    other_dtypes: list[Dtype]


class Relation(msgspec.Struct):
    # Each has the position of a check, that of an element, and a weight.
    terms: list[tuple[int, int, float]]
    tolerance: float


class Refusal(msgspec.Struct):
    stage: int
    kind: Kind
    verdict: Verdict


class Answer(msgspec.Struct):
    checks: list[Check]
    relations: list[Relation]
    without_error: Verdict
    errors: list[Refusal]


class Needs(msgspec.Struct):
    """In the terms of a backend's declaration."""

    dtypes: list[str]
    operators: dict[str, list[str]]
    order: int
    mode: str
    mutable_views: list[str]


class Vector(msgspec.Struct):
    id: str
    needs: Needs
    request: msgspec.Raw
    answer: Answer


class Index(msgspec.Struct):
    gradspec_vectors: int
    protocol: int
    suite: str
    selection: dict[str, Any]
    # Counts of cases: by file, and by the reason.
    files: dict[str, int]
    left_out: dict[str, int]
