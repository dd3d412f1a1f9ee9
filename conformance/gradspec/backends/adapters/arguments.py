"""The arguments of a step as an adapter sees them: by name, and printing as source code."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from gradspec.model.arrays import Array
from gradspec.model.program import Constant, Form, Ref, Step, spell
from refgrad.geometry import Shape, gather_sizes
from refgrad.registry import OPERATORS
from refgrad.tensors import Tensor

REQUIRED = inspect.Parameter.empty
# No operator of the spec, but some factorisations are read through it.
HELPERS: dict[str, dict[str, Any]] = {
    "new_ones": {"input": REQUIRED, "size": REQUIRED, "dtype": None}
}
# For the operators that the reference defines by other means than one plain signature.
_PARAMETERS: dict[str, dict[str, Any]] = {
    "getitem": {"input": REQUIRED, "index": REQUIRED},
    "setitem": {"input": REQUIRED, "index": REQUIRED, "value": REQUIRED},
    "detach": {"input": REQUIRED},
    "to": {"input": REQUIRED, "dtype": None, "copy": False, "memory_format": None},
    "zeros_like": {"input": REQUIRED, "dtype": None},
}


@dataclass(frozen=True, eq=False, repr=False)
class Operand:
    """A tensor. `values` serves to tell which calls have an equivalent, not to compute one."""

    name: str
    values: Array
    # Whether it lies in row-major order from the start of its memory.
    is_contiguous: bool

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def ndim(self) -> int:
        return self.values.ndim

    @property
    def dtype(self) -> str:
        return self.values.dtype.name

    @property
    def is_complex(self) -> bool:
        return self.values.dtype.kind == "c"

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class _Spelt:
    source: str

    def __repr__(self) -> str:
        return self.source


class Subscript(tuple[Any, ...]):
    """Prints as what stands between the brackets."""

    def __repr__(self) -> str:
        return ", ".join(map(spell, self)) or "()"


@cache
def parameters_of(op: str) -> Mapping[str, Any]:
    """Each with its default."""
    if op in HELPERS:
        return HELPERS[op]
    declared = OPERATORS[op]
    if declared.stem in _PARAMETERS:
        return _PARAMETERS[declared.stem]
    assert declared.definition
    parameters = inspect.signature(declared.definition).parameters.values()
    return {each.name: _plain(each.default) for each in parameters if each.name != "inplace"}


@cache
def _first_variadic(op: str) -> int | None:
    """The position of a parameter such as `*operands`."""
    if op in HELPERS or OPERATORS[op].stem in _PARAMETERS:
        return None
    definition = OPERATORS[op].definition
    assert definition
    kinds = [each.kind for each in inspect.signature(definition).parameters.values()]
    variadic = inspect.Parameter.VAR_POSITIONAL
    return kinds.index(variadic) if variadic in kinds else None


def _plain(default: Any) -> Any:
    return Constant(default.value) if isinstance(default, Enum) else default


def by_name(step: Step, tensors: Mapping[str, Tensor], dtypes: Mapping[str, str]) -> dict[str, Any]:
    """Every parameter's argument. `dtypes` must have each dtype that the step names."""

    def present(argument: Any) -> Any:
        if isinstance(argument, Ref):
            tensor = tensors[argument.name]
            is_contiguous = tensor.is_contiguous() and not tensor.geometry.offset
            return Operand(argument.name, np.array(tensor.array), is_contiguous)
        if isinstance(argument, list | tuple):  # A `torch.Size` would print as one.
            return (list if isinstance(argument, list) else tuple)(map(present, argument))
        is_dtype = isinstance(argument, Constant) and argument.name in dtypes
        return _Spelt(dtypes[argument.name]) if is_dtype else argument

    given = named(step, lambda name: tensors[name].dtype.name)
    arguments = {name: present(each) for name, each in given.items()}
    if step.is_subscript:
        arguments["index"] = Subscript(arguments["index"])
    return arguments


def named(step: Step, dtype_of: Callable[[str], str]) -> dict[str, Any]:
    """Every parameter's argument, as the step has it. A subscript's index is a tuple."""
    parameters, args = parameters_of(step.op), list(step.args)
    if step.op == "where" and step.form is Form.METHOD:
        args[:2] = args[1::-1]
    if step.op == "to" and args[1:] and isinstance(args[1], Ref):
        args[1] = Constant(dtype_of(args[1].name))
    spreads = step.op in OPERATORS and OPERATORS[step.op].spreads_sizes
    if spreads and args[1:] and not isinstance(args[1], Constant | None):
        args[1:] = [gather_sizes(tuple(args[1:]))]
    if (first := _first_variadic(step.op)) is not None:
        # PyTorch takes these tensors one by one, or as one list.
        rest = args[first:]
        args[first:] = [tuple(rest[0] if rest and isinstance(rest[0], list | tuple) else rest)]
    given = dict(zip(parameters, args, strict=False)) | dict(step.kwargs)
    given.pop("inplace", None)
    if step.is_subscript and not isinstance(given["index"], tuple):
        given["index"] = (given["index"],)
    return dict(parameters) | given
