"""An error is a refusal only if it is meant as one."""

from dataclasses import replace

import pytest
from corruptions import observed
from written import case_of, parse

from gradreport.results import Verdict
from gradspec.cases.values.domains import ordinary
from gradspec.model.observation import ErrorKind
from gradspec.model.program import Form, Ref, Step
from gradspec.triage.assess import assess

PROGRAMS = {
    "invalid": parse("result = x.view(5)").steps,
    "guarded": [*parse("result = x * 2").steps, Step("mul", Form.INPLACE, (Ref("x"), 2))],
    "stale": [*parse("result = x.exp()").steps, Step("mul", Form.INPLACE, (Ref("result"), 2))],
}
SAVED_AND_DETACHED = [
    *parse("y = x.clone()").steps,
    *parse("result = y.sin()").steps,
    Step("detach", Form.INPLACE, (Ref("y"),)),
]
BREAKDOWNS = {
    "assertion": {"message": 'false INTERNAL ASSERT FAILED at "Copy.cpp":12, please report a bug'},
    "slip": {"types": ("KeyError", "LookupError"), "message": "'val'"},
    "bare assert": {"types": ("AssertionError",), "message": ""},
    "compiler's assert": {"types": ("AssertionError",), "message": "n=3", "is_in_compiler": True},
}


def assessed(program, backend, **changes):
    case = case_of(program, PROGRAMS[program], {"x": ordinary("x", (2,))}, {})
    right = observed(case, backend)
    seen = replace(right.observation, raised=replace(right.observation.raised, **changes))
    return assess(case, seen, right.backend, 1)


@pytest.mark.parametrize("backend", ["torch", "trace"])
@pytest.mark.parametrize("program", PROGRAMS)
class TestWhereARefusalIsDueOrAllowed:
    def test_pytorch_refuses(self, program, backend):
        assert assessed(program, backend).result.verdict is Verdict.PASS

    @pytest.mark.parametrize("breakdown", BREAKDOWNS)
    def test_a_breakdown_fails(self, program, backend, breakdown):
        assert assessed(program, backend, **BREAKDOWNS[breakdown]).result.verdict is Verdict.FAIL


@pytest.mark.parametrize(
    ("program", "backend"), [("stale", "torch"), ("stale", "trace"), ("guarded", "trace")]
)
def test_an_error_about_something_else_fails(program, backend):
    result = assessed(
        program, backend, message="out of registers", error_kind=ErrorKind.ORDINARY
    ).result
    assert result.verdict is Verdict.FAIL


def test_backward_may_refuse_a_saved_tensor_that_was_detached_and_says_so():
    case = case_of("detached", SAVED_AND_DETACHED, {"x": ordinary("x", (2,))}, {})
    right = observed(case)
    seen = right.observation
    other = replace(seen, raised=replace(seen.raised, message="out of registers"))
    verdicts = [assess(case, each, right.backend, 1).result.verdict for each in (seen, other)]
    assert verdicts == [Verdict.PASS, Verdict.FAIL]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_reproduction_of_a_breakdown_passes_on_a_refusal(shell, program):
    script = assessed(program, "torch", **BREAKDOWNS["assertion"]).evidence.script
    assert "INTERNAL ASSERT" in script.partition("except Exception")[2]
    (shell.folder / "script.py").write_text(script)
    assert shell.python("script.py").returncode == 0
