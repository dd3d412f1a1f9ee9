"""What each case of the fixed suite needs of a backend, so that it is known without building it.

An id keeps its program, so `tools/catalogue.py` only ever builds the ids that are new.
"""

from __future__ import annotations

import lzma
from functools import cache, lru_cache
from pathlib import Path

import msgspec

from gradreport.results import Abilities
from gradspec.cases.narrowing import NARROWER
from gradspec.model.program import DTYPES, Program, Step
from refgrad.registry import OPERATORS

FILE = Path(__file__).with_name("catalogue.json.xz")
OUT = "out="

# Operators, their in-place forms such as `add_`, `OUT` and dtypes. Empty for an id that is no case.
Needs = frozenset[str]
# For one batch: the ends of its ids, by their needs with spaces between them.
Page = dict[str, list[str]]


def needs_of(program: Program) -> Needs:
    steps = [step for step in program.steps if step.op in OPERATORS]
    has_out = any("out" in step.kwargs for step in steps)
    return frozenset([*program.dtypes, *map(need_of, steps), *[OUT] * has_out])


def need_of(step: Step) -> str:
    """It is also the step's name in an adapter's table."""
    is_suffixed = step.targets and "out" not in step.kwargs and not step.is_subscript
    return step.op.rstrip("_") + "_" if is_suffixed else step.op


@cache
def operators_among(needs: Needs) -> list[str]:
    names = (each if each in OPERATORS else each.removesuffix("_") for each in needs)
    return sorted(OPERATORS.keys() & set(names))


def lacked_by(abilities: Abilities) -> Needs:
    """What a backend has declared that it cannot run."""
    lacked = set(DTYPES).difference(abilities.dtypes)
    if "float64" in lacked:  # Most of its cases are narrowed.
        lacked -= {wide for wide, narrow in NARROWER.items() if narrow in abilities.dtypes}
    if abilities.operators is None:
        return frozenset(lacked)
    lacked |= {*OPERATORS, *(name.rstrip("_") + "_" for name in OPERATORS), OUT}
    writes = [*abilities.writes, OUT] if abilities.writes else []
    return frozenset(lacked.difference(abilities.operators, writes))


@cache
def pages() -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(lzma.decompress(FILE.read_bytes()), type=dict[str, msgspec.Raw])


@lru_cache(maxsize=1)
def needs_by_id(batch_prefix: str) -> dict[str, Needs]:
    found: dict[str, Needs] = {}
    for needs, ends in msgspec.json.decode(pages().get(batch_prefix, b"{}"), type=Page).items():
        found |= dict.fromkeys((batch_prefix + each for each in ends), frozenset(needs.split()))
    return found
