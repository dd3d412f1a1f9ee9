"""Runs a subject once, by executing the lines that a reproduction then prints."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradspec.blackbox.refusals import is_refusal
from gradspec.blackbox.subclasses import is_subclass
from gradspec.blackbox.subject import Subject
from gradspec.blackbox.tensors import eps_of, is_real, is_unchanged, nodes_behind, read, torch
from gradspec.eager.scope import compiled
from gradspec.model.arrays import Array, largest_finite
from gradspec.model.derivatives import tuple_of


class Quantity(NamedTuple):
    """An output, or the first or second gradient of a tensor."""

    order: int
    of: str | int


@dataclass(frozen=True)
class Point:
    """The values at which a subject is called and differentiated."""

    name: str
    values: Mapping[str, Any]
    # Expressions for the arguments that are made from other values.
    arguments: Mapping[str, str] = field(default_factory=dict)
    # By output.
    cotangents: Mapping[int, Any] = field(default_factory=dict)
    # By input, for second gradients.
    directions: Mapping[str, Any] = field(default_factory=dict)
    # Whether its values may be singular, as when all rows are equal.
    is_degenerate: bool = False


@dataclass(frozen=True)
class Use:
    """A way to call and differentiate that must change no result."""

    name: str = ""
    # By input or cotangent: an expression with the same values in other strides.
    layouts: Mapping[str, str] = field(default_factory=dict)
    arguments: Mapping[str, str] = field(default_factory=dict)
    tracked: Sequence[str] | None = None
    order: int = 1
    no_grad: bool = False
    twice: bool = False
    # A statement between forward and backward.
    write: str | None = None
    # For a second call before the first backward: its tensors, and a factor for its numbers.
    later: Mapping[str, Any] | None = None
    factor: float = 1
    seed: int = 0


def cotangent_name(position: int) -> str:
    return f"_v{position}"


class Write(NamedTuple):
    """A tensor that has changed, between two of a trial's lines."""

    tensor: str
    what: str
    stage: str
    start: int


