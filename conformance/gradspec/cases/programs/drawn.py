"""The longer programs of the fixed suite. Each opens with its theme, and goes on at random."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from gradspec.cases.builder import Builder, build, require
from gradspec.cases.case import BY_DEFAULT, Batch, Candidate, Filter
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.recipe import write_forms
from gradspec.cases.programs import frozen
from gradspec.cases.programs.parts import COMPLEX_VIEWS, VIEWS, View
from gradspec.cases.search import drawn_calls
from gradspec.cases.search.drawing import Drawing
from gradspec.cases.search.pool import Pool
from gradspec.cases.search.rng import Rng
from gradspec.cases.values import layouts
from refgrad.registry import OPERATORS, Declaration

_OPS = frozenset({*frozen.OPS, *layouts.OPS, *(view.op for view in VIEWS.values())})
_TRIES = 20
# Of each kind of complex program, the default selection has so many.
_SAMPLED = 10
_STANDARD_TAKES_ONE_IN = 10
# Where an in-place form is tried: the layout of its target, and whether that has a history.
_SITES = {"plain": (None, True), "strided": ("strided", True), "constant": ("strided", False)}

Opening = Callable[[Drawing], None]


def _must(drawing: Drawing, add: Callable[[], object]) -> None:
    require(drawing.pool.attempt(add, _TRIES))


def _in_place(operator: Declaration, form: str, site: str, drawing: Drawing) -> None:
    pool, (layout, tracked) = drawing.pool, _SITES[site]

    def add() -> None:
        drawn_calls.write_afresh(pool, operator, form, layout, tracked=tracked)

    # Where that is refused, as a resize of what requires grad is, a constant takes the call.
    if not pool.attempt(add, _TRIES):
        require(tracked)
        tracked = False
        _must(drawing, add)


def _writes_to_family(drawing: Drawing, base: str, count: int) -> None:
    for _ in range(count):
        _must(drawing, lambda: drawing.write([base, *drawing.pool.aliases(base)]))


def _base(drawing: Drawing) -> str:
    _must(drawing, partial(drawing.input, tracked=not drawing.rng.chance(25)))
    _must(drawing, drawing.clone)
    return drawing.pool.live[-1]


def _deep_chain(view: View, drawing: Drawing) -> None:
    base, depth = _base(drawing), 3 + drawing.rng.below(3)
    place = drawing.rng.below(depth)

    def chain() -> None:
        for link in range(depth):
            drawing.view(drawing.pool.live[-1], view if link == place else None)

    _must(drawing, chain)
    _writes_to_family(drawing, base, 1)


def _many_writes(drawing: Drawing) -> None:
    base = _base(drawing)
    for _ in range(3 + drawing.rng.below(3)):
        _must(drawing, lambda: drawing.view(drawing.rng.pick([base, *drawing.pool.aliases(base)])))
        _writes_to_family(drawing, base, 1)


def _written_input(drawing: Drawing) -> None:
    _must(drawing, partial(drawing.input, tracked=False))
    (given,) = drawing.pool.live
    if drawing.rng.chance(50):
        _must(drawing, drawing.aliased_input)
    _must(drawing, partial(drawing.view, given))
    _writes_to_family(drawing, given, 2)


def _through(view: View, drawing: Drawing) -> None:
    """A write through a chain of up to three views that ends in this one, or goes on from it."""
    base, pool = _base(drawing), drawing.pool

    def chain() -> None:
        for link in [*[None] * drawing.rng.below(3), view, *[None] * drawing.rng.below(2)]:
            drawing.view(pool.live[-1], link)

    _must(drawing, chain)
    last = pool.live[-1]
    _must(drawing, lambda: drawing.write([last]))
    _writes_to_family(drawing, base, drawing.rng.below(2))


def _program(
    opening: Opening, dtype: str, builder: Builder, *, writes_afterwards: bool
) -> list[str]:
    rng = Rng.seeded(builder.seed)
    pool = Pool(builder, rng, dtype, frozen.CHOICES, may_be_refused=rng.chance(10))
    drawing = Drawing(pool, frozen.OPS)
    opening(drawing)
    drawing.steps(until=len(builder.body) + 1 + rng.below(3))
    for _ in range(3):  # Constants alone would leave no gradient to judge.
        if not any(builder[name].requires_grad for name in pool.live):
            pool.attempt(drawing.write, _TRIES)
    outputs = drawing.outputs()
    require(outputs)
    if writes_afterwards:
        _must(drawing, partial(drawing.write_afterwards, outputs))
    return outputs


def _covers(label: str, number: int) -> tuple[str, int]:
    return label, number // _STANDARD_TAKES_ONE_IN


def _batch(
    name: str, openings: dict[str, Opening], count: int, op: str = "clone", smoke_cases: int = 0
) -> Batch:
    dtype = "complex128" if name.startswith("complex/") else "float64"

    def candidates(wanted: Filter) -> Iterator[Candidate]:
        for label, opening in openings.items():
            for number in range(count):
                case_id = f"programs/{name}/{label}{number}"
                write = partial(
                    _program, opening, dtype, writes_afterwards=name == "written-afterwards"
                )
                covers = partial(_covers, label, number)
                if wanted.matches_id(case_id):
                    made = Candidate(
                        case_id, partial(build, case_id, write), frozenset([dtype]), covers
                    )
                    yield (
                        made._replace(also_with=BY_DEFAULT)
                        if "complex" in dtype and number < _SAMPLED
                        else made
                    )

    ops = partial(_OPS.union, {op}, COMPLEX_VIEWS if "complex" in dtype else ())
    return Batch(f"programs/{name}/", "Programs", ops, candidates, smoke_cases, is_drawn=True)


def batches() -> Iterator[Batch]:
    for name, operator in OPERATORS.items():
        openings: dict[str, Opening] = {
            f"{form},{site}/": partial(_in_place, operator, form, site)
            for form in write_forms(operator)
            for site in _SITES
        }
        if openings and not DESCRIPTIONS[name].needs_complex:
            yield _batch(f"in-place/{name}", openings, 8, name)
    for name, view in VIEWS.items():
        yield _batch(f"deep-chain/{name}", {"": partial(_deep_chain, view)}, 40)
    yield _batch("many-writes", {"": _many_writes}, 500, smoke_cases=8)
    yield _batch("written-input", {"": _written_input}, 400, smoke_cases=8)
    yield _batch("written-afterwards", {"": _many_writes}, 300, smoke_cases=8)
    for name, view in COMPLEX_VIEWS.items():
        yield _batch(f"complex/{name}", {"": partial(_through, view)}, 100, smoke_cases=2)
    yield _batch("complex/many-writes", {"": _many_writes}, 200, smoke_cases=2)
    yield _batch("complex/written-input", {"": _written_input}, 100, smoke_cases=2)
