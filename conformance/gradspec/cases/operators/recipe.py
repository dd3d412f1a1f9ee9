"""Turns one call, and its departures from the plain case, into the steps of a program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from gradspec.cases.builder import Builder, Refused, names_of, require
from gradspec.cases.operators.description import Call, Operand
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.invariants import Tensors
from gradspec.cases.values import edges, sweeps
from gradspec.cases.values.layouts import lay_out
from gradspec.cases.values.operands import BEYOND_DOUBLES, OTHER_MIXTURES, values_of
from gradspec.model.arrays import Array
from gradspec.model.hashing import pick
from gradspec.model.program import ARITHMETIC, SYMBOLS, Constant, Form, Ref, Step, leaves_of
from refgrad.registry import Declaration, Forms
from refgrad.tensors import Tensor

OPERAND_NAMES = "xyzuvwabcdefghijklmnopqrs"
REFUSED_FORMS = ("inplace-on-leaf", "out-tracked")
INTO_AN_OPERAND = ("out-x", "out-y")
# Tensors in one list.
MANY = 259
_FAR_FROM_ORDINARY = (*edges.OF_MATRICES, *edges.MAGNITUDES, *edges.SCALES, *sweeps.KINDS)
_NOT_FINITE = (*edges.NOT_FINITE, *edges.ELSEWHERE, sweeps.SPECIAL)
_MIXED = ("mixed", "mixed-half", "mixed-int", "real-complex", "complex-real")
WRITES = {"inplace": Form.INPLACE, "augmented": Form.AUGMENTED, "flag": Form.FUNCTION}


@cache
def forms_of(operator: Declaration) -> list[str]:
    """The first is the plain one."""
    in_place = Forms.INPLACE in operator.forms
    offered = {
        "function": Forms.FUNCTION in operator.forms,
        "method": Forms.METHOD in operator.forms,
        "operator": operator.name in SYMBOLS,
        "inplace": in_place,
        "augmented": operator.name in ARITHMETIC,
        "flag": operator.takes_inplace_flag,
        "inplace-on-leaf": in_place or operator.takes_inplace_flag,
        **dict.fromkeys(
            ["out", "out-empty", "out-strided", "out-tracked"], Forms.OUT in operator.forms
        ),
    }
    return [form for form, exists in offered.items() if exists]


def write_forms(operator: Declaration) -> list[str]:
    return [form for form in forms_of(operator) if form in WRITES]


def write_step(operator: Declaration, call: Call, form: str) -> Step:
    flag = {"inplace": True} if form == "flag" else {}
    return Step(operator.name, WRITES[form], call.args, call.kwargs | flag)


class Recipe:
    def __init__(self, operator: Declaration, call: Call, choices: Mapping[str, str]) -> None:
        self.operator, self.call, self.choices = operator, call, choices
        self.description = DESCRIPTIONS[operator.name]

    def write(self, builder: Builder) -> list[str]:
        choices, call = self.choices, self.call
        plain = "operator" if call.only_operator else forms_of(self.operator)[0]
        self.form = choices.get("form", plain)
        self._check_choices()
        builder.expand_cotangents = choices.get("cotangent") == "expanded"
        builder.takes_second_gradients = choices.get("values") not in _FAR_FROM_ORDINARY
        builder.has_cotangents_above_one = choices.get("values") in sweeps.KINDS
        builder.has_wide_steps = edges.SCALES.get(choices.get("values", "")) == "float16"
        if "size" in choices:
            builder.is_large, builder.takes_second_gradients = True, False
        if call.is_random:
            builder.prepare(Step("manual_seed", Form.FUNCTION, (0,)))
        given = call.with_operands(self._add_operands(builder))
        if "tensors" in choices and isinstance(few := given.args[0], list | tuple):
            many = [pick(f"{builder.seed}/{each}", few) for each in range(MANY)]
            given = given.but(args=(many, *given.args[1:]))
        is_write = self.form in (*WRITES, "inplace-on-leaf")
        try:
            results = (self._add_write if is_write else self._add_call)(builder, given)
        except Refused as refusal:
            # Dtypes that cannot be combined are one mistake, whatever else the case varies.
            if choices.get("dtype") in _MIXED and refusal.rule == "OP-6":
                require(len(choices) + call.departures == 1)
            require(choices.keys().isdisjoint(("size", "rank")))
            require(choices.get("values") not in (*sweeps.KINDS, sweeps.SPECIAL, *edges.ELSEWHERE))
            require(choices.get("dtype") not in OTHER_MIXTURES)
            require(choices.get("options") not in ("together", "inexact"))
            require("options" not in choices or "values" not in choices)
            raise
        require(choices.get("values") not in sweeps.KINDS or not builder.audit.mixes_elements)
        require("invalid" not in choices)  # The reference has accepted the call.
        outputs = self._add_invariants(builder, results, given.args[0] if is_write else None)
        if choices.get("values") in edges.OF_MATRICES:  # They are for results that still fit.
            require(all(np.isfinite(builder[name].array).all() for name in outputs))
        if choices.get("values") == BEYOND_DOUBLES:  # A floating result rounds them anyway.
            require(not any(builder[name].dtype.can_require_grad for name in outputs))
        if overwritten := choices.get("overwrite"):
            require(results and choices.get("cotangent", "expanded") == "expanded")
            builder.note_results(outputs)
            for name in results if overwritten == "result" else [overwritten]:
                # Zero is a valid index, and so is safe if a backend wrongly reads it later.
                value = 0.375 if builder[name].dtype.can_require_grad else 0
                builder.afterwards(Step("fill_", Form.INPLACE, (Ref(name), value), no_grad=True))
        if layout := choices.get("cotangent"):
            require(any(builder[name].requires_grad for name in outputs))
            if not builder.expand_cotangents:
                # Invariants would lay the gradient out anew, and a write's goes through its base.
                require(outputs == results and not is_write)
                return [_with_cotangent(builder, name, layout) for name in outputs]
        return outputs

    def _check_choices(self) -> None:
        choices, call, form = self.choices, self.call, self.form
        if form in ("operator", "augmented"):
            require(not call.kwargs)
        if form.startswith("out"):
            require(call.takes_out)
        if form in WRITES:
            require(choices.get("overwrite") != "x")
        if form != "function" and form != "operator" and not form.startswith("out"):
            require(isinstance(call.args[call.receiver], Operand))
        if form in (*WRITES, "inplace-on-leaf") and choices.get("same", "").startswith("x"):
            require(self.description.is_pointwise)
        if call.only_operator:
            require("form" not in choices)
        if self._has_only_constants:
            require("tracked" not in choices)
        if choices.get("dtype") in ("int64", "bool", "mixed-int"):
            self._check_exact_dtype()

    def _check_exact_dtype(self) -> None:
        """A number may promote an integer operand, but an option has to fit its type."""
        call, description = self.call, self.description
        if self.choices.get("values") == "huge":
            require(self.choices["dtype"] == "int64" and not description.is_arithmetic)
        options = [*call.kwargs.values(), *([] if description.takes_numbers else call.args)]
        require(not any(isinstance(each, float) for each in options))
        if self.choices["dtype"] == "bool" and description.is_arithmetic:
            require(not call.kwargs and len(call.args) == len(call.operands))

    @property
    def _has_only_constants(self) -> bool:
        unrecorded_out = self.form.startswith("out") and self.form != "out-tracked"
        return unrecorded_out or self.choices.get("values") in _NOT_FINITE  # UNDEF-5

    def _add_operands(self, builder: Builder) -> list[Ref]:
        operands = dict(zip(OPERAND_NAMES, self.call.operands, strict=False))
        same = self.choices.get("same", "")
        kept, dropped = same[:1], same[1:]
        if same:
            require(not operands[kept].structure and not operands[dropped].structure)
            require(dropped not in (*self.choices, *self.choices.values()))
            domain = operands[kept].domain & operands.pop(dropped).domain
            operands[kept] = replace(operands[kept], domain=domain)
        arguments = self.call.by_name(self.operator)
        numbers = [each for each in leaves_of(arguments.values()) if type(each) in (int, float)]
        arrays = values_of(list(operands.values()), builder.seed, self.choices, numbers)
        fixed = [arguments[name] for name in self.operator.fixed]
        # A running statistic is written to, and so cannot stand in for another operand.
        require(not any(self.call.operands[OPERAND_NAMES.index(each)] in fixed for each in same))
        refs = {}
        for (name, operand), array in zip(operands.items(), arrays, strict=True):
            tracked = self._is_tracked(name, operand, array, is_fixed=operand in fixed)
            refs[name] = self._add_operand(builder, name, operand, array, tracked=tracked)
        require(builder.tracked or self.choices.get("tracked", "none") == "none")
        if self.call.is_random and self.form == "inplace-on-leaf":
            require("x" in builder.tracked)  # Or the numbers drawn would be compared.
        names = OPERAND_NAMES[: len(self.call.operands)]
        return [refs[kept if name == dropped else name] for name in names]

    def _is_tracked(self, name: str, operand: Operand, array: Array, *, is_fixed: bool) -> bool:
        if self._has_only_constants or not operand.may_be_tracked or array.dtype.kind in "bi":
            return False
        chosen = self.choices.get("tracked", "not-")
        if chosen.startswith("not-"):
            return not is_fixed and chosen != f"not-{name}"
        return chosen == name

    def _add_operand(
        self, builder: Builder, name: str, operand: Operand, array: Array, *, tracked: bool
    ) -> Ref:
        structure = operand.structure
        laid_out = lay_out(array, self.choices.get(name), structure.dims if structure else 0)
        if "size" in self.choices and name in self.choices:
            # The buffer is what a reproduction spells, so the generator's order must be its own.
            shape = laid_out.buffer.shape
            if self.choices[name] == "strided":
                (array,) = values_of(
                    [replace(operand, shape=shape)], builder.seed, self.choices, ()
                )
            laid_out = laid_out._replace(buffer=array.reshape(shape))
        if structure and structure.project:
            builder.projections[name] = structure.project
        if name != "x" or self.form not in WRITES:
            view = laid_out.view(name, name)
            return builder.input(name, laid_out.buffer, tracked=tracked, view=view)
        # A leaf cannot be written, so a write goes to a copy, and takes its layout from there.
        original = builder.input(name, laid_out.buffer, tracked=tracked)
        builder.do(Step("clone", Form.METHOD, (original,), result="base"))
        if view := laid_out.view("base", "target"):
            builder.do(view)
        return Ref("target" if view else "base")

    def _add_write(self, builder: Builder, call: Call) -> list[str]:
        target = call.args[0]
        if self.call.needs_invariants:
            builder.do(Step("clone", Form.METHOD, (target,), result="before"))
        form = self.form if self.form in WRITES else write_forms(self.operator)[0]
        builder.do(write_step(self.operator, call, form))
        return list(dict.fromkeys([target.name, "base" if self.form in WRITES else "x"]))

    def _add_call(self, builder: Builder, call: Call) -> list[str]:
        args, has_out = list(call.args), self.form.startswith("out")
        if self.form == "method":
            args.insert(0, args.pop(call.receiver))
        form = Form.FUNCTION if has_out else Form(self.form)
        step = Step(self.operator.name, form, tuple(args), call.kwargs)
        if not has_out:
            return list(builder.call(step))
        result = builder.peek(step)
        require(result is not None)
        several = isinstance(result, tuple)
        if self.form in INTO_AN_OPERAND:
            target = builder[name := self.form[-1]]
            require(not several and (result.shape, result.dtype) == (target.shape, target.dtype))
            builder.do(replace(step, kwargs=call.kwargs | {"out": Ref(name)}))
            return [name]
        names = names_of(result) if several else ("result",)
        parts = zip(names, result if several else [result], strict=True)
        rooms = [self._add_out(builder, name, like) for name, like in parts]
        out = tuple(map(Ref, names)) if several else Ref("result")
        builder.do(replace(step, kwargs=call.kwargs | {"out": out}))
        return list(dict.fromkeys([*names, *rooms]))

    def _add_out(self, builder: Builder, name: str, like: Tensor) -> str:
        """Adds a tensor for a result to go to, and returns the name of its base."""
        shape = (0,) if self.form == "out-empty" else like.shape
        kind = self.form.removeprefix("out-")
        layout = kind if kind in ("strided", "transposed", "conjugated") else None
        laid_out = lay_out(np.ones(shape, like.dtype.numpy), layout)
        room = f"around_{name}" if laid_out.op else name
        options = {"dtype": Constant(like.dtype.name)}
        builder.do(Step("new_ones", Form.METHOD, (Ref("x"), laid_out.buffer.shape), options, room))
        if view := laid_out.view(room, name):
            builder.do(view)
        return room

    def _add_invariants(
        self, builder: Builder, results: list[str], target: Ref | None
    ) -> list[str]:
        renamed = {"result": target.name, "x": "before"} if target else {}
        is_finite = self.choices.get("values") not in _NOT_FINITE
        tensors = Tensors(
            renamed,
            is_tied=builder.audit.tied,
            is_finite=is_finite,
            is_complex=builder["x"].is_complex(),
        )
        steps, outputs = self.call.trace(tensors)
        if not outputs:
            return results
        for step in steps:
            builder.do(step)
        builder.mark_inseparable()
        return outputs


def _with_cotangent(builder: Builder, name: str, layout: str) -> str:
    """An output from whose dense cotangent the tensor gets one of this layout."""
    rank, output = builder[name].ndim, f"{layout}_{name}"
    if not builder[name].requires_grad:
        return name
    if layout == "conjugated":
        if not builder[name].is_complex():  # That of an imaginary part then has the negative bit.
            builder.do(Step("detach", Form.METHOD, (Ref(name),), result="other"))
            builder.do(
                Step("complex", Form.FUNCTION, (Ref("other"), Ref(name)), result=f"with_{name}")
            )
            name = f"with_{name}"
        step = Step("conj", Form.METHOD, (Ref(name),))
    elif layout == "transposed":
        require(sum(size > 1 for size in builder[name].shape) > 1)
        step = Step("permute", Form.METHOD, (Ref(name), tuple(reversed(range(rank)))))
    else:
        builder.do(Step("detach", Form.METHOD, (Ref(name),), result="gaps"))
        step = Step("stack", Form.FUNCTION, ([Ref("gaps"), Ref(name)], rank))
    builder.do(replace(step, result=output))
    return output
