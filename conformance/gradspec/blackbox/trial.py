"""Runs a subject once, by executing the lines that a reproduction then prints."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradspec.blackbox.refusals import is_refusal
from gradspec.blackbox.subclasses import is_subclass
from gradspec.blackbox.subject import Subject, module_of
from gradspec.blackbox.tensors import eps_of, is_floating, is_unchanged, nodes_behind, read, torch
from gradspec.eager.scope import compiled
from gradspec.model.arrays import Array, largest_finite
from gradspec.model.derivatives import tuple_of

# By order: the variable that holds the results of a reverse pass.
RESULTS = ("outputs", "grads", "second", "third")
_IS_MARKED = "is marked as differentiable only once"
ONLY_ONCE = f"it {_IS_MARKED}"


class Quantity(NamedTuple):
    """An output, or a derivative that has the shape of an input, or of an output by position."""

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
    # By input and by cotangent: the vectors of a mode's last derivative.
    outer: Mapping[str | int, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Use:
    """A way to call and differentiate that must change no result."""

    name: str = ""
    # By input or cotangent: an expression with the same values in other strides.
    layouts: Mapping[str, str] = field(default_factory=dict)
    arguments: Mapping[str, str] = field(default_factory=dict)
    tracked: Sequence[str] | None = None
    order: int = 1
    # `no_grad` or `inference_mode`.
    context: str = ""
    twice: bool = False
    # A statement between forward and backward.
    write: str | None = None
    # For a second call before the first backward: its tensors, and a factor for its numbers.
    later: Mapping[str, Any] | None = None
    factor: float = 1
    seed: int = 0
    # For a mode: it runs its own lines in place of forward and backward.
    way: Callable[[Trial], None] | None = None
    # For forward mode: the inputs and cotangents that have a tangent.
    moved: Sequence[str | int] = ()
    # Whether all calls go to one copy of a module, which can then keep state.
    keeps_module: bool = False
    resets_buffers: bool = False

    @property
    def plain(self) -> Use:
        """The use in which a truth gives the same quantities."""
        return self if self.way else Use(order=self.order)


def cotangent_name(position: int) -> str:
    return f"_v{position}"


def variable_of(key: str | int) -> str:
    return key if isinstance(key, str) else cotangent_name(key)


class Write(NamedTuple):
    """A tensor that has changed, between two of a trial's lines."""

    tensor: str
    what: str
    stage: str
    start: int


