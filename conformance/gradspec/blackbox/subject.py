"""A callable and its example, as the source of a function from tensors to a tuple of tensors."""

from __future__ import annotations

import contextlib
import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from gradspec.blackbox.domains import Domain
from gradspec.blackbox.tensors import eps_of, fresh_name, is_real, read, tensors_in, torch
from gradspec.model.derivatives import tuple_of
from gradspec.model.errors import UsageError

# What the code of a trial uses.
_TAKEN = "torch copy F inf nan fn inputs kwargs call other_call module result outputs later grads"
_TAKEN += " second before direction"
# With more, the parameters of a module vary together.
_MOST_PARAMETERS_APART = 4


class Subject:
    def __init__(
        self,
        fn: Callable[..., Any],
        inputs: Sequence[Any],
        kwargs: Mapping[str, Any],
        mutates: Sequence[int] = (),
    ) -> None:
        self.fn, self.inputs, self.kwargs = fn, inputs, kwargs
        self._taken = set(_TAKEN.split())
        # The user's tensors, which no trial is given.
        self.example: dict[str, Any] = {}
        labels = _labels(fn, len(inputs))
        self.by_position = [self._add(*pair) for pair in zip(labels, inputs, strict=True)]
        for key, value in kwargs.items():
            self._add(key, value)
        self.arguments = list(self.example)
        is_module = isinstance(fn, torch.nn.Module)
        # By name here: the method by which a module gives the tensor.
        self._of_module = {
            self._add(path, each)[0]: f"get_{kind}({path!r})"
            for kind in ("parameter", "buffer")
            for path, each in (getattr(fn, f"named_{kind}s")() if is_module else ())
        }
        self.buffers = [name for name, way in self._of_module.items() if "get_buffer" in way]
        self.tracked = tuple(name for name, each in self.example.items() if each.requires_grad)
        for position in mutates:
            if type(position) is not int or not self.by_position[position : position + 1 or None]:
                raise UsageError(f"`mutates` holds positions of inputs, and {position!r} is none")
            if not self.by_position[position]:
                raise UsageError(f"`mutates` names input {position}, which is no tensor")
        self.mutated = list(dict.fromkeys(n for at in mutates for n in self.by_position[at]))
        # The expressions that pick the tensors from `result`, once a first call has shown them.
        self.paths: list[str] = []

    def name(self, label: str) -> str:
        self._taken.add(name := fresh_name(label, self._taken))
        return name

    def _add(self, label: str, value: Any) -> list[str]:
        names = []
        for _, tensor in tensors_in(value) if _is_spelt(value) else ():
            if not (name := self._name_of(tensor)):
                require_supported(tensor, label)
                self.example[name := self.name(label)] = tensor
            names.append(name)
        return names

    def _name_of(self, tensor: Any) -> str | None:
        return next((name for name, each in self.example.items() if each is tensor), None)

    @cached_property
    def domains(self) -> dict[str, Domain]:
        return {n: Domain(read(t), is_real(t), eps_of([t])) for n, t in self.example.items()}

    @property
    def groups(self) -> dict[str, list[str]]:
        """The tensors that vary together, by what to call them."""
        parameters = [each for each in self._of_module if each not in self.buffers]
        is_many = len(parameters) > _MOST_PARAMETERS_APART
        apart = self.arguments + ([] if is_many else parameters)
        return {each: [each] for each in apart} | (
            {"each parameter": parameters} if is_many else {}
        )

    @property
    def has_numbers(self) -> bool:
        return any(type(each) is float for each in [*self.inputs, *self.kwargs.values()])

    def expression(self, *, factor: float = 1) -> str:
        """The call. `factor` multiplies the arguments that are floats."""
        spelt = [self._spelt(e, f"inputs[{at}]", factor) for at, e in enumerate(self.inputs)]
        for key, each in self.kwargs.items():
            value = self._spelt(each, f"kwargs[{key!r}]", factor)
            spelt.append(f"{key}={value}" if key.isidentifier() else f"**{{{key!r}: {value}}}")
        swaps = ", ".join(f"id(fn.{way}): {name}" for name, way in self._of_module.items())
        is_module = isinstance(self.fn, torch.nn.Module)
        return f"{f'copy.deepcopy(fn, {{{swaps}}})' if is_module else 'fn'}({', '.join(spelt)})"

    def definition(self, name: str = "call", *, factor: float = 1) -> str:
        """What it returns ends with the inputs that it may write."""
        head, call = f"def {name}({', '.join(self.example)}):", self.expression(factor=factor)
        if self.paths == ["result"]:
            return f"{head}\n    return {tuple_of([call, *self.mutated])}"
        returned = tuple_of([*self.paths, *self.mutated])
        return f"{head}\n    result = {call}\n    return {returned}"

    def output(self, position: int) -> str:
        if position >= len(self.paths):
            return f"{self.mutated[position - len(self.paths)]} after the call"
        return "the output" + self.paths[position].removeprefix("result")

    def names(self, fn: Callable[..., Any]) -> dict[str, Any]:
        modules = {"torch": torch, "F": torch.nn.functional, "copy": copy}
        given = {"fn": fn, "inputs": self.inputs, "kwargs": self.kwargs}
        return modules | given | {"inf": math.inf, "nan": math.nan}

    def _spelt(self, value: Any, path: str, factor: float) -> str:
        if torch.is_tensor(value):
            return str(self._name_of(value))
        if type(value) in (float, int, bool, str, type(None), torch.dtype, type(Ellipsis)):
            return repr(value * factor if type(value) is float else value)
        if not _is_spelt(value):
            return path
        keys = value if isinstance(value, dict) else range(len(value))
        parts = [self._spelt(value[key], f"{path}[{key!r}]", factor) for key in keys]
        if isinstance(value, dict):
            return f"{{{', '.join(f'{key!r}: {e}' for key, e in zip(keys, parts, strict=True))}}}"
        if hasattr(value, "_make"):
            return f"{path}._make({tuple_of(parts)})"
        return f"[{', '.join(parts)}]" if isinstance(value, list) else tuple_of(parts)


