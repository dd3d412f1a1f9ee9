"""What a backend may declare."""

from __future__ import annotations

from functools import cache
from typing import Any, get_args

import msgspec

from gradspec.backends.adapters.arguments import HELPERS, parameters_of
from gradspec.backends.adapters.declaration import operator_of
from gradspec.backends.protocol.messages import VERSION, Declaration, Dtype, Malformed, ModeName
from gradspec.backends.protocol.requests import NO_GRAD, SEED
from gradspec.model.errors import unknown
from refgrad.registry import OPERATORS


@cache
def everything() -> Declaration:
    """Of a backend that has all that the protocol can ask."""
    names = [*OPERATORS, *(f"{each.rstrip('_')}_" for each in OPERATORS), *HELPERS]
    operators = {name: list(parameters_of(operator_of(name))) for name in names}
    return Declaration(
        protocol=VERSION,
        dtypes=list(get_args(Dtype)),
        operators=operators | {SEED: ["seed"], NO_GRAD: []},
        order=2,
        modes=list(get_args(ModeName)),
        mutable_views=list(OPERATORS),
    )


def checked(given: dict[str, Any]) -> Declaration:
    """The version comes first, since another one may have other fields."""
    if (version := given.get("protocol")) != VERSION:
        raise Malformed(f"`$.protocol` is {version!r}, and this gradspec speaks {VERSION}")
    try:
        declared = msgspec.convert(given, Declaration)
    except msgspec.ValidationError as error:
        raise Malformed(str(error)) from None
    known = everything().operators
    for field in ("operators", "mutable_views", "once_differentiable"):
        for name in (each for each in getattr(declared, field) if each not in known):
            hint = "the spec's operator table lists them"
            raise Malformed(f"`$.{field}` has an {unknown('operator', name, known, hint)}")
    for name, parameters in declared.operators.items():
        for each in sorted(set(parameters).difference(known[name])):
            right = ", ".join(known[name])
            raise Malformed(f"`$.operators.{name}` has {each!r}, and its parameters are {right}")
    return declared
