"""Programs: straight-line steps as plain data, which print as PyTorch code."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from gradspec.model.arrays import Array, is_complex, is_floating
from gradspec.model.derivatives import Derivative, schedule, tuple_of
from gradspec.model.extensions import CODE, FUNCTIONS
from gradspec.model.facts import Phase, Stage
from gradspec.model.generator import code_for
from gradspec.model.modes import Way
from refgrad.geometry import Shape
from refgrad.registry import FUNCTIONAL, OPERATORS

REAL_DTYPES = ("float64", "float32", "float16", "bfloat16", "int64", "bool")
# By the dtype of their parts.
COMPLEX_DTYPES = {"float64": "complex128", "float32": "complex64"}
DTYPES = (*REAL_DTYPES, *COMPLEX_DTYPES.values())
GETITEM, SETITEM = "getitem.basic", "setitem.basic"
ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/", "remainder": "%", "pow": "**"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
SYMBOLS = ARITHMETIC | COMPARISONS | {"neg": "-", "matmul": "@"}


class Form(Enum):
    FUNCTION = "function"  # torch.add(x, y)
    METHOD = "method"  # x.add(y), x[0]
    OPERATOR = "operator"  # x + y
    INPLACE = "inplace"  # x.add_(y), x[0] = y
    AUGMENTED = "augmented"  # x += y


@dataclass(frozen=True)
class Ref:
    """A tensor of the program, as an argument."""

    name: str


@dataclass(frozen=True)
class Constant:
    """A constant of the `torch` module, such as a dtype, as an argument."""

    name: str


@dataclass(frozen=True)
class Step:
    op: str
    form: Form
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    # A name for the result, or one for each of several. A write has none.
    result: str | tuple[str, ...] | None = None
    # Keeps only this one of several results.
    item: int | None = None
    no_grad: bool = False
    # Its results are not unique, or it turns such results into ones that are. Neighbouring
    # inseparable steps mean something only together, and as they are.
    is_inseparable: bool = False
    # The strides that the results were seen to have, which the reference then gives them too.
    strides: tuple[Shape, ...] = ()
    # For a step of a user's code: where it stands there.
    source: str | None = None

    @property
    def results(self) -> tuple[str, ...]:
        return (self.result,) if isinstance(self.result, str) else self.result or ()

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """Every tensor among the arguments, once."""
        arguments = leaves_of([*self.args, *self.kwargs.values()])
        return tuple(dict.fromkeys(each.name for each in arguments if isinstance(each, Ref)))

    def with_arguments(self, change: Callable[[Any], Any]) -> Step:
        kwargs = {name: with_leaves(each, change) for name, each in self.kwargs.items()}
        return replace(self, args=with_leaves(self.args, change), kwargs=kwargs)

    def renamed(self, rename: Callable[[str], str]) -> Step:
        step = self.with_arguments(lambda arg: Ref(rename(arg.name)) if type(arg) is Ref else arg)
        return replace(step, result=self.result and with_leaves(self.result, rename))

    @cached_property
    def targets(self) -> tuple[str, ...]:
        """The tensors that the step writes to. Only `out=` can name several."""
        in_place = self.form in (Form.INPLACE, Form.AUGMENTED) or self.kwargs.get("inplace")
        written = self.args[0] if in_place else self.kwargs.get("out", ())
        return tuple(each.name for each in leaves_of([written]))

    @property
    def is_statement(self) -> bool:
        return self.form is Form.AUGMENTED or self.op.startswith("setitem")

    @property
    def is_subscript(self) -> bool:
        return self.op.startswith(("getitem", "setitem"))

    @property
    def is_call(self) -> bool:
        """Whether it is written with parentheses, and not with a symbol or a subscript."""
        is_spelt = self.is_subscript or self.op in CODE
        return not is_spelt and self.form not in (Form.OPERATOR, Form.AUGMENTED)

    @property
    def makes_complex(self) -> bool:
        """Of real operands too."""
        is_transform = self.op in OPERATORS and OPERATORS[self.op].family == "fft"
        if self.op in ("complex", "polar", "view_as_complex") or (
            is_transform and "shift" not in self.op
        ):
            return True
        return any(type(each) is complex for each in (*self.args, *self.kwargs.values()))

    @property
    def is_random(self) -> bool:
        """Whether its operator can draw numbers."""
        is_fill = self.op in OPERATORS and OPERATORS[self.op].family == "random"
        return is_fill or (self.op == "rrelu" and self.is_inseparable)

    @cached_property
    def code(self) -> str:
        """The call alone: without the names of its results, and outside any grad mode."""
        args = [spell(arg) for arg in self.args]
        if self.op in CODE:
            return CODE[self.op].format(*args)
        if self.is_subscript:
            index = self.args[1] if isinstance(self.args[1], tuple) else (self.args[1],)
            subscript = f"{args[0]}[{', '.join(map(spell, index)) or '()'}]"
            return f"{subscript} = {args[2]}" if self.is_statement else subscript
        if self.form is Form.AUGMENTED:
            return f"{args[0]} {SYMBOLS[self.op]}= {args[1]}"
        if self.form is Form.OPERATOR:
            if len(args) == 1:
                return f"{SYMBOLS[self.op]}{args[0]}"
            left = f"({args[0]})" if args[0].startswith("-") else args[0]
            return f"{left} {SYMBOLS[self.op]} {args[1]}"
        args += [f"{name}={spell(value)}" for name, value in self.kwargs.items()]
        declared = OPERATORS.get(self.op)
        module, stem = (declared.module, declared.stem) if declared else ("torch", self.op)
        owner = module if self.form is Form.FUNCTION or module == FUNCTIONAL else args.pop(0)
        call = f"{owner}.{stem}{'_' * (self.form is Form.INPLACE)}({', '.join(args)})"
        return call if self.item is None else f"{call}[{self.item}]"

    def lines(self, statement: str | None = None) -> list[str]:
        """The step as source code, or `statement` in the step's grad mode."""
        if statement is None:
            names = self.result if isinstance(self.result, str) else tuple_of(self.result or ())
            statement = self.code if self.result is None else f"{names} = {self.code}"
        return ["with torch.no_grad():", f"    {statement}"] if self.no_grad else [statement]


