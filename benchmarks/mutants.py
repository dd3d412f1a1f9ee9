"""Does the suite notice a change to its own reference? `python benchmarks/mutants.py [COUNT]`

A first pass notes which cases reach each mutant. Then the mutant runs the spec's examples among
them, and judges PyTorch on the others, as `gradspec run --strict` does. Every task has a process of
its own, which imports gradspec only after refgrad's source has been rewritten. None uses the store.
"""

from __future__ import annotations

import builtins
import multiprocessing
import operator
import os
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import reduce
from typing import TYPE_CHECKING, TypeVar

import mutation
from gradreport.summary import table
from gradspec.runner.cores import usable_cores
from mutation import Mutant

if TYPE_CHECKING:
    from gradspec.cases.case import Candidate

_MOST_CASES = 1500
_SECONDS_FOR_A_CASE = 60
# By batch, the ids of the cases that reach a mutant.
Reach = dict[str, list[str]]
Result = TypeVar("Result")


def _reaching(mutants: Sequence[Mutant], part: int, parts: int) -> list[Reach]:
    reached: set[int] = set()
    setattr(builtins, mutation.PROBE, reached.add)
    mutation.probe(mutants)
    from gradspec.backends import start_adapter
    from gradspec.cases.case import Filter
    from gradspec.cases.suite import Selection
    from gradspec.model.program import Program

    batches, reference = Selection().batches(), start_adapter("reference", "other")
    by_importing = set(reached)
    found: list[Reach] = [defaultdict(list) for _ in mutants]
    for batch in batches[part::parts]:
        for candidate in batch.candidates(Filter()):
            reached.clear()
            if not (built := candidate.build()):
                continue
            if isinstance(built.subject, Program):
                built.answer()
            else:
                reference.observe(built.subject)
            for number in reached | by_importing:
                found[number][batch.prefix].append(candidate.id)
    return found


def _candidates(reach: Reach) -> Iterator[tuple[Candidate, bool]]:
    """The rule cases, and an even spread of the others. With each, whether it is drawn."""
    from gradspec.cases.case import Filter
    from gradspec.cases.suite import Selection

    rules = [each for prefix, ids in reach.items() if prefix.startswith("rules/") for each in ids]
    others = [each for ids in reach.values() for each in ids if not each.startswith("rules/")]
    wanted = {*rules, *others[:: 1 + len(others) // _MOST_CASES]}
    for batch in Selection().batches():
        if not wanted.isdisjoint(reach.get(batch.prefix, ())):
            yield from (
                (each, batch.is_drawn) for each in batch.candidates(Filter()) if each.id in wanted
            )


def killer(mutant: Mutant | None, reach: Reach) -> str | None:
    """What shows the mutant, if anything does."""
    try:
        return _apart(_first_failure, mutant, reach)
    except Exception as error:  # A crash and a hang too.
        return repr(error)


def _first_failure(mutant: Mutant | None, reach: Reach) -> str | None:
    if mutant:
        mutation.mutate(mutant)
    from gradreport.results import Verdict
    from gradspec.backends import start_adapter
    from gradspec.cases.case import Case
    from gradspec.model.program import Program
    from gradspec.triage.assess import assess
    from gradspec.triage.attribution import assess_drawn
    from gradspec.triage.examiner import Examiner

    pytorch, reference = start_adapter("torch", "cpu"), start_adapter("reference", "other")
    for candidate, is_drawn in _candidates(reach):
        signal.alarm(_SECONDS_FOR_A_CASE)
        if not (built := candidate.build()):
            continue
        subject = built.subject
        adapter = pytorch if isinstance(subject, Program) else reference
        case, outcome = Case(candidate.id, "", [], subject), adapter.observe(subject)
        if is_drawn:
            examiner = Examiner(adapter.backend, adapter.observe)
            result = assess_drawn(case, outcome, examiner, _SECONDS_FOR_A_CASE).result
        else:
            result = assess(case, outcome, adapter.backend, _SECONDS_FOR_A_CASE).result
        if result.breaks_gate(strict=True) or result.verdict is Verdict.ERROR:
            return candidate.id
    return None


def _apart(task: Callable[..., Result], *arguments: object) -> Result:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "scipy.special", "scipy.linalg"])
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("ignore",)) as process:
        return process.submit(task, *arguments).result()


def main(count: int) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    mutants, cores = mutation.sample(count), usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        parts = pool.map(lambda part: _apart(_reaching, mutants, part, cores), range(cores))
        reaches = [reduce(operator.or_, each) for each in zip(*parts, strict=True)]
        if alarm := killer(None, max(reaches, key=len)):
            sys.exit(f"{alarm} fails with no mutant, so nothing can be measured")
        killers = list(pool.map(killer, mutants, reaches))
    fates: dict[str, list[Mutant]] = {"killed": [], "survived": [], "not reached": []}
    for mutant, reach, found in zip(mutants, reaches, killers, strict=True):
        fates["killed" if found else "survived" if reach else "not reached"].append(mutant)
    print("\n".join(table(list(fates), [[str(len(each)) for each in fates.values()]], 0)))
    for fate in ("survived", "not reached"):
        for mutant in fates[fate]:
            print(f"- {fate.capitalize()}: {mutant}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
