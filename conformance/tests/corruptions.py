"""Corrupts one fact of a right observation, and says what the judge makes of that.

`test_corruptions.py` runs a sample. For a long run: `tox -e corruptions -- 1000000`.
"""

import itertools
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, cached_property, partial
from random import Random
from typing import NamedTuple

import numpy as np
from excused import KINDS, excused
from gradient_sampling import is_subgradient, sampled_gradients
from known_cases import CRASHING, cases_showing

from gradreport.results import Verdict
from gradspec.backends.process import BackendProcess
from gradspec.cases.case import Case, Filter
from gradspec.cases.modes import id_in, in_mode
from gradspec.cases.search.strategy import round_of
from gradspec.cases.suite import Part, Selection
from gradspec.judge.facts import comparable_facts
from gradspec.judge.tolerance import scale, tolerance
from gradspec.model.arrays import gaps, is_floating, wide
from gradspec.model.facts import DERIVATIVES, FIRST_ORDER, HIGHER_ORDER, Aspect, Fact
from gradspec.model.modes import Mode
from gradspec.model.observation import Observation
from gradspec.model.program import DTYPES
from gradspec.oracle.answers import Oracle
from gradspec.triage.assess import assess
from gradspec.triage.attribution import assess_drawn
from gradspec.triage.examiner import Examiner
from gradspec.triage.findings import examine
from gradspec.triage.known import KNOWN_FAILURES, indeterminate, known_failure, suspects
from gradspec.triage.known.occurrences import occurrences

CHANGES = {
    "NaN": lambda values: values * np.nan,
    "zero": np.zeros_like,
    "sign": np.negative,
    "times 7": lambda values: values * 7,
}
MODES = list(Mode)[1:]
FAILS, SURVIVES = "fails", "SURVIVES"


class Corruption(NamedTuple):
    fact: Fact
    # A key of `CHANGES`, "missing", or for a claim "denied".
    change: str
    # Its flat index, or `None` for all.
    element: int | None = None