@dataclass(frozen=True, repr=False)
class Program:
    """`setup` makes the inputs from dense buffers, `body` computes the outputs from them, and
    `after` writes to either. The `derivatives` are taken last.
    """

    buffers: Mapping[str, Array]
    setup: tuple[Step, ...]
    inputs: tuple[str, ...]
    # The inputs that require grad. They are leaves.
    tracked: tuple[str, ...]
    body: tuple[Step, ...]
    outputs: tuple[str, ...]
    after: tuple[Step, ...]
    derivatives: tuple[Derivative, ...] = ()
    # By differentiable output. A 0-d one is expanded, as the backward of `sum()` gives it.
    cotangents: Mapping[str, Array] = field(default_factory=dict)
    # By tracked input. Empty if the program takes only first gradients.
    directions: Mapping[str, Array] = field(default_factory=dict)
    way: Way = Way()  # noqa: RUF009
    # The inputs that are symmetric matrices, and can only move as such.
    symmetric: tuple[str, ...] = ()
    # Whether its values are arbitrary, and not chosen so that any sound formula keeps its digits.
    has_arbitrary_values: bool = False
    # Whether it is one of the suite's large cases, or what shrinking has left of one.
    is_large: bool = False
    # Whether it is there to show that an operator of float16 has the range of float32 inside.
    has_wide_steps: bool = False

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.setup + self.body + self.after

    @property
    def stages(self) -> tuple[Stage, ...]:
        """One for each step."""
        phases = (Phase.SETUP, Phase.BODY, Phase.AFTER)
        return tuple(stage for phase in phases for stage, _ in self.staged(phase))

    def staged(self, phase: Phase) -> list[tuple[Stage, Step]]:
        first, steps = 0, self.setup
        if phase is not Phase.SETUP:
            first, steps = len(steps), self.body
        if phase is Phase.AFTER:
            first, steps = first + len(steps), self.after
        return [(Stage(phase, at, step.code), step) for at, step in enumerate(steps, first)]

    def with_vectors(
        self, cotangents: Mapping[str, Array], directions: Mapping[str, Array]
    ) -> Program:
        """With the derivatives that its way takes of them."""
        directions = directions if cotangents else {}
        derivatives = schedule(self.way, has_directions=bool(directions)) if cotangents else ()
        return replace(self, derivatives=derivatives, cotangents=cotangents, directions=directions)

    def in_way(self, way: Way) -> Program:
        return replace(self, way=way).with_vectors(self.cotangents, self.directions)

    @property
    def is_random(self) -> bool:
        return any(step.op == "manual_seed" for step in self.setup)

    @property
    def definitions(self) -> list[str]:
        """Of the custom Functions that it uses."""
        return [FUNCTIONS[op] for op in sorted(FUNCTIONS.keys() & {e.op for e in self.body})]

    def renamed(self, rename: Callable[[str], str]) -> Program:
        def names(old: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(map(rename, old)))

        def arrays(old: Mapping[str, Array]) -> dict[str, Array]:
            return {rename(name): each for name, each in old.items()}

        return replace(
            self.with_steps(lambda step: step.renamed(rename)),
            buffers=arrays(self.buffers),
            inputs=names(self.inputs),
            tracked=names(self.tracked),
            outputs=names(self.outputs),
            cotangents=arrays(self.cotangents),
            directions=arrays(self.directions),
            symmetric=names(self.symmetric),
        )

    def with_steps(self, change: Callable[[Step], Step]) -> Program:
        setup, body, after = (tuple(map(change, e)) for e in (self.setup, self.body, self.after))
        return replace(self, setup=setup, body=body, after=after)

    def with_arrays(self, change: Callable[[Array], Array]) -> Program:
        def changed(arrays: Mapping[str, Array]) -> dict[str, Array]:
            return {name: change(each) for name, each in arrays.items()}

        return replace(
            self,
            buffers=changed(self.buffers),
            cotangents=changed(self.cotangents),
            directions=changed(self.directions),
        )

    @property
    def returned(self) -> tuple[str, ...]:
        """What the body returns as a function: its outputs, and what `after` writes to.

        Without outputs it returns what the step that must raise makes or writes to. Unread, that
        step might never run.
        """
        needed = (name for step in self.after for name in step.operands if name not in self.inputs)
        made = (name for step in self.body[-1:] for name in step.results or step.targets)
        last = tuple(name for name in made if name not in self.inputs)
        return tuple(dict.fromkeys([*(self.outputs or last), *needed]))

    @property
    def dtypes(self) -> set[str]:
        arguments = leaves_of([[*step.args, *step.kwargs.values()] for step in self.steps])
        named = {each.name for each in arguments if isinstance(each, Constant)}
        held = {each.dtype.name for each in self.buffers.values()} | named.intersection(DTYPES)
        if any(step.makes_complex for step in self.steps):
            floats = [each for each in held if each not in ("int32", "int64", "bool")] or [
                "float32"
            ]
            held |= {COMPLEX_DTYPES.get(each, "complex64") for each in floats if "float" in each}
        return held

    @property
    def size(self) -> tuple[int, int]:
        return len(self.steps), sum(each.size for each in self.buffers.values())

    def __str__(self) -> str:
        """PyTorch code that leaves the tensors in `inputs` and `outputs`."""
        lines = self.definitions
        lines += [f"{name} = {literal(each)}" for name, each in self.buffers.items()]
        lines += [line for step in self.setup for line in step.lines()]
        lines += [f"{name}.requires_grad_()" for name in self.tracked]
        lines += [line for step in self.body + self.after for line in step.lines()]
        ends = f"inputs, outputs = {tuple_of(self.inputs)}, {tuple_of(self.outputs)}"
        return "\n".join([*lines, ends])

    __repr__ = __str__

    def run(self, torch: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Runs the steps on a module with PyTorch's API. Gives the inputs and the outputs."""
        names = {"torch": torch, "inf": math.inf, "nan": math.nan}
        exec(str(self), names)
        return names["inputs"], names["outputs"]

    @property
    def ops(self) -> list[str]:
        return sorted({step.op for step in self.steps} & OPERATORS.keys())


def depending_on(names: Iterable[str], steps: Iterable[Step]) -> Iterator[tuple[int, Step]]:
    """The steps whose values these tensors reach, with their positions."""
    reached = set(names)
    for at, step in enumerate(steps):
        if reached.intersection(step.operands):
            reached.update(step.results + step.targets)
            yield at, step


def indented(lines: Sequence[str]) -> list[str]:
    return [textwrap.indent(each, "    ") for each in lines]


def detaching(name: str) -> Step:
    """For an input that is a view. A leaf that is itself a view has rules of its own (VIEW-15)."""
    return Step("detach", Form.METHOD, (Ref(name),), result=name)


def spell(value: Any) -> str:
    """An argument as source code."""
    if isinstance(value, Ref):
        return value.name
    if isinstance(value, Constant):
        return f"torch.{value.name}"
    if isinstance(value, tuple):
        return tuple_of([spell(each) for each in value])
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, slice):
        bounds = (value.start, value.stop, *([value.step] if value.step else []))
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    return "..." if value is Ellipsis else repr(value)


