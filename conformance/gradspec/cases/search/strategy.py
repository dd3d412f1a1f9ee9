"""The programs of the search, as a Hypothesis strategy and as seeded batches."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

import hypothesis
from hypothesis import strategies

from gradspec.cases.builder import Builder, build, require
from gradspec.cases.case import Batch, Built, Candidate, Filter
from gradspec.cases.search.drawing import EVERYTHING, Drawing, Support
from gradspec.cases.search.pool import Pool
from gradspec.cases.search.rng import Rng
from gradspec.cases.suite import Selection
from gradspec.model.errors import UsageError
from gradspec.model.program import Program
from gradspec.oracle.answers import answer_for
from refgrad import complex_support
from refgrad.registry import OPERATORS

_MOST_STEPS = 20
# There each step risks an option that has no equivalent.
_MOST_STEPS_THROUGH_AN_ADAPTER = 8
_PROGRAMS_IN_A_ROUND = 50
_TAKING_COMPLEX = [
    name for name, each in OPERATORS.items() if each.complex_support is complex_support.Support.FULL
]
# Hypothesis mixes constants from loaded modules into the integers that it draws, as `randoms`
# does. That would repeat programs, and make a seed give others in another process.
_SEEDED_RANDOMS = strategies.binary(min_size=29, max_size=29).map(Random)


def programs(
    *, ops: Sequence[str] = (), dtypes: Sequence[str] = ("float64",), max_steps: int = _MOST_STEPS
) -> strategies.SearchStrategy[Program]:
    """A Hypothesis strategy for programs that have a meaning, and that PyTorch's rules allow.

    With `ops`, each program uses at least one of those operators.
    """
    return _programs(strategies.randoms(), ops, dtypes, max_steps, with_refusals=False)


def _programs(
    randoms: strategies.SearchStrategy[Random],
    ops: Sequence[str],
    dtypes: Sequence[str],
    max_steps: int,
    support: Support = EVERYTHING,
    *,
    with_refusals: bool = True,
) -> strategies.SearchStrategy[Program]:
    Selection(ops=tuple(ops), dtype=tuple(dtypes)).require_floating()
    if max_steps < 2:
        raise UsageError(f"max_steps must be at least 2, not {max_steps}")

    def draw(random: Random) -> Program:
        rng = Rng(random.randrange)
        write = partial(_write, rng, ops, rng.pick(dtypes), max_steps, support, with_refusals)
        built = build(f"drawn/{rng.below(2**32)}", write)
        if built is None:
            hypothesis.reject()
        assert isinstance(built.subject, Program)
        return replace(built.subject, has_arbitrary_values=True)

    return randoms.map(draw)


def _write(
    rng: Rng,
    ops: Sequence[str],
    dtype: str,
    max_steps: int,
    support: Support,
    with_refusals: bool,
    builder: Builder,
) -> list[str]:
    pool = Pool(builder, rng, dtype, may_be_refused=with_refusals and rng.chance(10))
    drawing = Drawing(pool, _TAKING_COMPLEX if pool.is_complex else OPERATORS, ops, support)
    drawing.start()
    drawing.steps(until=2 + max(rng.below(max_steps - 1), rng.below(max_steps - 1)))
    outputs = drawing.outputs()
    require(outputs and (not ops or any(step.op in ops for step in builder.body)))
    if rng.chance(15) and support.writes:
        pool.attempt(partial(drawing.write_afterwards, outputs))
    steps = builder.setup + builder.body + builder.after
    require(not any(step.op in support.avoided for step in steps))
    builder.expand_cotangents = rng.chance(10)
    return outputs


def round_of(
    seed: int,
    number: int,
    ops: Sequence[str],
    dtypes: Sequence[str],
    support: Support = EVERYTHING,
) -> Batch:
    prefix = f"programs/search/{seed}/{number}/"
    most_steps = _MOST_STEPS if support.ops is None else _MOST_STEPS_THROUGH_AN_ADAPTER

    def candidates(wanted: Filter) -> Iterator[Candidate]:
        drawn: list[Program] = []

        @hypothesis.seed(prefix)
        @hypothesis.settings(
            max_examples=_PROGRAMS_IN_A_ROUND + 1,
            phases=[hypothesis.Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(_programs(_SEEDED_RANDOMS, ops, dtypes, most_steps, support))
        def keep(program: Program) -> None:
            drawn.append(program)

        with contextlib.suppress(hypothesis.errors.Unsatisfiable):  # No draw had one of `ops`.
            keep()
        # Hypothesis starts with its simplest choice, which is the same in every round.
        for position, program in enumerate(drawn[1:]):
            yield Candidate(
                f"{prefix}{position}", partial(Built, program, partial(answer_for, program))
            )

    return Batch(prefix, "Search", partial(frozenset, OPERATORS), candidates, is_drawn=True)
