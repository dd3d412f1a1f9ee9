"""The reference takes each argument in the place, and under the name, that PyTorch does."""

import inspect
from dataclasses import replace

import pytest
import torch

import refgrad
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.eager.scope import Scope
from gradspec.model.arrays import gaps
from gradspec.model.program import Form
from refgrad.registry import OPERATORS

# The reference takes the documented names. For these, PyTorch itself takes others.
MISDOCUMENTED = {
    "cholesky_inverse", "cholesky_solve", "copy_", "linalg.cholesky", "linalg.eig", "linalg.eigh",
    "linalg.householder_product", "linalg.lstsq", "linalg.solve_triangular", "ormqr",
    "linalg.eigvalsh", "tensor_split", "hsplit", "vsplit", "dsplit",
}  # fmt: skip
# Their overloads have parameters of their own, which no one signature shows.
OVERLOADED = {"norm", "scatter", "split", "to", "uniform_", "zeros_like"}
NAMES = [name for name, each in OPERATORS.items() if each.definition and name not in OVERLOADED]


def respellings(step, module):
    """The step with every argument that can be given by name, and then by position."""
    signature = inspect.signature(OPERATORS[step.op].definition)
    if any(each.kind is each.VAR_POSITIONAL for each in signature.parameters.values()):
        return
    try:
        given = signature.bind(*step.args, **step.kwargs).arguments
    except TypeError:  # Sizes that are spread out.
        return
    if module is refgrad or step.op not in MISDOCUMENTED:
        by_name = dict(given)
        receiver = () if step.form is Form.FUNCTION else (by_name.pop(next(iter(by_name))),)
        yield replace(step, args=receiver, kwargs=by_name)
    slots = [each for each in signature.parameters.values() if each.kind != each.KEYWORD_ONLY]
    while slots[-1].name not in given:
        slots.pop()
    if "stable" not in given:  # With it, PyTorch's `sort` takes keywords only.
        args = tuple(given.pop(each.name, each.default) for each in slots)
        yield replace(step, args=args, kwargs=given)


def outcome(module, program, original, step):
    scope = Scope(module)
    scope.tensors.update({name: scope.tensor(each) for name, each in program.buffers.items()})
    for earlier in program.steps[: program.steps.index(original)]:
        scope.run(earlier)
    result = scope.evaluate(step)
    return [scope.read(each) for each in (result if isinstance(result, tuple) else [result])]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_every_spelling_of_a_call_gives_the_same(cases, name):
    seen, plain = set(), "dtype=complex128" if DESCRIPTIONS[name].needs_complex else "plain"
    for call in DESCRIPTIONS[name].calls:
        shape_of_call = len(call.args), tuple(call.kwargs)
        if shape_of_call in seen or call.only_operator or call.departures > 1:
            continue
        seen.add(shape_of_call)
        (case,) = cases(f"ops/{name}/{call.label}/{plain}")
        program = case.subject
        if not program.outputs or name == "pstrf" or "pivot" in call.kwargs:
            continue
        step = next(each for each in program.body if each.op == name and each.result != "base")
        for module in (refgrad, torch):
            expected = outcome(module, program, step, step)
            for respelt in respellings(step, module):
                actual = outcome(module, program, step, respelt)
                # LAPACK's gelsy does not repeat its last digit.
                for both in zip(actual, expected, strict=True):
                    assert gaps(*both).max(initial=0) < 1e-12