# Nobody reads more numbers than this, and their digits would take seconds to write and to parse.
_MOST_IN_DIGITS = 10_000


def literal(values: Array, *options: str) -> str:
    arguments = ", ".join([f"dtype=torch.{values.dtype}", *options])
    if values.size == 0:
        return f"torch.zeros({values.shape}, {arguments})"
    is_short = values.size <= _MOST_IN_DIGITS or is_complex(values)
    spelt = code_for(values) or (_digits if is_short else _packed)(values)
    return f"torch.tensor({spelt}, {arguments})"


def _packed(values: Array) -> str:
    """Code for the same nested lists, from their bytes."""
    code = "d" if values.dtype == float else "f" if is_floating(values) else "q"
    digits = values.astype(code).tobytes().hex()
    return f"memoryview(bytes.fromhex('{digits}')).cast('{code}', {values.shape}).tolist()"


def nested(values: Array) -> str:
    return code_for(values) or _digits(values)


def _digits(values: Array) -> str:
    """With the fewest digits that give back the same number in its dtype."""
    if values.ndim:
        return f"[{', '.join(map(_digits, values))}]"
    if not is_complex(values):
        digits = str(values[()])
        if digits == "-0":  # Of a bfloat16. Python would read an integer, which has no sign.
            return "-0.0"
        # A kernel that orders floats by their bits sees the sign of a NaN.
        return "-nan" if digits.endswith("nan") and np.signbit(values) else digits
    real, imag = _digits(values.real), _digits(values.imag)
    # A sum would lose the sign of a zero, and make a NaN of an infinity.
    is_plain = np.isfinite(values) and "-0.0" not in (real, imag)
    return f"{real}{'+' * (imag[0] != '-')}{imag}j" if is_plain else f"complex({real}, {imag})"


def leaves_of(arguments: Iterable[Any]) -> Iterator[Any]:
    """The arguments, with lists and tuples of them opened up."""
    for each in arguments:
        yield from leaves_of(each) if isinstance(each, list | tuple) else [each]


def with_leaves(argument: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(with_leaves(each, change) for each in argument)
    return change(argument)
