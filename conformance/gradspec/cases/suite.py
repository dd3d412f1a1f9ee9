"""The whole fixed suite, and the filters that select from it."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from fnmatch import translate
from functools import cache, partial
from pathlib import Path
from typing import Any

import refgrad
from gradreport.scores import DEFAULT_DTYPES
from gradspec import spec
from gradspec.cases import rule_cases
from gradspec.cases.case import BY_DEFAULT, Batch, Candidate, Case, Filter
from gradspec.cases.modes import SUFFIX, id_in, in_mode
from gradspec.cases.narrowing import NARROWER
from gradspec.cases.operators import batches as operator_cases
from gradspec.cases.programs import drawn, enumerated
from gradspec.cases.rule_cases import operators_in
from gradspec.cases.sizes import CanRun, Size, Slot, runnable, slots
from gradspec.model.errors import UsageError, unknown
from gradspec.model.example import Example
from gradspec.model.modes import Mode, modes_named
from gradspec.model.program import COMPLEX_DTYPES, DTYPES, Program
from refgrad.registry import OPERATORS


class Part(str, Enum):
    RULES = "rules"
    OPS = "ops"
    PROGRAMS = "programs"


_BATCHES: dict[Part, Callable[[], Iterable[Batch]]] = {
    Part.RULES: rule_cases.batches,
    Part.OPS: operator_cases.batches,
    Part.PROGRAMS: lambda: [*enumerated.batches(), *drawn.batches()],
}

# Changes how a candidate is built.
Adapt = Callable[[Candidate], Candidate]
# An example with this in its code asks for a gradient that can be differentiated.
_SECOND = re.compile(r"create_graph=True|gradgradcheck")


@dataclass(frozen=True)
class Selection:
    """A case is selected if it passes every filter that is set."""

    only: Part | None = None
    ops: tuple[str, ...] = ()
    case: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    size: Size = Size.FULL
    # Which one, counted from 1, and of how many.
    shard: tuple[int, int] | None = None
    # Whether to keep only the operator cases of `ops` themselves.
    own: bool = False
    # The highest order of the derivatives that are asked for.
    order: int = 2
    mode: tuple[Mode, ...] = (Mode.VJP,)
    # For a backend that stands for a mode. Each case is in it where it can be, under its plain id.
    implied: Mode | None = None

    def __post_init__(self) -> None:
        if self.own and not self.ops:
            raise UsageError("--own keeps the own cases of the operators that --ops names")
        for name in self.ops:
            if name not in OPERATORS:
                raise unknown("operator", name, OPERATORS, "the spec's operator table lists them")
        for glob in self.case:
            if SUFFIX in glob:
                modes_named(glob.partition(SUFFIX)[2])
        for name in self.dtype:
            if name not in DTYPES:
                raise unknown("dtype", name, DTYPES, f"choose from {', '.join(DTYPES)}")

    @property
    def dtypes(self) -> set[str]:
        """A glob that names a dtype asks for it, so that any id can be given as it is."""
        is_named = any(re.search("float16|mixed-half|complex", glob) for glob in self.case)
        return set(self.dtype or (DTYPES if is_named else DEFAULT_DTYPES))

    @property
    def modes(self) -> list[Mode]:
        """A glob that ends in a mode asks for it, as one that names a dtype does."""
        named = {glob.partition(SUFFIX)[2] for glob in self.case}
        return [each for each in Mode if each in self.mode or each.value in named]

    def require_floating(self) -> None:
        if not all(map(_is_differentiable, self.dtypes)):
            raise UsageError("drawn programs take gradients, and so need floating-point dtypes")

    def require_dtypes(self, backend: str, available: Collection[str]) -> None:
        """Rule cases run whatever the dtypes are, and must not stand in for those asked for."""
        asked = [*filter(_is_differentiable, self.dtype)] or self.dtype
        runs = {*available, *(wide for wide, narrow in NARROWER.items() if narrow in available)}
        if asked and runs.isdisjoint(asked):
            raise UsageError(f"{backend} has no {' or '.join(asked)}, which --dtype asks for")

    def require_matches(self) -> None:
        """Each glob and each operator must select a case, though it may be another shard's."""
        named = self.dtype if self.dtypes == set(DEFAULT_DTYPES) else tuple(self.dtypes)
        whole = replace(self, shard=None, dtype=named)
        for glob in self.case:
            replace(whole, case=(glob,))._require_a_case(f"--case {glob!r}", "case")
        for name in self.ops:
            replace(whole, ops=(name,))._require_a_case(f"--ops {name}", "ops")
        if self.dtype and not self.case and self.only is not Part.RULES:
            parts = [self.only] if self.only else [Part.OPS, Part.PROGRAMS]
            if all(replace(whole, only=each)._is_empty() for each in parts):
                asked = f"--dtype {','.join(self.dtype)}"
                raise UsageError(
                    f"no case matches {asked} among the selected operators and programs"
                )

    def _require_a_case(self, flag: str, own: str) -> None:
        if not self._is_empty():
            return
        lifted = {
            f"--size {self.size.value}": replace(self, size=Size.FULL),
            "--only": replace(self, only=None),
            "--dtype": replace(self, dtype=DTYPES),
            "--mode": replace(self, mode=tuple(Mode)),
            "--order": replace(self, order=2),
            "--own": replace(self, own=False),
            "--ops": replace(self, ops=(), own=False),
            "--case": replace(self, case=()),
        }
        del lifted[f"--{own}"]
        for other, wider in lifted.items():
            if wider != self and not wider._is_empty():
                raise UsageError(f"no case matches {flag} that {other} does not leave out")
        raise UsageError(f"no case matches {flag}; `gradspec run --list` prints every id")

    def _is_empty(self) -> bool:
        own = [f"ops/{name}/" for name in self.ops]  # The likeliest come first.
        batches = sorted(self.batches(), key=lambda batch: batch.prefix not in own)
        return not any(case for batch in batches for case in self.cases(batch))

    def batches(self) -> list[Batch]:
        """The batches that may hold a selected case. None of their cases is built yet."""
        parts = [self.only] if self.only else list(Part)
        return [batch for part in parts for batch in _batches_of(part) if self._may_select(batch)]

    def cases(
        self,
        batch: Batch,
        *,
        adapt: Adapt | None = None,
        can_run: CanRun | None = None,
        without: Container[str] = (),
        with_answers: bool = False,
    ) -> Iterator[Case]:
        """`can_run` is for the smaller sizes, which choose among the cases that it accepts."""
        for place, slot in self.slots(batch, adapt, can_run):
            yield from self.cases_in(
                slot, batch, place, can_run, without, with_answers=with_answers
            )

    def slots(
        self, batch: Batch, adapt: Adapt | None = None, can_run: CanRun | None = None
    ) -> Iterator[tuple[list[int] | None, Slot]]:
        """In a shard, each with its place. At the full size, a slot is one candidate."""
        candidates = [adapt(each) if adapt else each for each in self._candidates(batch)]
        chosen, matches = slots(self.size, candidates, batch.smoke_cases, can_run), self._matches
        if self.case:
            chosen = [slot for slot in chosen if any(matches(each.id) for each in slot)]
        return self._share(batch, chosen)

    def cases_in(
        self,
        slot: Slot,
        batch: Batch,
        place: list[int] | None,
        can_run: CanRun | None,
        without: Container[str],
        *,
        with_answers: bool,
    ) -> Iterator[Case]:
        """One for each mode at most."""
        is_rule = batch.prefix.startswith("rules/")

        def is_left(mode: Mode) -> bool:
            return not any((e.id if is_rule else id_in(mode, e.id)) in without for e in slot)

        modes = list(filter(is_left, self.modes))
        runs = runnable(slot if modes else (), None if self.size is Size.FULL else can_run)
        for candidate, (subject, answer, answer_for, events) in itertools.islice(runs, 1):
            used = subject.ops if isinstance(subject, Program) else operators_in(subject.code)
            for mode in modes if self.takes(used) else ():
                if not _matcher(self._globs_for(mode))(candidate.id):
                    continue
                if isinstance(subject, Example):
                    if subject.mode is mode and (
                        self.order > 1 or not _SECOND.search(subject.code)
                    ):
                        yield Case(candidate.id, batch.chapter, used, subject, place)
                    continue
                program = in_mode(subject, self.implied or mode, candidate.id, events=events)
                if program := program or (subject if self.implied else None):
                    ask = answer if program is subject else partial(answer_for, program)
                    known = ask() if with_answers else None
                    yield Case(
                        id_in(mode, candidate.id), batch.chapter, used, program, place, known
                    )

    def _globs_for(self, mode: Mode) -> tuple[str, ...]:
        """Those that the plain id of a case of that mode may match."""
        split = (glob.partition(SUFFIX) for glob in self.case or ["*"])
        return tuple(
            glob for glob, _, end in split if (end == mode.value if end else mode in self.mode)
        )

    def takes(self, operators: Iterable[str]) -> bool:
        """Whether a case that uses these passes `--ops`."""
        return not self.ops or any(each in self.ops for each in operators)

    def has_at_most(self, count: int) -> bool:
        """By the names alone, and whatever the size."""
        named = (each for batch in self.batches() for each in self._candidates(batch))
        return next(itertools.islice(named, count // len(self.modes), None), None) is None

    @property
    def _matches(self) -> Callable[[str], object]:
        return _matcher(tuple(glob.partition(SUFFIX)[0] for glob in self.case or ["*"]))

    def _candidates(self, batch: Batch) -> Iterator[Candidate]:
        # What a smaller size takes must not depend on the filters.
        wanted = Filter(self._matches, frozenset(self.ops)) if self.size is Size.FULL else Filter()
        dtypes = self.dtypes | ({BY_DEFAULT} if not self.dtype else set())
        wanted = wanted._replace(has_complex=not dtypes.isdisjoint(COMPLEX_DTYPES.values()))
        return (e for e in batch.candidates(wanted) if e.dtypes <= dtypes or e.also_with in dtypes)

    def _share(self, batch: Batch, chosen: list[Slot]) -> Iterator[tuple[list[int] | None, Slot]]:
        """Cases are dealt out in turn, so every shard gets its part of each slow operator."""
        if not self.shard:
            yield from ((None, slot) for slot in chosen)
            return
        (number, shards), batch_place = self.shard, _places()[batch.prefix]
        for place in range((number - 1 - batch_place) % shards, len(chosen), shards):
            yield [batch_place, place], chosen[place]

    def as_json(self) -> dict[str, Any]:
        """The filters that are set, as `results.json` has them."""
        filters: dict[str, Any] = {"only": self.only and self.only.value, "ops": self.ops}
        filters |= {"case": self.case}
        filters |= {"dtype": self.dtype, "own": self.own, "order": self.order < 2 and self.order}
        filters |= {"mode": self.mode != (Mode.VJP,) and [each.value for each in self.mode]}
        size = {} if self.size is Size.FULL else {self.size.value: True}
        return {name: each for name, each in filters.items() if each} | size

    def _may_select(self, batch: Batch) -> bool:
        if self.own and batch.prefix not in [f"ops/{name}/" for name in self.ops]:
            return False
        if self.ops and batch.ops().isdisjoint(self.ops):
            return False
        literal_starts = [re.split(r"[*?[]", glob)[0] for glob in self.case or ["*"]]
        return any(
            start.startswith(batch.prefix) or batch.prefix.startswith(start)
            for start in literal_starts
        )


def _is_differentiable(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


@cache
def _matcher(globs: tuple[str, ...]) -> Callable[[str], object]:
    return bool if "*" in globs else re.compile("|".join(map(translate, globs)) or "(?!)").match


@cache
def _batches_of(part: Part) -> list[Batch]:
    return [replace(batch, ops=cache(batch.ops)) for batch in _BATCHES[part]()]


@cache
def _places() -> dict[str, int]:
    return {batch.prefix: place for place, batch in enumerate(Selection().batches())}


@cache
def digest() -> str:
    """Names the suite by what defines it: the examples, the generators, and the reference."""
    examples = [each.code for rule in spec.rules().values() for each in rule.examples]
    sources = [
        source
        for folder in (Path(__file__).parent, Path(refgrad.__file__).parent)
        for source in sorted(
            path.read_text(encoding="utf-8")
            for path in [*folder.rglob("*.py"), *folder.rglob("*.json")]
        )
    ]
    return hashlib.sha256("\0".join([*examples, *sources]).encode()).hexdigest()[:16]
