"""Operator cases: each described call of an operator, varied along the axes that all share.

A case departs from the plain one on at most two axes, the call being one. That covers every pair
of choices, keeps failures small, and lets a new choice add cases without changing any other.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from refgrad.geometry import Shape
from refgrad.registry import OPERATORS, Declaration, Forms

from ..program import ARITHMETIC, GETITEM, SYMBOLS, Form, Ref, Step
from . import values
from .builder import Builder, Inapplicable, build
from .case import Batch, Draft
from .operators import DESCRIPTIONS
from .operators.description import Call, Operand

OPERAND_NAMES = "xyz"
_VALUES = {"ordinary": values.ordinary, "halves": values.halves, "zeros": values.with_zeros}
_LAYOUTS = ("transposed", "strided", "expanded")
# What cases use beside their own operator, to lay out, copy and overwrite tensors.
_HELPERS = frozenset({"permute", GETITEM, "expand", "detach", "clone", "fill_"})


def _forms(operator: Declaration) -> list[str]:
    offered = {
        "function": Forms.FUNCTION in operator.forms,
        "method": Forms.METHOD in operator.forms,
        "operator": operator.name in SYMBOLS,
        "inplace": Forms.INPLACE in operator.forms,
        "augmented": operator.name in ARITHMETIC,
        "inplace-on-leaf": Forms.INPLACE in operator.forms,
        "out": Forms.OUT in operator.forms,
        "out-empty": Forms.OUT in operator.forms,
        "out-tracked": Forms.OUT in operator.forms,
    }
    return [form for form, exists in offered.items() if exists]


def _departures(operator: Declaration, calls: list[Call]) -> dict[str, list[str]]:
    """For each axis, the choices other than the plain one."""
    names = OPERAND_NAMES[: max(len(call.operands) for call in calls)]
    several = len(names) > 1
    return {
        "form": _forms(operator)[1:],
        **{name: list(_LAYOUTS) for name in names},
        "values": list(_VALUES)[1:] if operator.family in ("elementwise", "compare") else [],
        "dtype": ["float32", *(["mixed"] if several else [])],
        "tracked": ["none", *(names if several else [])],
        "operands": ["same"] if several else [],
        "overwrite": [*names, "result"],
        "cotangent": ["expanded"],
    }


def _drafts(operator: Declaration) -> Iterator[Draft]:
    calls = list(DESCRIPTIONS[operator.name]())
    axes = [
        [(axis, choice) for choice in choices]
        for axis, choices in _departures(operator, calls).items()
    ]
    singles = [(), *((departure,) for axis in axes for departure in axis)]
    pairs = [pair for two in itertools.combinations(axes, 2) for pair in itertools.product(*two)]
    for call in calls:
        for departures in singles + (pairs if call is calls[0] else []):
            label = ",".join(f"{axis}={choice}" for axis, choice in departures) or "plain"
            case_id = f"ops/{operator.name}/{call.label}/{label}"
            recipe = _Recipe(operator, call, dict(departures))
            yield Draft(case_id, partial(build, case_id, recipe.write))


def batches() -> Iterator[Batch]:
    for operator in sorted(OPERATORS.values(), key=lambda each: (each.family, each.name)):
        chapter, ops = f"Operators: {operator.family}", _HELPERS | {operator.name}
        yield Batch(f"ops/{operator.name}/", chapter, ops, partial(_drafts, operator))


def _require(fits: object) -> None:
    if not fits:
        raise Inapplicable


def _laid_out(
    layout: str | None, shape: Shape, source: str, name: str
) -> tuple[Shape, Step | None]:
    """The shape of a dense buffer, and the view of it that has this layout and shape."""

    def view(op: str, argument: Any) -> Step:
        return Step(op, Form.METHOD, (Ref(source), argument), result=name)

    if layout == "transposed":
        _require(len(shape) > 1)
        return shape[::-1], view("permute", tuple(reversed(range(len(shape)))))
    if layout == "strided" and shape:
        return (*shape[:-1], 2 * shape[-1] + 1), view(GETITEM, (..., slice(1, None, 2)))
    if layout == "strided":
        return (3,), view(GETITEM, 1)
    if layout == "expanded":
        wide = [dim for dim, size in enumerate(shape) if size > 1]
        _require(wide)
        return (*shape[: wide[0]], 1, *shape[wide[0] + 1 :]), view("expand", shape)
    return shape, None


class _Recipe:
    """Turns one call and its departures from the plain case into steps."""

    def __init__(self, operator: Declaration, call: Call, choices: Mapping[str, str]) -> None:
        self.operator, self.call, self.choices = operator, call, choices
        self.form = choices.get("form", "operator" if call.only_operator else _forms(operator)[0])
        self.writes_to_copy = self.form in ("inplace", "augmented")
        self.has_out = self.form.startswith("out")

    def write(self, builder: Builder) -> list[str]:
        operands = self._operands()
        self._check_choices(operands)
        builder.expand_cotangents = "cotangent" in self.choices
        refs = [self._add_operand(builder, name, operand) for name, operand in operands.items()]
        if "operands" in self.choices:
            refs.append(refs[-1])
        args, kwargs = self.call.with_operands(refs)
        outputs = self._add_call(builder, args, kwargs)
        if overwritten := self.choices.get("overwrite"):
            _require(outputs)
            target = Ref(outputs[-1] if overwritten == "result" else overwritten)
            builder.afterwards(Step("fill_", Form.INPLACE, (target, 0.375), no_grad=True))
        if builder.expand_cotangents:
            _require(any(builder[name].requires_grad for name in outputs))
        return outputs

    def _operands(self) -> dict[str, Operand]:
        operands = self.call.operands
        if "operands" in self.choices:  # The last two become one.
            _require(len(operands) > 1)
            *others, kept, last = operands
            _require((kept.shape, kept.dtype) == (last.shape, last.dtype))
            operands = [*others, replace(kept, domain=kept.domain & last.domain)]
        return dict(zip(OPERAND_NAMES, operands, strict=False))

    def _check_choices(self, operands: dict[str, Operand]) -> None:
        choices, call = self.choices, self.call
        named = {*choices, choices.get("overwrite"), choices.get("tracked")} & set(OPERAND_NAMES)
        _require(named <= operands.keys())
        floats = [name for name, operand in operands.items() if operand.dtype is None]
        if choices.get("tracked", "none") != "none" or choices.get("dtype") == "mixed":
            _require(len(floats) > 1 and choices.get("tracked", "none") in [*floats, "none"])
        if self.form in ("operator", "augmented"):
            _require(not call.kwargs)
        if self.form in ("out", "out-empty"):  # These are the forms on constants.
            _require("tracked" not in choices)
        if self.has_out:
            _require(call.takes_out)
        if self.writes_to_copy:
            _require(choices.get("overwrite") != "x")
        if call.only_operator:
            _require("form" not in choices)
        if self.form not in ("function", "operator") and not self.has_out:
            _require(isinstance(call.args[call.receiver], Operand))

    def _add_operand(self, builder: Builder, name: str, operand: Operand) -> Ref:
        # A leaf cannot be written, so a write goes to a copy, and takes its layout from there.
        is_target = name == "x" and self.writes_to_copy
        source, viewed = ("base", "target") if is_target else (name, name)
        shape, view = _laid_out(self.choices.get(name), operand.shape, source, viewed)
        array = self._values(f"{builder.seed}/{name}", shape, operand)
        constants_only = self.form in ("out", "out-empty") or array.dtype.kind != "f"
        tracked = self.choices.get("tracked", name) == name and not constants_only
        if not is_target:
            return builder.input(name, array, tracked=tracked, view=view)
        original = builder.input(name, array, tracked=tracked)
        builder.do(Step("clone", Form.METHOD, (original,), result="base"))
        if view:
            builder.do(view)
        return Ref("target" if view else "base")

    def _values(self, seed: str, shape: Shape, operand: Operand) -> np.ndarray[Any, Any]:
        if operand.dtype == "bool":
            return values.mask(seed, shape)
        array = _VALUES[self.choices.get("values", "ordinary")](seed, shape, operand.domain)
        first_float = next(each for each in self.call.operands if each.dtype is None)
        narrow = {"float32": True, "mixed": operand is first_float}
        is_narrow = narrow.get(self.choices.get("dtype", ""), False)
        return array.astype(operand.dtype or ("float32" if is_narrow else "float64"))

    def _add_call(self, builder: Builder, args: list[Any], kwargs: dict[str, Any]) -> list[str]:
        """Adds the call in the chosen form, and returns the outputs."""
        name = self.operator.name
        if self.writes_to_copy or self.form == "inplace-on-leaf":
            form = Form.AUGMENTED if self.form == "augmented" else Form.INPLACE
            builder.do(Step(name, form, tuple(args), kwargs))
            return list(dict.fromkeys(["base", args[0].name] if self.writes_to_copy else ["x"]))
        if self.form == "method":
            args.insert(0, args.pop(self.call.receiver))
        step = Step(name, Form.FUNCTION if self.has_out else Form(self.form), tuple(args), kwargs)
        result = builder.peek(step)
        if self.has_out:
            _require(result is not None)
            shape = (0,) if self.form == "out-empty" else result.shape
            out = builder.input("out", np.ones(shape, result.dtype.numpy), tracked=False)
            builder.do(replace(step, kwargs=kwargs | {"out": out}))
            return ["out"]
        if isinstance(result, tuple):
            parts = tuple(f"part{number}" for number in range(len(result)))
            builder.do(replace(step, result=parts))
            return list(parts)
        builder.do(replace(step, result="result"))
        return ["result"]