class Subject:
    """A case, and what a backend really gave for it."""

    def __init__(self, case, observation, backend, *, is_drawn=False):
        self.case, self.observation, self.backend = case, observation, backend
        self.oracle = Oracle(case.subject)
        # A known failure is then traced to its step, which takes more runs of the backend.
        self.is_traced = is_drawn and not suspects(backend, case.subject.way.mode).isdisjoint(
            case.ops
        )

    def __repr__(self):
        return f"{self.case.id} on {self.backend.name}"

    @cached_property
    def corruptions(self):
        """All that change something. There are none if the observation is wrong as it is."""
        if not isinstance(self.observation, Observation) or self._fails(self.observation):
            return []
        found = []
        for fact, values in comparable_facts(self.oracle.answer, self.observation).items():
            found.append(Corruption(fact, "missing"))
            if isinstance(values, bool):
                found.append(Corruption(fact, "denied"))
                continue
            for change in CHANGES:
                places = np.flatnonzero(gaps(values, _changed(values, change)))
                places = places[:: places.size // 500 + 1].tolist()
                elements = [None, *places] if len(places) > 1 else places
                found += [Corruption(fact, change, each) for each in elements]
        return found

    def fate_of(self, corruption):
        """`FAILS`, `SURVIVES`, or why the corruption is not that of a judged fact."""
        fact, change, element = corruption
        facts = dict(self.observation.facts)
        before = facts.pop(fact)
        if change == "denied":
            facts[fact] = not before
        elif change != "missing":
            places = np.arange(before.size).reshape(before.shape)
            is_chosen = element is None or places == element
            facts[fact] = np.where(is_chosen, _changed(before, change), before)
        corrupted = replace(self.observation, facts=facts)
        if self._fails(corrupted):
            return FAILS
        result = self._result_of(corrupted)
        if change == "missing" or result.verdict is Verdict.ERROR:
            return SURVIVES
        if change == "denied":
            return self._fate_of_claim(corrupted, fact)
        return self._fate_of_tensor(corrupted, fact, result)

    def _result_of(self, observation):
        if not self.is_traced:
            return assess(self.case, observation, self.backend, 1, oracle=self.oracle).result
        examiner = Examiner(self.backend, _process(self.backend.name).observe_one)
        return assess_drawn(self.case, observation, examiner, 1).result

    def _fails(self, observation):
        """Where it can, this spares the reproduction that goes with a result."""
        if self.is_traced:
            return self._result_of(observation).verdict is Verdict.FAIL
        findings = examine(self.oracle, observation, self.backend).findings
        excuse = partial(known_failure, self.backend, self.case.subject)
        return any(each.verdict is Verdict.FAIL and not excuse(each) for each in findings)

    def _fate_of_claim(self, corrupted, fact):
        if corrupted.facts[fact] is self.oracle.answer.facts[fact]:
            return "is the right answer"
        is_should = fact.aspect is Aspect.VERSION_ROSE and corrupted.facts[fact]
        is_should |= fact.aspect is Aspect.REQUIRES_GRAD and corrupted.is_transformed
        findings = examine(self.oracle, corrupted, self.backend).findings
        is_told = any(each.mismatch and each.mismatch.fact == fact for each in findings)
        return "differs, in a flag that is a should" if is_should and is_told else SURVIVES

    def _fate_of_tensor(self, corrupted, fact, result):
        answer = self.oracle.with_spread()
        right, before = answer.facts[fact], self.observation.facts[fact]
        after, bound = corrupted.facts[fact], tolerance(answer, fact)
        by_chance = indeterminate(self.backend, self.case.subject, fact, after)
        # A fact is also listed if only some of its elements are left to chance.
        if str(fact) in (result.unjudged or ()) and (
            bound >= scale(answer, fact) or not by_chance.any()
        ):
            return "is reported as not judged"
        if right.shape != after.shape:
            return SURVIVES
        left = gaps(before, after) > 0
        if not (left := left & (gaps(right, after) > 0)).any():
            return "is the right answer"
        if not (left := left & ~answer.undefined(fact) & ~by_chance).any():
            return "is in elements without a meaning"
        # A bound as large as the tensor hides nothing: that fact would have to be reported.
        bound = min(bound, np.nextafter(scale(answer, fact), 0))
        if not (left := left & (gaps(right, after) > bound) & (gaps(before, after) > bound)).any():
            return "is within rounding"
        is_known_wrong = result.verdict is Verdict.KNOWN and (gaps(right, before) > bound).any()
        if is_known_wrong and (gaps(before, after)[left] <= 4 * bound).all():
            return "is within the rounding of a known wrong formula"
        if fact.aspect in DERIVATIVES and not (left := left & ~self._is_unbounded(fact)).any():
            return "is in elements without a meaning"
        if fact.aspect is Aspect.COTANGENT_GRADIENT and np.isnan(after[left]).all():
            results = answer.facts[Fact(Aspect.KEPT, fact.subject)]
            if np.isnan(results).all():
                return "is in elements without a meaning"
        is_told = result.verdict is not Verdict.PASS or fact.aspect not in FIRST_ORDER
        is_told |= answer.has_rounded_tie
        if fact.aspect in DERIVATIVES and is_told and self._is_subgradient(corrupted, fact, left):
            return "is a valid subgradient"
        return SURVIVES

    @cached_property
    def _samples(self):
        return sampled_gradients(self.case.subject)

    def _is_unbounded(self, fact):
        """As KINK-10 has it: a second gradient on either side, or a first one both ways."""
        sides = np.array([each[fact] for each in self._samples if fact in each])
        right = wide(self.oracle.answer.facts[fact])
        if fact.aspect in HIGHER_ORDER:
            return ~np.isfinite([*sides, right]).all(0)
        return np.isposinf(sides.real).any(0) & np.isneginf(sides.real).any(0)

    def _is_subgradient(self, corrupted, fact, left):
        alike = [each for each in corrupted.facts if each.aspect is fact.aspect]
        gradients = {each: corrupted.facts[each] for each in alike}
        doubted = {each: np.zeros(values.shape, bool) for each, values in gradients.items()}
        doubted[fact] = left
        slack = max(tolerance(self.oracle.with_spread(), each) for each in alike)
        return is_subgradient(self._samples, gradients, doubted, slack)


@np.errstate(all="ignore")
def _changed(values, change):
    if change == "NaN" and not is_floating(values):
        return values
    return np.asarray(CHANGES[change](wide(values))).astype(values.dtype)


@cache
def _process(backend):
    return BackendProcess(backend, "cpu", [], 120)


def observed(case, backend="torch", *, is_drawn=False):
    process = _process(backend)
    return Subject(case, process.observe_one(case.subject), process.backend, is_drawn=is_drawn)


@cache
def _batches(part):
    if part == "search":
        return [round_of(0, number, (), ("float64", "float32")) for number in range(10)]
    return Selection(only=Part(part), dtype=DTYPES).batches()


@cache
def _candidates(part, place):
    return list(_batches(part)[place].candidates(Filter()))


def _drawn_from(part, random, *, words="", backend="torch", mode=Mode.VJP):
    while True:
        place = random.randrange(len(_batches(part)))
        candidates = [each for each in _candidates(part, place) if words in each.id]
        if case := candidates and _built(random.choice(candidates), mode):
            return observed(case, backend, is_drawn=_batches(part)[place].is_drawn)


def _built(candidate, mode):
    built = candidate.build()
    program = built and in_mode(built.subject, mode, candidate.id)
    return program and Case(id_in(mode, candidate.id), "", program.ops, program)


def _at_a_kink(random):
    subjects = (_drawn_from("ops", random, words="values=") for _ in itertools.count())
    return next(each for each in subjects if each.oracle.answer.has_kink)


def _meeting_a_condition(random):
    """A call that a known failure is about, which PyTorch may well get right."""
    places = {batch.prefix.split("/")[1]: place for place, batch in enumerate(_batches("ops"))}
    while True:
        known = random.choice(KNOWN_FAILURES)
        ops = [each for each in known.ops.split() if each in places]
        for _ in range(10 if ops and known.name not in CRASHING else 0):
            candidates = _candidates("ops", places[random.choice(ops)])
            special = [each for each in candidates if "values=" in each.id]
            candidate = random.choice(random.choice([candidates, special or candidates]))
            case = _built(candidate, random.choice(known.modes or [Mode.VJP, random.choice(MODES)]))
            if case and not case.subject.is_large and occurrences([known], case.subject):
                return observed(case)


@cache
def showing_known_failure(name):
    return [observed(case) for case in cases_showing(name)]


@cache
def with_excuse_of_a_framework(kind):
    return Subject(*excused(kind))


# Each draws a subject.
SOURCES = {
    "operator": partial(_drawn_from, "ops"),
    "special values": partial(_drawn_from, "ops", words="values="),
    "kink": _at_a_kink,
    "known condition": _meeting_a_condition,
    "program": partial(_drawn_from, "programs"),
    "search": partial(_drawn_from, "search"),
    "transform": lambda random: _drawn_from(
        random.choice(["ops", "programs"]), random, backend="functionalize"
    ),
    "another mode": lambda random: _drawn_from(
        random.choice(["ops", "ops", "programs"]), random, mode=random.choice(MODES)
    ),
}


# A long run draws these more often. A kink or a program takes many runs for each corruption.
_CHEAP = ("operator", "special values", "transform", "another mode")


def _excused_subjects():
    for name in (each.name for each in KNOWN_FAILURES if each.name not in CRASHING):
        yield from showing_known_failure(name)
    yield from map(with_excuse_of_a_framework, KINDS)


def _tally(count, worker):
    """The first worker starts with each known failure and each excuse of a framework."""
    random, fates, seen = Random(worker), Counter(), set()
    drawn = (SOURCES[each](random) for each in itertools.cycle([*SOURCES, *_CHEAP * 2]))
    for subject in itertools.chain(() if worker else _excused_subjects(), drawn):
        # These take more runs of the backend or of the reference for each corruption.
        share = 5 if subject.is_traced else 25 if subject.oracle.answer.has_kink else 1000
        share = 10 if subject.case.subject.is_large else share
        most = min(len(subject.corruptions), share, count - fates.total())
        for corruption in random.sample(subject.corruptions, most * (repr(subject) not in seen)):
            fates[fate := subject.fate_of(corruption)] += 1
            if fate == SURVIVES:
                print(subject, str(corruption.fact), *corruption[1:], sep="; ", flush=True)
        seen.add(repr(subject))
        print(f"worker {worker}: {fates.total():,}", end="\r", file=sys.stderr)
        if fates.total() == count:
            return fates, seen
    raise AssertionError("the sources never end")


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        tallies = list(pool.map(partial(_tally, int(sys.argv[1]) // 2), range(2)))
    fates = sum((each for each, _ in tallies), Counter())
    print(len(set().union(*(seen for _, seen in tallies))), "cases")
    for fate, times in fates.most_common():
        print(f"{times:9,} {fate}")
    sys.exit(SURVIVES in fates)
