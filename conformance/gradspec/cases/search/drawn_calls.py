"""Adds a call of a given operator to a program that is being drawn."""

from __future__ import annotations

from dataclasses import replace

from gradspec.cases.builder import Builder, require
from gradspec.cases.operators.complex_cases import adapted
from gradspec.cases.operators.description import Call, Operand
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.recipe import WRITES, Recipe, forms_of, write_step
from gradspec.cases.search.fitting import is_in_domain, is_plain, resized
from gradspec.cases.search.pool import Pool
from gradspec.cases.values.layouts import lay_out
from gradspec.model.arrays import dtype_of_parts
from gradspec.model.program import Form, Ref, Step
from refgrad.registry import Declaration


def compute(
    pool: Pool, operator: Declaration, source: str | None, *, no_grad: bool = False
) -> None:
    """Calls the operator on `source`, or on inputs of its own."""
    call = _call_for(pool, operator, source)
    if call.needs_invariants:
        _splice(pool, operator, call)
        return
    require(not call.is_random)
    forms = [each for each in forms_of(operator) if each in ("function", "method", "operator")]
    require(forms)
    form = "operator" if call.only_operator else pool.rng.pick(forms)
    require(not (form == "operator" and call.kwargs))
    call = _with_operands(pool, operator, call, source, is_write=False)
    args = list(call.args)
    if form == "method":
        args.insert(0, args.pop(call.receiver))
        require(isinstance(args[0], Ref))
    # A view that is taken in no_grad has rules of its own (VIEW-9).
    no_grad = no_grad and not operator.aliases
    step = Step(operator.name, Form(form), tuple(args), call.kwargs, no_grad=no_grad)
    pool.compute(step, "v" if operator.family == "view" else "y")


def write(
    pool: Pool, operator: Declaration, form: str, target: str, *, no_grad: bool = False
) -> None:
    require(DESCRIPTIONS[operator.name].fits_any_shape)
    _write(pool, operator, form, _call_for(pool, operator, target), target, no_grad=no_grad)


def write_afresh(
    pool: Pool, operator: Declaration, form: str, layout: str | None, *, tracked: bool
) -> None:
    """Writes to a new tensor that suits the call: a copy of an input, or a view of that copy."""
    call, name = _call_for(pool, operator, None), pool.name("x")
    require(is_plain(call.operands[0]))
    laid_out = lay_out(pool.values(call.operands[0], name), layout)
    original = pool.builder.input(name, laid_out.buffer, tracked=tracked)
    (target,) = pool.compute(Step("clone", Form.METHOD, (original,)))
    if view := laid_out.view(target, target):
        (target,) = pool.compute(view, "v")
    _write(pool, operator, form, call, target, no_grad=False)


def _write(
    pool: Pool, operator: Declaration, form: str, call: Call, target: str, *, no_grad: bool
) -> None:
    is_fill = operator.family == "random"
    require(is_fill or not (call.needs_invariants or call.is_random))
    require(isinstance(call.args[0], Operand) and not call.only_operator)
    require(not (WRITES[form] is Form.AUGMENTED and call.kwargs))
    call = _with_operands(pool, operator, call, target, is_write=True)
    no_grad = no_grad and operator.family != "view"
    step = replace(write_step(operator, call, form), no_grad=no_grad, is_inseparable=is_fill)
    pool.add(step)
    if is_fill:  # The numbers are the backend's own, but the history that they leave is not.
        pool.builder.prepare(Step("manual_seed", Form.FUNCTION, (0,)))
        pool.add(
            Step("fill_", Form.INPLACE, (Ref(target), 0.625), no_grad=True, is_inseparable=True)
        )


def _call_for(pool: Pool, operator: Declaration, source: str | None) -> Call:
    tensor = pool.builder[source] if source else None
    calls = pool.choices.calls(operator.name, None if tensor is None else tensor.ndim)
    require(calls)
    call = pool.rng.pick(calls)
    if pool.is_complex and (tensor is None or tensor.is_complex()):
        call = adapted(operator, call)
        require(tensor is None or not call.needs_invariants)
    if tensor is None:
        return call
    require(is_in_domain(tensor, call.operands[0]))
    return resized(call, tensor.geometry.shape)


def _with_operands(
    pool: Pool, operator: Declaration, call: Call, first: str | None, *, is_write: bool
) -> Call:
    arguments = call.by_name(operator)
    fixed = [arguments[name] for name in operator.fixed]
    shunned = []
    if (
        first
        and pool.is_complex
        and not pool.builder[first].is_complex()
        and (is_write or pool.rng.chance(50))
    ):
        call = call.with_operands(
            [e if e in fixed else replace(e, is_real=True) for e in call.operands]
        )
    if first and is_write and not DESCRIPTIONS[operator.name].is_pointwise:
        shunned = [first, *pool.aliases(first)]

    def supply(operand: Operand) -> Ref:
        if operand in fixed:
            return pool.input(operand, tracked=False, may_be_strided=False)
        fitting = [name for name in pool.live if name not in shunned and _fits(pool, name, operand)]
        if fitting and pool.rng.chance(60):
            return Ref(pool.recent(fitting))
        may_be_tracked = operand.may_be_tracked and not operand.dtype
        return pool.input(operand, tracked=may_be_tracked and not pool.rng.chance(25))

    given = [Ref(first)] if first else []
    return call.with_operands([*given, *map(supply, call.operands[len(given) :])])


def _fits(pool: Pool, name: str, operand: Operand) -> bool:
    tensor = pool.builder[name]
    dtype = dtype_of_parts(pool.dtype).name if operand.is_real else pool.dtype
    if (tensor.shape, tensor.dtype.name) != (operand.shape, operand.dtype or dtype):
        return False
    return operand.dtype == "bool" or (is_plain(operand) and is_in_domain(tensor, operand))


def _splice(pool: Pool, operator: Declaration, call: Call) -> None:
    """Adds a whole operator case, whose results are not unique and so are only read."""
    require(not call.is_random)
    suffix, builder = pool.name("_"), pool.builder
    part = Builder(f"{builder.seed}/{suffix}")
    outputs = Recipe(operator, call, {"dtype": pool.dtype}).write(part)
    for name, values in part.buffers.items():
        builder.input(name + suffix, values, tracked=name in part.tracked)
    builder.projections |= {name + suffix: each for name, each in part.projections.items()}
    for step in part.body:
        builder.do(step.renamed(lambda name: name + suffix))
    pool.require_sound()
    pool.finished += [name + suffix for name in outputs]