class Trial:
    def __init__(
        self,
        subject: Subject,
        fn: Callable[..., Any],
        point: Point,
        use: Use,
        *,
        watches: bool,
        after: Trial | None = None,
    ) -> None:
        """It goes on from the trial that it comes `after`, with that one's copy of a module."""
        self.subject, self.point, self.use, self._watches = subject, point, use, watches
        self.fn, self.after = fn, after
        self._kept = [*subject.parameters, *subject.buffers] if after else []
        self.given = {name: e for name, e in point.values.items() if name not in self._kept}
        self.names: dict[str, Any] = (after.names if after else {}) | subject.names(fn)
        self.lines: list[str] = []
        self.seen: dict[Quantity, Array] = {}
        # The expression that gives each.
        self.code: dict[Quantity, str] = {}
        # Those that are complex, and so are seen as pairs.
        self.paired: set[Quantity] = set()
        # What to call those that are no output and no plain gradient.
        self.labels: dict[Quantity, str] = {}
        # The gradients that are `None`, with the expression for that.
        self.absent: dict[Quantity, str] = {}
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
            if use.way:
                use.way(self)
            else:
                self.forward()
                if use.order and self.tracked and not self.write:
                    self.backward()
        except Exception as error:
            self.error = error

    @property
    def eps(self) -> float:
        return eps_of([*self.point.values.values(), *self.outputs])

    @property
    def is_refused(self) -> bool:
        return self.error is not None and is_refusal(self.error)

    def do(self, line: str) -> None:
        self.lines.append(line)
        exec(compiled(line), self.names)

    def give(self, name: str, tensor: Any, like: str | None = None) -> None:
        """`like` is the input that it stands for, or the code of the tensor that it goes with."""
        self.given[name], self.names[name] = tensor, tensor.clone()
        like = like or name
        is_input = like in self.subject.example
        if self.wrapping and (
            like in self.subject.wrapped if is_input else is_subclass(eval(like, self.names))
        ):
            self.do(f"{name} = wrap({name})")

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

    def watching(self, stage: str, line: str) -> None:
        self.stage, start = stage, len(self.lines)
        watched = self._watched if self._watches and not self.write else {}
        before = {code: self.read(code).detach().clone() for code in watched}
        self.do(line)
        for code, old in before.items():
            new = self.read(code).detach()
            if not is_unchanged(new, old):
                self.write = self.write or Write(code, watched[code], stage, start)

    def watch(self, name: str, what: str) -> None:
        """With the memory around it, where it is a view."""
        if self._watches:
            self._watched[self.plain(name)] = what
            if eval(name, self.names)._base is not None:
                self._watched[self.plain(f"{name}._base")] = f"the memory around {what}"

    def _prepare(self) -> None:
        subject, layouts = self.subject, self.use.layouts
        keeps_module = self.use.keeps_module and module_of(self.fn) is not None
        self.do(subject.definition(self.fn, callee="module" * keeps_module))
        for name, values in self.point.values.items():
            if name in self._kept:
                self._take_over(name)
                continue
            self.give(name, values)
            is_copied = name in subject.mutated and name in self.tracked
            if name in layouts and not is_copied:
                self.do(f"{name} = {layouts[name].format(name)}")
            if name in self.tracked:
                self.do(f"{name}.requires_grad_()")
        if keeps_module and not self.after:
            self.do(f"module = {subject.callee(self.fn)}")
        arguments = {**self.point.arguments, **self.use.arguments}
        for name in subject.example:
            code = arguments.get(name, name)
            if name in subject.mutated and name in self.tracked:  # A leaf may not be written.
                code = layouts.get(name, "{0}").format(f"{name}.clone()")
            self.passed[name] = code if code.isidentifier() else f"_{name}_passed"
            if not code.isidentifier():
                self.do(f"{self.passed[name]} = {code}")
            if name not in (*subject.mutated, *subject.buffers):
                self.watch(self.passed[name], name)

    def _take_over(self, name: str) -> None:
        if self.names[name].requires_grad != (name in self.tracked):
            self.do(f"{name}.requires_grad_({name in self.tracked})")
        if self.use.resets_buffers and name in self.subject.buffers:
            self.give(f"_{name}_before", self.point.values[name], name)
            self.do(f"{name}.detach().copy_(_{name}_before)")

    @property
    def call(self) -> str:
        """On copies of what it may write, so that it can be repeated or transformed."""
        written = (*self.subject.mutated, *self.subject.buffers)
        return f"call({', '.join(e + '.clone()' * (e in written) for e in self.subject.example)})"

    def forward(self, line: str = "") -> None:
        """`line` sets `outputs`, where the plain call does not."""
        use, subject = self.use, self.subject
        _seed(use.seed)
        self.lines.append(f"torch.manual_seed({use.seed})")
        self.versions = {name: self.names[self.passed[name]]._version for name in subject.mutated}
        context = f"with torch.{use.context}():\n    " * bool(use.context)
        line = line or f"{context}outputs = call({', '.join(self.passed.values())})"
        self.watching("forward", line)
        self.outputs = self.names["outputs"]
        for position in range(len(self.outputs)):
            self.note(Quantity(0, position), f"outputs[{position}]")
            # Backward may use a written input as scratch space, unless that is a result too.
            at = position - len(subject.paths)
            if at < 0 or subject.mutated[at] in subject.returned:
                self.watch(f"outputs[{position}]", subject.output(position))
        if use.write:
            self.stage, self.refusable = "the write", len(self.lines)
            self.do(f"with torch.no_grad():\n    {use.write.format(**self.passed)}")
        if use.later:
            self._call_again(use.later)

    def _call_again(self, later: Mapping[str, Any]) -> None:
        passed, function = [], "call" if self.use.factor == 1 else "other_call"
        for name, values in later.items():
            self.give(f"_{name}_later", values, name)
            is_tracked = name in self.tracked
            if is_tracked:
                self.do(f"_{name}_later.requires_grad_()")
            passed.append(f"_{name}_later" + ".clone()" * (name in self.subject.mutated))
        if function != "call":
            self.do(self.subject.definition(self.fn, function, factor=self.use.factor))
        self.watching("a second call", f"later = {function}({', '.join(passed)})")

    def give_cotangents(self) -> dict[int, str]:
        """By output that requires grad: the variable of its cotangent."""
        use, cotangents = self.use, self.point.cotangents
        reached = [at for at in cotangents if self.outputs[at].requires_grad]
        vectors = [cotangent_name(at) for at in reached]
        for at, name in zip(reached, vectors, strict=True):
            self.give(name, cotangents[at], f"outputs[{at}]")
            if name in use.layouts:
                self.do(f"{name} = {use.layouts[name].format(name)}")
            if use.order > 1:
                self.do(f"{name}.requires_grad_()")
            self.watch(name, f"the cotangent of {self.subject.output(at)}")
        return dict(zip(reached, vectors, strict=True))

    def backward(self) -> None:
        use, cotangents = self.use, self.give_cotangents()
        reached, vectors = list(cotangents), list(cotangents.values())
        options = ", create_graph=True" if use.order > 1 else ", retain_graph=True" * use.twice
        copies = [self.passed[name] for name in self.point.arguments]
        by = self.tracked + [each for each in copies if self.names[each].requires_grad]
        line = grad_line("grads", [f"outputs[{at}]" for at in reached], by, vectors, options)
        self.watching("backward", line)
        if use.twice:
            self.watching("the repeated backward", line)
        if use.later and reached:
            outputs, by = [f"later[{at}]" for at in reached], [f"_{n}_later" for n in self.tracked]
            self.watching("the second call's backward", grad_line("_", outputs, by, vectors))
        self.note_gradients(1, "grads", {name: name for name in self.tracked})
        others = [f"grads[{at}]" for at in range(len(self.tracked), len(self.names["grads"]))]
        parts = (self.read(self.plain(e)) for e in others if self.read(e) is not None)
        self.largest_part = max((largest_finite(read(each)) for each in parts), default=0)
        inputs: dict[Any, str] = {name: name for name in self.tracked}
        if use.order > 1:
            self._differentiate_again(2, inputs, inputs | cotangents)
        if use.order > 2:
            self._differentiate_again(3, inputs | cotangents, inputs | cotangents)

    def _differentiate_again(self, order: int, of: dict[Any, str], by: dict[Any, str]) -> None:
        below, result, keys = RESULTS[order - 1], RESULTS[order], list(of)
        self.stage, grads = f"the {result}-order backward", self.names[below]
        self.refusable = len(self.lines)
        if _ends_in_an_error(grads):
            raise NotImplementedError(ONLY_ONCE if order == 2 else f"its gradient {_IS_MARKED}")
        reached = [at for at, each in enumerate(grads) if each is not None and each.requires_grad]
        values: Any = self.point.directions if order == 2 else self.point.outer
        directions = [f"_{'d' if order == 2 else 'e'}_{of[keys[at]]}" for at in reached]
        for at, name in zip(reached, directions, strict=True):
            self.give(name, values[keys[at]], f"{below}[{at}]")
        outputs = [f"{below}[{at}]" for at in reached]
        options = ", create_graph=True" * (order < self.use.order)
        self.watching(self.stage, grad_line(result, outputs, [*by.values()], directions, options))
        self.note_gradients(order, result, by)

    def note_gradients(self, order: int, variable: str, by: Mapping[Any, str]) -> None:
        for at, (key, name) in enumerate(by.items()):
            code = f"{variable}[{at}]"
            if self.names[variable][at] is None:
                self.absent[Quantity(order, key)] = code
                code = f"(torch.zeros_like({self.plain(name)}) if {code} is None else {code})"
            self.note(Quantity(order, key), code)

    def note(self, quantity: Quantity, code: str, label: str = "") -> None:
        if label:
            self.labels[quantity] = label
        code = self.plain(code)
        tensor = self.read(code)
        self.seen[quantity], self.code[quantity] = read(tensor), code
        if tensor.is_complex():
            self.paired.add(quantity)

    def code_as_seen(self, quantity: Quantity) -> str:
        code = f"{self.code[quantity]}.cpu()"
        code = f"torch.view_as_real({code}.resolve_conj())" if quantity in self.paired else code
        return f"{code}.double()"

    def shape_of(self, quantity: Quantity) -> tuple[int, ...]:
        shape = self.seen[quantity].shape
        return shape[:-1] if quantity in self.paired else shape

    def is_exact(self, quantity: Quantity) -> bool:
        return quantity.order == 0 and not is_floating(self.outputs[int(quantity.of)])


def grad_line(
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