class Trial:
    def __init__(
        self, subject: Subject, fn: Callable[..., Any], point: Point, use: Use, *, watches: bool
    ) -> None:
        self.subject, self.point, self.use, self._watches = subject, point, use, watches
        self.given = dict(point.values)
        self.names = subject.names(fn)
        self.lines: list[str] = []
        self.seen: dict[Quantity, Array] = {}
        # The expression that gives each.
        self.code: dict[Quantity, str] = {}
        self.error: Exception | None = None
        self.write: Write | None = None
        self.stage = "forward"
        # The first of the lines that a right subject may refuse.
        self.refusable: int | None = None
        tracked = subject.tracked if use.tracked is None else use.tracked
        self.tracked = [name for name in tracked if name in point.values]
        # By parameter: the variable that is passed for it.
        self.passed: dict[str, str] = {}
        self.outputs: Sequence[Any] = ()
        # Of the gradients that add up to that of a repeated tensor.
        self.largest_part = 0.0
        self._watched: dict[str, str] = {}
        # A reference gets plain tensors.
        self.wrapping = subject.wrapping if fn is subject.fn else None
        try:
            self._prepare()
            self._forward()
            if use.order and self.tracked and not self.write:
                self._backward()
        except Exception as error:
            self.error = error

    @property
    def eps(self) -> float:
        return eps_of([*self.point.values.values(), *self.outputs])

    @property
    def is_refused(self) -> bool:
        return self.error is not None and is_refusal(self.error)

    def _do(self, line: str) -> None:
        self.lines.append(line)
        exec(compiled(line), self.names)

    def _give(self, name: str, tensor: Any, like: str | None = None) -> None:
        """`like` is the input that it stands for, or the code of the tensor that it goes with."""
        self.given[name], self.names[name] = tensor, tensor.clone()
        like = like or name
        is_input = like in self.subject.example
        if self.wrapping and (
            like in self.subject.wrapped if is_input else is_subclass(eval(like, self.names))
        ):
            self._do(f"{name} = wrap({name})")

    def plain(self, code: str) -> str:
        """The code for a plain tensor with the same values."""
        return f"plain({code})" if self.wrapping else code

    def read(self, code: str) -> Any:
        """If that raises, a script must do it too."""
        try:
            return eval(compiled(code, "eval"), self.names)
        except Exception:
            self.lines.append(code)
            raise

    def _watching(self, stage: str, line: str) -> None:
        self.stage, start = stage, len(self.lines)
        watched = self._watched if self._watches and not self.write else {}
        before = {code: self.read(code).detach().clone() for code in watched}
        self._do(line)
        for code, old in before.items():
            new = self.read(code).detach()
            if not is_unchanged(new, old):
                self.write = self.write or Write(code, watched[code], stage, start)

    def _watch(self, name: str, what: str) -> None:
        """With the memory around it, where it is a view."""
        if self._watches:
            self._watched[self.plain(name)] = what
            if eval(name, self.names)._base is not None:
                self._watched[self.plain(f"{name}._base")] = f"the memory around {what}"

    def _prepare(self) -> None:
        subject, layouts = self.subject, self.use.layouts
        self._do(subject.definition(self.names["fn"]))
        for name, values in self.point.values.items():
            self._give(name, values)
            is_copied = name in subject.mutated and name in self.tracked
            if name in layouts and not is_copied:
                self._do(f"{name} = {layouts[name].format(name)}")
            if name in self.tracked:
                self._do(f"{name}.requires_grad_()")
        arguments = {**self.point.arguments, **self.use.arguments}
        for name in subject.example:
            code = arguments.get(name, name)
            if name in subject.mutated and name in self.tracked:  # A leaf may not be written.
                code = layouts.get(name, "{0}").format(f"{name}.clone()")
            self.passed[name] = code if code.isidentifier() else f"_{name}_passed"
            if not code.isidentifier():
                self._do(f"{self.passed[name]} = {code}")
            if name not in (*subject.mutated, *subject.buffers):
                self._watch(self.passed[name], name)

    def _forward(self) -> None:
        use, subject = self.use, self.subject
        _seed(use.seed)
        self.lines.append(f"torch.manual_seed({use.seed})")
        self.versions = {name: self.names[self.passed[name]]._version for name in subject.mutated}
        mode = "with torch.no_grad():\n    " * use.no_grad
        self._watching("forward", f"{mode}outputs = call({', '.join(self.passed.values())})")
        self.outputs = self.names["outputs"]
        for position in range(len(self.outputs)):
            self._note(Quantity(0, position), f"outputs[{position}]")
            # Backward may use a written input as scratch space, unless that is a result too.
            at = position - len(subject.paths)
            if at < 0 or subject.mutated[at] in subject.returned:
                self._watch(f"outputs[{position}]", subject.output(position))
        if use.write:
            self.stage, self.refusable = "the write", len(self.lines)
            self._do(f"with torch.no_grad():\n    {use.write.format(**self.passed)}")
        if use.later:
            self._call_again(use.later)

    def _call_again(self, later: Mapping[str, Any]) -> None:
        passed, function = [], "call" if self.use.factor == 1 else "other_call"
        for name, values in later.items():
            self._give(f"_{name}_later", values, name)
            is_tracked = name in self.tracked
            if is_tracked:
                self._do(f"_{name}_later.requires_grad_()")
            passed.append(f"_{name}_later" + ".clone()" * (name in self.subject.mutated))
        if function != "call":
            self._do(self.subject.definition(self.names["fn"], function, factor=self.use.factor))
        self._watching("a second call", f"later = {function}({', '.join(passed)})")

    def _backward(self) -> None:
        use, cotangents = self.use, self.point.cotangents
        reached = [at for at in cotangents if self.outputs[at].requires_grad]
        vectors = [cotangent_name(at) for at in reached]
        for at, name in zip(reached, vectors, strict=True):
            self._give(name, cotangents[at], f"outputs[{at}]")
            if name in use.layouts:
                self._do(f"{name} = {use.layouts[name].format(name)}")
            if use.order == 2:
                self._do(f"{name}.requires_grad_()")
            self._watch(name, f"the cotangent of {self.subject.output(at)}")
        options = ", create_graph=True" if use.order == 2 else ", retain_graph=True" * use.twice
        copies = [self.passed[name] for name in self.point.arguments]
        by = self.tracked + [each for each in copies if self.names[each].requires_grad]
        line = _grad("grads", [f"outputs[{at}]" for at in reached], by, vectors, options)
        self._watching("backward", line)
        if use.twice:
            self._watching("the repeated backward", line)
        if use.later and reached:
            outputs, by = [f"later[{at}]" for at in reached], [f"_{n}_later" for n in self.tracked]
            self._watching("the second call's backward", _grad("_", outputs, by, vectors))
        self._note_gradients(1, "grads", {name: name for name in self.tracked})
        others = [f"grads[{at}]" for at in range(len(self.tracked), len(self.names["grads"]))]
        parts = (self.read(self.plain(e)) for e in others if self.read(e) is not None)
        self.largest_part = max((largest_finite(read(each)) for each in parts), default=0)
        if use.order == 2:
            self._differentiate_again(dict(zip(reached, vectors, strict=True)))

    def _differentiate_again(self, vectors: dict[int, str]) -> None:
        self.stage, grads = "the second-order backward", self.names["grads"]
        self.refusable = len(self.lines)
        if _ends_in_an_error(grads):
            raise NotImplementedError("it is marked as differentiable only once")
        reached = [at for at, each in enumerate(grads) if each is not None and each.requires_grad]
        directions = [f"_d_{self.tracked[at]}" for at in reached]
        for at, name in zip(reached, directions, strict=True):
            self._give(name, self.point.directions[self.tracked[at]], f"grads[{at}]")
        by: dict[Any, str] = {name: name for name in self.tracked} | vectors
        outputs = [f"grads[{at}]" for at in reached]
        self._watching(self.stage, _grad("second", outputs, list(by.values()), directions))
        self._note_gradients(2, "second", by)

    def _note_gradients(self, order: int, variable: str, by: Mapping[Any, str]) -> None:
        for at, (key, name) in enumerate(by.items()):
            code = f"{variable}[{at}]"
            if self.names[variable][at] is None:
                code = f"(torch.zeros_like({self.plain(name)}) if {code} is None else {code})"
            self._note(Quantity(order, key), code)

    def _note(self, quantity: Quantity, code: str) -> None:
        code = self.plain(code)
        self.seen[quantity], self.code[quantity] = read(self.read(code)), code

    def is_exact(self, quantity: Quantity) -> bool:
        return quantity.order == 0 and not is_real(self.outputs[int(quantity.of)])


def _grad(
    result: str, outputs: list[str], by: list[str], vectors: list[str], options: str = ""
) -> str:
    if not outputs:
        return f"{result} = [None] * {len(by)}  # Nothing requires grad."
    arguments = ", ".join(map(tuple_of, (outputs, by, vectors)))
    return f"{result} = torch.autograd.grad({arguments}, allow_unused=True{options})"


def _ends_in_an_error(grads: Sequence[Any]) -> bool:
    """The node of `once_differentiable` leads to no input, so `grad` would never run it."""
    return any(node.name() == "torch::autograd::Error" for node in nodes_behind(grads))


def _seed(seed: int) -> None:
    """`torch.manual_seed` would take longer than most trials, for the devices that are unused."""
    torch.default_generator.manual_seed(seed)
    if torch.accelerator.is_available():
        torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
