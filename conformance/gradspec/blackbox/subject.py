"""A callable and its example, as the source of a function from tensors to a tuple of tensors."""

from __future__ import annotations

import contextlib
import copy
import inspect
import keyword
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from gradspec.backends.pytorch.surroundings import NAMES
from gradspec.blackbox.domains import Domain, domain_of
from gradspec.blackbox.subclasses import Wrapping, is_subclass, wrapping_of
from gradspec.blackbox.tensors import eps_of, fresh_name, is_floating, tensors_in, torch, values_of
from gradspec.model.derivatives import tuple_of
from gradspec.model.errors import UsageError

# What the code of a trial uses.
_TAKEN = "torch copy F inf nan fn inputs kwargs call other_call module result outputs later grads"
_TAKEN += " second before direction id abs error third tangents forward_ad checkpoint"
_TAKEN += " zip map range"
# With more, the parameters of a module vary together.
_MOST_PARAMETERS_APART = 4


class Subject:
    def __init__(
        self,
        fn: Callable[..., Any],
        inputs: Sequence[Any],
        kwargs: Mapping[str, Any],
        mutates: Sequence[int | str] = (),
        wrapping: Wrapping | None = None,
    ) -> None:
        self.fn, self.inputs, self.kwargs = fn, inputs, kwargs
        self._taken = {*_TAKEN.split(), *NAMES}
        # The user's tensors, which no trial is given. Of a subclass, its values stand here.
        self.example: dict[str, Any] = {}
        self._given: dict[str, Any] = {}
        # How a trial makes tensors of the subclass, and the inputs that it makes so.
        self.wrapping, self.wrapped = wrapping, set[str]()
        labels = _labels(fn, len(inputs))
        self.by_position = [self._add(*pair) for pair in zip(labels, inputs, strict=True)]
        places: dict[Any, list[str]] = {key: self._add(key, value) for key, value in kwargs.items()}
        self.arguments = list(self.example)
        module = module_of(fn)
        # By name here: the method by which a module gives the tensor.
        self._of_module = {
            self._add(path, each)[0]: f"get_{kind}({path!r})"
            for kind in ("parameter", "buffer")
            for path, each in (() if module is None else getattr(module, f"named_{kind}s")())
        }
        self.buffers = [name for name, way in self._of_module.items() if "get_buffer" in way]
        self.parameters = [name for name in self._of_module if name not in self.buffers]
        self.tracked = tuple(name for name, each in self.example.items() if each.requires_grad)
        places |= {at: self.by_position[at] for at in range(-len(inputs), len(inputs))}
        for place in mutates:
            if type(place) not in (int, str) or place not in places:
                raise UsageError(
                    f"`mutates` holds positions of inputs or keys of `kwargs`, not {place!r}"
                )
            if not places[place]:
                raise UsageError(f"`mutates` names input {place!r}, which is no tensor")
        self.mutated = list(dict.fromkeys(name for at in mutates for name in places[at]))
        # What a first call shows: the expressions that pick the outputs from `result`, the written
        # inputs that it holds too, and the reference's expressions for outputs and written inputs.
        self.paths: list[str] = []
        self.returned: list[str] = []
        self.of_reference: list[str] = []
        # How many tensors get a gradient that are neither inputs nor parameters.
        self.held = 0

    def with_inputs(self, inputs: Sequence[Any], mutates: Sequence[int | str]) -> Subject:
        other = Subject(self.fn, inputs, self.kwargs, mutates, self.wrapping)
        other.wrapped |= self.wrapped
        other.paths, other.returned = self.paths, self.returned
        other.of_reference = self.of_reference
        return other

    def on_plain_tensors(self) -> Subject:
        other = copy.copy(self)
        other.wrapping, other.wrapped = None, set()
        return other

    def values(self) -> dict[str, Any]:
        return {name: each.detach().clone() for name, each in self.example.items()}

    def name(self, label: str) -> str:
        """A trial's own variables start with an underscore."""
        self._taken.add(name := fresh_name(label.lstrip("_") or "input", self._taken))
        return name

    def _add(self, label: str, value: Any) -> list[str]:
        names = []
        for _, tensor in tensors_in(value) if _is_spelt(value) else ():
            if not (name := self._name_of(tensor)):
                require_supported(tensor, label)
                self._given[name := self.name(label)] = tensor
                self.example[name] = self._unwrapped(name, tensor)
            names.append(name)
        return names

    def _unwrapped(self, name: str, tensor: Any) -> Any:
        if not is_subclass(tensor):
            return tensor
        try:
            self.wrapping = self.wrapping or wrapping_of(tensor, 'name it as subclass="MODULE"')
            values = self.wrapping.values_of(tensor)
        except UsageError as error:
            if not has_own_kernels(tensor):  # Then its copies are of its class anyway.
                return tensor
            raise UsageError(f"{name} is a {type(tensor).__name__}, and {error}") from None
        self.wrapped.add(name)
        return values.requires_grad_(tensor.requires_grad)

    def _name_of(self, tensor: Any) -> str | None:
        return next((name for name, each in self._given.items() if each is tensor), None)

    @cached_property
    def domains(self) -> dict[str, Domain]:
        return {
            name: domain_of(values_of(each), eps_of([each]), is_floating=is_floating(each))
            for name, each in self.example.items()
        }

    @property
    def groups(self) -> dict[str, list[str]]:
        """The tensors that vary together, by what to call them."""
        if len(self.parameters) > _MOST_PARAMETERS_APART:
            return {each: [each] for each in self.arguments} | {"each parameter": self.parameters}
        return {each: [each] for each in self.arguments + self.parameters}

    @property
    def has_numbers(self) -> bool:
        return any(type(each) is float for each in [*self.inputs, *self.kwargs.values()])

    def expression(self, fn: Callable[..., Any], *, factor: float = 1, callee: str = "") -> str:
        """The call. `factor` multiplies the arguments that are floats."""
        spelt = [self._spelt(e, f"inputs[{at}]", factor) for at, e in enumerate(self.inputs)]
        for key, each in self.kwargs.items():
            value = self._spelt(each, f"kwargs[{key!r}]", factor)
            is_name = key.isidentifier() and not keyword.iskeyword(key)
            spelt.append(f"{key}={value}" if is_name else f"**{{{key!r}: {value}}}")
        return f"{callee or self.callee(fn)}({', '.join(spelt)})"

    def callee(self, fn: Callable[..., Any]) -> str:
        """Of a module, a copy that has the trial's tensors."""
        if (module := module_of(fn)) is None:
            return "fn"
        owner = "fn" if module is fn else "fn.__self__"
        swaps = ", ".join(f"id({owner}.{way}): {name}" for name, way in self._of_module.items())
        return f"copy.deepcopy(fn, {{{swaps}}})"

    def definition(
        self, fn: Callable[..., Any], name: str = "call", *, factor: float = 1, callee: str = ""
    ) -> str:
        """What it returns ends with the inputs that it may write."""
        head = f"def {name}({', '.join(self.example)}):"
        call = self.expression(fn, factor=factor, callee=callee)
        parts = [*self.paths, *self.mutated] if fn is self.fn else self.of_reference
        if parts == ["result", *self.mutated]:
            return f"{head}\n    return {tuple_of([call, *self.mutated])}"
        return f"{head}\n    result = {call}\n    return {tuple_of(parts)}"

    def output(self, position: int) -> str:
        if position >= len(self.paths):
            return f"{self.mutated[position - len(self.paths)]} after the call"
        return "the output" + self.paths[position].removeprefix("result")

    def names(self, fn: Callable[..., Any]) -> dict[str, Any]:
        modules = {"torch": torch, "F": torch.nn.functional, "copy": copy}
        given = {"fn": fn, "inputs": self.inputs, "kwargs": self.kwargs}
        functions = self.wrapping.functions if self.wrapping else {}
        given |= {name: functions[name] for name in NAMES if name in functions}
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


def module_of(fn: Any) -> Any:
    """The module that it is, or is a method of."""
    owners = fn, getattr(fn, "__self__", None)
    return next((each for each in owners if isinstance(each, torch.nn.Module)), None)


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


def has_own_kernels(tensor: Any) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def require_supported(tensor: Any, label: str) -> None:
    if torch.nn.parameter.is_lazy(tensor):
        raise UsageError(f"{label} has no values yet; call the lazy module once before the check")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise UsageError(f"{label} is sparse, nested or without data, and cannot be checked")
    must_be_floating = tensor.requires_grad or tensor.is_complex()
    if tensor.is_quantized or (must_be_floating and not is_floating(tensor)):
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
