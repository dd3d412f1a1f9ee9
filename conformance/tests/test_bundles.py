"""Several cases in one graph."""

import pytest

from gradspec.backends import start_adapter
from gradspec.model.observation import Crash
from gradspec.runner.bundles import observed_in_bundles

pytestmark = pytest.mark.filterwarnings("ignore")

SHARING = [
    "ops/sin/t2x3/plain",
    "ops/mul/t2x3,t3/x=strided",
    "ops/exp/t2x3/form=inplace",
    "ops/sort/t2x3x4,dim=-1/dtype=float32",
    "programs/mul_/row/square,history,write=view,returned=base",
]


def as_lists(observation):
    return {
        fact: getattr(each, "tolist", lambda e=each: e)()
        for fact, each in observation.facts.items()
    }


def test_a_part_of_a_bundle_is_what_the_case_gives_alone(cases):
    adapter, graphs = start_adapter("compile:aot_eager", "cpu"), []
    chosen = cases(*SHARING)

    def observe(program):
        graphs.append(program)
        return adapter.observe(program)

    for case, part in zip(chosen, observed_in_bundles(chosen, observe), strict=True):
        assert as_lists(part) == as_lists(adapter.observe(case.subject)), case.id
    assert (len(chosen), len(graphs)) == (len(SHARING), 1)


@pytest.mark.parametrize(
    "loner",
    [
        "ops/exp/t2x3/form=inplace-on-leaf",
        "ops/exp/t2x3/overwrite=result",
        "ops/exp/t2x3/tracked=none",
        "ops/uniform_/t2x3/plain",
    ],
)
def test_a_case_that_may_raise_or_takes_another_path_runs_alone(cases, loner):
    chosen = cases(*SHARING[:2], loner)
    parts = observed_in_bundles(chosen, start_adapter("compile:eager", "cpu").observe)
    assert [case.id for case, part in zip(chosen, parts, strict=True) if not part] == [loner]


def test_a_bundle_that_crashes_says_nothing_of_its_members(cases):
    chosen = cases("ops/sin/t2x3/x=strided") * 12
    sizes = []

    def crash(program):
        sizes.append(len(program.outputs))
        return Crash("it ended")

    assert not any(observed_in_bundles(chosen, crash))
    assert max(sizes) == 10 < len(chosen)


@pytest.mark.slow
def test_inductor_s_failure_is_found_beside_cases_that_pass(shell):
    globs = ["--case=ops/sin/t2x3/plain", "--case=ops/sin/t2x3/x=strided", "--case=ops/sin/t/plain"]
    run = shell.gradspec(
        "run", "-b", "compile:inductor", "--import", "faulty_lowering", "-n1", *globs
    )
    assert run.returncode == 1, run.stdout + run.stderr
    assert [case["verdict"] for case in shell.results()["cases"]] == ["pass", "pass", "fail"]
