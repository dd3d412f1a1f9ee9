"""Programs and answers as MessagePack, which any language reads with a stock library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from gradspec.model.answer import Answer
from gradspec.model.arrays import Array, dtype_named, name_of
from gradspec.model.facts import Fact
from gradspec.model.program import Constant, Program, Ref, Step


class _Answer(msgspec.Struct, array_like=True):
    # Each once, though most are the answer to two facts, such as a value before and after backward.
    arrays: list[Array]
    # Apart from the rest, since not every library takes a map whose keys are no strings.
    tensors: list[tuple[Fact, int]]
    flags: list[tuple[Fact, bool]]
    moves: list[tuple[Fact, tuple[float, ...]]]
    rest: Answer


def _from_array(array: Array) -> Any:
    """Little-endian and row-major."""
    return name_of(array.dtype), array.shape, array.tobytes()


def _to_array(kind: type, stored: Any) -> Array:
    dtype, shape, data = stored
    return np.ndarray(shape, dtype_named(dtype), data)


_encode = msgspec.msgpack.Encoder(enc_hook=_from_array).encode
_decode_program = msgspec.msgpack.Decoder(Program, dec_hook=_to_array).decode
_decode_answer = msgspec.msgpack.Decoder(_Answer, dec_hook=_to_array).decode


def _tagged(argument: Any) -> Any:
    """An argument that MessagePack has no type for is a map with one key."""
    match argument:
        case Ref(name):
            return {"tensor": name}
        case Constant(name):
            return {"constant": name}
        case tuple():
            return {"tuple": [*map(_tagged, argument)]}
        case list():
            return [*map(_tagged, argument)]
        case complex():
            return {"complex": [argument.real, argument.imag]}
        case slice():
            return {"slice": [argument.start, argument.stop, argument.step]}
    return {"ellipsis": None} if argument is Ellipsis else argument


def _untagged(stored: Any) -> Any:
    if isinstance(stored, list):
        return [*map(_untagged, stored)]
    if not isinstance(stored, dict):
        return stored
    ((tag, value),) = stored.items()
    if tag == "complex":
        return complex(*value)
    if tag in ("tensor", "constant"):
        return Ref(value) if tag == "tensor" else Constant(value)
    return tuple(map(_untagged, value)) if tag == "tuple" else slice(*value) if value else Ellipsis


def _arguments(step: Step, convert: Callable[[Any], Any]) -> dict[str, Any]:
    kwargs = {name: convert(each) for name, each in step.kwargs.items()}
    return {"args": tuple(map(convert, step.args)), "kwargs": kwargs}


def encode_program(program: Program) -> bytes:
    return _encode(program.with_steps(lambda step: replace(step, **_arguments(step, _tagged))))


def decode_program(data: msgspec.Raw | bytes) -> Program:
    program = _decode_program(data)
    for step in program.steps:  # Nothing else has seen them yet, so they need not be copied.
        vars(step).update(_arguments(step, _untagged))
    return program


def encode_answer(answer: Answer) -> bytes:
    places: dict[Any, int] = {}
    tensors, flags = [], []
    for fact, each in answer.facts.items():
        if isinstance(each, bool):
            flags.append((fact, each))
        else:
            tensors.append((fact, places.setdefault(_from_array(each), len(places))))
    rest = replace(answer, facts={}, moves={})
    return _encode(_Answer(list(places), tensors, flags, list(answer.moves.items()), rest))


def decode_answer(data: msgspec.Raw | bytes) -> Answer:
    stored = _decode_answer(data)
    facts: dict[Fact, Any] = {fact: stored.arrays[place] for fact, place in stored.tensors}
    facts.update(stored.flags)
    return replace(stored.rest, facts=facts, moves=dict(stored.moves))
