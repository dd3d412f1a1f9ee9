"""The views and the writes from which programs are enumerated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy import s_

from gradspec.cases.builder import Builder, Inapplicable
from gradspec.cases.values import domains
from gradspec.model.program import GETITEM, SETITEM, Form, Ref, Step
from refgrad.geometry import Shape, contiguous

# Stands for the tensor that the view is taken of.
ITSELF = object()


@dataclass(frozen=True)
class View:
    op: str
    # The arguments, or a function from the source's shape to them.
    arguments: tuple[Any, ...] | Callable[[Shape], tuple[Any, ...]] = ()
    # Which result is kept, where there are several.
    item: int | None = None
    form: Form = Form.METHOD

    def step(self, source: str, shape: Shape, result: str | None = None) -> Step:
        given = self.arguments(shape) if callable(self.arguments) else self.arguments
        arguments = [Ref(source) if each is ITSELF else each for each in given]
        return Step(self.op, self.form, (Ref(source), *arguments), result=result, item=self.item)


VIEWS = {
    "row": View("select", (0, 1)),
    "column": View("select", (-1, 1)),
    "narrow": View("narrow", (-1, 1, 2)),
    "narrow-one": View("narrow", (0, 1, 1)),
    "tail": View(GETITEM, (s_[1:],)),
    "stepped": View(GETITEM, (s_[..., ::2],)),
    "diagonal": View("diagonal"),
    "off-diagonal": View("diagonal", (1,)),
    "t": View("t"),
    "transpose": View("transpose", (0, -1)),
    "permute": View("permute", lambda shape: ((*range(1, len(shape)), 0),)),
    "movedim": View("movedim", (-1, 0)),
    "unsqueeze": View("unsqueeze", (1,)),
    "squeeze": View("squeeze"),
    "view": View("view", (-1,)),
    "view_as": View("view_as", (ITSELF,)),
    "reshape": View("reshape", lambda shape: (tuple(shape[::-1]),)),
    "flatten": View("flatten"),
    "unflatten": View("unflatten", lambda shape: (-1, (1 if shape[-1] % 2 else 2, -1))),
    "expand": View("expand", lambda shape: (2, *shape)),
    "expand_as": View("expand_as", (ITSELF,)),
    "gapped-windows": View("unfold", (-1, 1, 2)),
    "overlapping-windows": View("unfold", (-1, 2, 1)),
    "as_strided": View("as_strided", ((2, 2), (1, 2))),
    "split": View("split", (2,), item=0),
    "split_with_sizes": View("split_with_sizes", lambda shape: ((1, shape[0] - 1),), item=1),
    "chunk": View("chunk", (2, -1), item=-1),
    "unbind": View("unbind", item=-1),
    "detach": View("detach"),
}
# Those that read memory otherwise. Only programs in a complex dtype draw them.
COMPLEX_VIEWS = {
    op: View(op, form=Form.FUNCTION)
    for op in ("conj", "adjoint", "real", "imag", "view_as_real", "view_as_complex", "_neg_view")
}


@dataclass(frozen=True)
class Site:
    """Where a write happens. Supplies operands that fit the target."""

    builder: Builder
    name: str
    base: str

    @property
    def target(self) -> Ref:
        return Ref(self.name)

    @property
    def shape(self) -> Shape:
        return tuple(self.builder[self.name].shape)

    def operand(self, shape: Shape, *, tracked: bool = True) -> Ref:
        array = domains.ordinary(f"{self.builder.seed}/w", shape)
        return self.builder.input("w", array, tracked=tracked)

    def start_of_base(self) -> Ref:
        """The base's first elements in the target's shape, which may or may not overlap it."""
        geometry = contiguous(self.shape)
        arguments = (Ref(self.base), geometry.shape, geometry.strides)
        step = Step("as_strided", Form.METHOD, arguments, result="source")
        if self.builder.peek(step) is None:
            raise Inapplicable
        self.builder.do(step)
        return Ref("source")

    def reversed_geometry(self) -> tuple[Shape, Shape]:
        shape, strides, _ = self.builder[self.name].geometry
        return shape[::-1], strides[::-1]


@dataclass(frozen=True)
class Write:
    op: str
    arguments: Callable[[Site], tuple[Any, ...]] = lambda site: ()
    form: Form = Form.INPLACE
    no_grad: bool = False

    def step(self, site: Site) -> Step:
        if self.form is Form.FUNCTION:
            return Step(self.op, self.form, self.arguments(site), {"out": site.target})
        return Step(self.op, self.form, (site.target, *self.arguments(site)), no_grad=self.no_grad)


WRITES = {
    # Operators that save the other operand, nothing, their input, and their result.
    "mul_": Write("mul", lambda site: (site.operand(site.shape),)),
    "mul_-number": Write("mul", lambda site: (-1.5,)),
    "add-augmented": Write("add", lambda site: (site.operand(site.shape[-1:]),), Form.AUGMENTED),
    "sin_": Write("sin"),
    "exp_": Write("exp"),
    "lt_": Write("lt", lambda site: (0,)),
    # Operands that alias the target.
    "mul_-itself": Write("mul", lambda site: (site.target,)),
    "sub_-alias": Write("sub", lambda site: (site.start_of_base(),)),
    "copy_-alias": Write("copy_", lambda site: (site.start_of_base(),)),
    # Writes that replace the values.
    "copy_": Write("copy_", lambda site: (site.operand(site.shape),)),
    "fill_": Write("fill_", lambda site: (1.5,)),
    "fill_-tensor": Write("fill_", lambda site: (site.operand(()),)),
    "zero_": Write("zero_"),
    "setitem": Write(SETITEM, lambda site: (s_[..., -1], site.operand(site.shape[:-1]))),
    "setitem-number": Write(SETITEM, lambda site: (0, 1.5)),
    # Writes that are not recorded.
    "mul_-no_grad": Write("mul", lambda site: (-1.5,), no_grad=True),
    "neg-out": Write("neg", lambda site: (site.operand(site.shape, tracked=False),), Form.FUNCTION),
    # Writes to the geometry.
    "t_": Write("t"),
    "transpose_": Write("transpose", lambda site: (0, -1)),
    "squeeze_": Write("squeeze"),
    "unsqueeze_": Write("unsqueeze", lambda site: (0,)),
    "as_strided_": Write("as_strided", Site.reversed_geometry),
}

# The writes that are combined with every chain of two views.
WRITES_OF_EACH_KIND = ("mul_", "copy_", "fill_", "setitem", "transpose_")