def _is_spelt(value: Any) -> bool:
    """Whether its tensors can be replaced. Any other object is passed as it is."""
    if type(value) in (list, tuple, dict) or hasattr(value, "_make"):
        is_keyed = type(value) is not dict or all(type(key) in (str, int) for key in value)
        parts = value.values() if type(value) is dict else value
        return is_keyed and all(_is_spelt(e) or not any(tensors_in(e)) for e in parts)
    if not torch.is_tensor(value) and any(tensors_in(value)):
        raise UsageError(
            f"the tensors in a {type(value).__name__} cannot be varied; "
            "pass them as arguments of a function that builds it"
        )
    return bool(torch.is_tensor(value))


def require_supported(tensor: Any, label: str) -> None:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise UsageError(f"{label} is sparse, nested or without data, and cannot be checked")
    if tensor.is_complex() or tensor.is_quantized or (tensor.requires_grad and not is_real(tensor)):
        raise UsageError(f"{label} has the dtype {tensor.dtype}, which cannot be checked")


def _labels(fn: Callable[..., Any], count: int) -> list[str]:
    owner: Any = getattr(fn, "__self__", None)
    skipped = 0
    if torch.autograd.Function in getattr(owner, "__mro__", ()):
        fn, skipped = owner.forward, owner.setup_context is torch.autograd.Function.setup_context
    names = []
    with contextlib.suppress(ValueError, TypeError):  # A builtin has no signature.
        listed = inspect.signature(getattr(fn, "forward", fn)).parameters.values()
        names = [e.name for e in listed if e.kind <= e.POSITIONAL_OR_KEYWORD][skipped:]
    return [*names, *(f"input{at}" for at in range(len(names), count))][:count]
