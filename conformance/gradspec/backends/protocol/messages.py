"""The messages of the protocol. Their types give the reader, the writer and the JSON Schema."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec

VERSION = 1

Count = Annotated[int, msgspec.Meta(ge=0)]
Dtype = Literal[
    "float64", "float32", "float16", "bfloat16", "complex128", "complex64", "int64", "int32", "bool"
]
ModeName = Literal["vjp", "jvp", "jvp-jvp", "jvp-vjp", "third", "vmap", "partial"]
Real = float | Literal["NaN", "Infinity", "-Infinity"]
Digits = Annotated[str, msgspec.Meta(pattern="^-?[0-9]{1,19}$")]
Element = bool | int | float | str | tuple[Real, Real]


class Message(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Tensor(Message):
    dtype: Dtype
    shape: Annotated[list[Count], msgspec.Meta(max_length=32)]
    values: list[Element]


class Greeting(Message):
    protocol: int
    device: str


class Declaration(Message):
    protocol: int
    dtypes: Annotated[list[Dtype], msgspec.Meta(min_length=1)]
    # For each, the parameters that the backend reads.
    operators: dict[str, list[str]]
    version: str = "unknown"
    order: Literal[1, 2] = 1
    modes: list[ModeName] = msgspec.field(default_factory=lambda: ["vjp"])
    mutable_views: list[str] = []
    once_differentiable: list[str] = []
    version_checks: bool = False
    # The statements with which a reproduction in JavaScript begins.
    javascript: list[str] = []


class Step(Message):
    op: str
    arguments: dict[str, Any]
    results: list[str | None]
    no_grad: bool


class Transform(Message, omit_defaults=True):
    kind: Literal["vjp", "jvp", "vmap"]
    vectors: list[Tensor]
    by: Count | None = None
    dims: list[Count] | None = None
    sample: Count | None = None


class Pass(Message):
    inputs: list[str]
    outputs: list[str]
    transforms: list[Transform]


class Request(Message):
    id: int
    buffers: dict[str, Tensor]
    setup: list[Step]
    tracked: list[str]
    body: list[Step]
    after: list[Step]
    read: list[str]
    passes: list[Pass]


Kind = Literal["raised", "unsupported", "stale", "mistake"]


class Error(Message):
    stage: Count
    message: str
    kind: Kind = "raised"


class Source(Message):
    """The JavaScript that ran."""

    forward: list[str]
    passes: list[list[str]]


class Reply(Message):
    id: int
    values: list[Tensor | None] | None = None
    values_after: list[Tensor | None] | None = None
    passes: list[list[Tensor | None]] = []
    error: Error | None = None
    unsupported: str | None = None
    javascript: Source | None = None


class Malformed(Exception):
    """The message names the field."""


def schema() -> dict[str, Any]:
    messages, definitions = msgspec.json.schema_components([Greeting, Declaration, Request, Reply])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A line of gradspec's protocol, version {VERSION}",
        "anyOf": list(messages),
        "$defs": definitions,
    }
