"""An entry excuses what PyTorch gives, and nothing worse."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from known_cases import CRASHING, cases_showing
from packaging.version import Version
from recorded_faults import recordings
from written import case_of, parse

from gradreport.results import Verdict
from gradspec.backends.process import BackendProcess
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.backends.pytorch.releases import DESCRIBED
from gradspec.cases.values.domains import ordinary
from gradspec.judge.tolerance import mismatch as mismatch_of
from gradspec.model.arrays import gaps
from gradspec.model.facts import Aspect, Fact, Phase, Stage
from gradspec.model.modes import Mode
from gradspec.model.observation import Crash, ErrorKind, Observation, Raised
from gradspec.model.program import Form, Ref, Step
from gradspec.oracle.answers import Oracle
from gradspec.triage.assess import assess
from gradspec.triage.attribution import assess_drawn
from gradspec.triage.examiner import Examiner
from gradspec.triage.findings import examine
from gradspec.triage.known import KNOWN_FAILURES, indeterminate, known_failure
from gradspec.triage.known.instead import ReadsGarbage
from gradspec.triage.known.occurrences import occurrences

TORCH = PyTorch("torch", "cpu").backend
PRESENT = [each for each in KNOWN_FAILURES if each.holds_for(TORCH) and each.name not in CRASHING]
ABSENT = [each for each in KNOWN_FAILURES if not each.holds_for(TORCH)]
BY_NAME = {each.name: each for each in KNOWN_FAILURES}
CORRUPTIONS = (lambda x: x * np.nan, np.zeros_like, np.negative, lambda x: x * 7)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
each_recording = pytest.mark.parametrize(
    "recording", recordings(), ids=lambda each: f"{each.name} in {each.version}"
)


def each_of(entries):
    return pytest.mark.parametrize("known", entries, ids=lambda known: known.name)


def observe(program):
    return PyTorch("torch", "cpu").observe(program)


def observe_with_garbage(program):
    """What memory holds by chance may be the right answer, so this puts in a wrong one."""
    seen = observe(program)
    for fact, value in seen.facts.items():
        if (by_chance := indeterminate(TORCH, program, fact)).any():
            seen.facts[fact] = np.where(by_chance, 123, value).astype(value.dtype)
    return seen


def is_supported(seen):
    return not (seen.raised and seen.raised.error_kind is ErrorKind.UNSUPPORTED)


def excuses(oracle, outcome, backend):
    findings = examine(oracle, outcome, backend).findings
    return [known_failure(backend, oracle.program, each) for each in findings]


def with_fact(observation, fact, value):
    return replace(observation, facts=observation.facts | {fact: value})


def worse_values(oracle, fact, seen, backend):
    """Each corruption of all elements and of single ones, if it is clearly worse than `seen`."""
    right = oracle.answer.facts[fact]
    is_fixed = ~np.broadcast_to(indeterminate(backend, oracle.program, fact), seen.shape)
    places = np.arange(seen.size).reshape(seen.shape)
    chosen = [places == each for each in (gaps(right, seen).argmax(), gaps(right, seen).argmin())]
    for where in (is_fixed, *(each & is_fixed for each in chosen)):
        for corrupt in CORRUPTIONS:
            value = np.where(where, corrupt(seen), seen).astype(seen.dtype)
            mismatch = mismatch_of(oracle.with_spread(), fact, value)
            if mismatch and mismatch.is_comparable:
                moved = gaps(seen, value) > 4 * mismatch.tolerance
                moved &= ~indeterminate(backend, oracle.program, fact, value)
                if (moved & mismatch.wrong).any():
                    yield value
            elif mismatch and gaps(seen, value).any():
                yield value


def worse_outcomes(oracle, seen, backend):
    for fact, value in seen.facts.items():
        right = oracle.answer.facts.get(fact)
        if fact.aspect is Aspect.REQUIRES_GRAD and value is right:
            yield with_fact(seen, fact, not value)
        is_judged = fact.aspect is not Aspect.UNTOUCHED and right is not None
        if is_judged and np.size(value) and np.asarray(value).dtype.kind not in "bi":
            if np.shape(right) != value.shape:
                yield with_fact(seen, fact, value * 7 + 1)
            else:
                worse = worse_values(oracle, fact, value, backend)
                yield from (with_fact(seen, fact, each) for each in worse)
    yield Crash("no answer", hung=True)
    if oracle.answer.allowed_refusals.keys():
        return  # The spec lets any backend refuse it.
    if not oracle.answer.refusal:
        stage = seen.raised.stage if seen.raised else Stage(Phase.BACKWARD)
        yield replace(seen, raised=Raised(stage, ("RuntimeError",), "other words"))
    if seen.raised:
        program = oracle.program
        stages = [
            Stage(Phase.SETUP),
            *program.stages,
            *(Stage(e.phase) for e in program.derivatives),
        ]
        earlier = stages[stages.index(seen.raised.stage) - 1]
        yield replace(seen, raised=replace(seen.raised, stage=earlier))


def assert_known_and_nothing_worse(known, case, seen, backend):
    oracle = Oracle(case.subject)
    found = excuses(oracle, seen, backend)
    assert known in found, case.id
    assert all(found), case.id
    for outcome in worse_outcomes(oracle, seen, backend):
        verdicts = excuses(oracle, outcome, backend)
        # At a kink the judge leaves some facts alone, and so finds nothing more to excuse.
        is_unseen = oracle.answer.has_kink and _findings(oracle, outcome) == _findings(oracle, seen)
        assert is_unseen or not all(verdicts), (case.id, outcome)


@each_of(PRESENT)
def test_its_cases_are_known_and_nothing_worse_is(known):
    observed = [(case, observe_with_garbage(case.subject)) for case in cases_showing(known.name)]
    supported = [(case, seen) for case, seen in observed if is_supported(seen)]
    assert supported
    assert len(supported) == len(observed) or Version(TORCH.version).release < DESCRIBED
    for case, seen in supported:
        assert_known_and_nothing_worse(known, case, seen, TORCH)


@pytest.mark.parametrize("name", CRASHING)
def test_a_known_crash_excuses_no_hang_and_no_wrong_result(name):
    (case,) = cases_showing(name)
    right = Oracle(case.subject).answer.facts
    with closing(BackendProcess("torch", "cpu", [], timeout=60)) as process:
        assert excuses(Oracle(case.subject), process.observe_one(case.subject), TORCH) == [
            BY_NAME[name]
        ]
    wrong = {e: np.ones(7) for e in right if e.aspect is Aspect.GRADIENT}
    for outcome in (Crash("no answer", hung=True), Observation(right | wrong)):
        assert not all(excuses(Oracle(case.subject), outcome, TORCH))


@each_of(ABSENT)
def test_a_release_beyond_its_limits_would_gain_nothing_from_an_entry(known):
    with_the_fault = replace(TORCH, version=known.since or "0")
    assert known.holds_for(with_the_fault)
    for case in cases_showing(known.name):
        assert known not in excuses(Oracle(case.subject), observe(case.subject), with_the_fault)


@each_recording
def test_what_another_release_gave_is_known_there_and_nothing_worse_is(recording):
    known, backend = BY_NAME[recording.name], replace(TORCH, version=recording.version)
    assert_known_and_nothing_worse(known, recording.case, recording.observation, backend)


@each_recording
def test_the_same_fault_fails_a_release_beyond_the_limits(recording):
    known = BY_NAME[recording.name]
    for version, is_within in {"1.0": not known.since, "99.0": not known.fixed_in}.items():
        backend = replace(TORCH, version=version)
        verdict = assess(recording.case, recording.observation, backend, 1).result.verdict
        assert verdict is (Verdict.KNOWN if is_within else Verdict.FAIL)


def test_each_entry_is_shown_by_the_described_release_or_by_a_recording():
    described = ".".join(map(str, DESCRIBED))
    elsewhere = {each.name for each in KNOWN_FAILURES if not each.is_in_release(described)}
    assert elsewhere <= {each.name for each in recordings()}


def _findings(oracle, outcome):
    return [(each.message, each.actual) for each in examine(oracle, outcome, TORCH)[0]]


@each_of(PRESENT)
def test_only_garbage_leaves_elements_to_chance(known):
    program = cases_showing(known.name)[-1].subject
    facts = Oracle(program).answer.facts
    masks = [indeterminate(TORCH, program, fact) for fact in facts]
    if not any(isinstance(each, ReadsGarbage) for each in known.instead):
        assert not any(each.any() for each in masks)
    assert not masks or not all(each.all() for each in masks)


def test_a_median_is_left_to_chance_only_where_it_reads_beyond_the_memory():
    (case,) = cases_showing("median-along-an-expanded-dimension")
    by_chance = indeterminate(TORCH, case.subject, Fact(Aspect.VALUE, "found"))
    assert np.argwhere(by_chance).tolist() == [[2, 3]]


def test_a_fact_that_is_left_to_chance_is_listed_as_not_judged():
    (case,) = cases_showing("median-along-an-expanded-dimension")
    result = assess(case, observe_with_garbage(case.subject), TORCH, 1).result
    assert result.verdict is Verdict.KNOWN
    assert "the value of found" in result.unjudged


def test_a_known_failure_at_one_tie_excuses_no_lost_share_of_another():
    case = cases_showing("scattered-extreme-ties-with-the-old-value")[-1]
    seen, fact = observe(case.subject), Fact(Aspect.GRADIENT, "z")
    for place in np.flatnonzero(seen.facts[fact]):
        zeroed = seen.facts[fact].copy()
        zeroed.flat[place] = 0
        assert assess(case, with_fact(seen, fact, zeroed), TORCH, 1).result.verdict is Verdict.FAIL


def test_an_overflow_is_excused_only_where_the_formula_overflows(cases):
    (case,) = cases("ops/soft_margin_loss/t2x3,t2x3/plain")
    seen, fact = observe(case.subject), Fact(Aspect.VALUE, "result")
    for value in (np.nan, np.inf):
        outcome = with_fact(seen, fact, np.full_like(seen.facts[fact], value))
        assert assess(case, outcome, TORCH, 1).result.verdict is Verdict.FAIL


def test_a_wrong_formula_excuses_no_tensor_that_has_it_in_one_element_only():
    (case,) = cases_showing("cholesky-inverse-unread-triangle")[:1]
    seen, oracle, fact = observe(case.subject), Oracle(case.subject), Fact(Aspect.GRADIENT, "x")
    mixed, wrong = oracle.answer.facts[fact].copy(), seen.facts[fact]
    worst = gaps(mixed, wrong).argmax()
    mixed.flat[worst] = wrong.flat[worst]
    assert all(excuses(oracle, seen, TORCH))
    assert not all(excuses(oracle, with_fact(seen, fact, mixed), TORCH))


@pytest.mark.parametrize(("dtype", "is_hidden"), [(",dtype=float32", True), ("", False)])
def test_a_bound_that_hides_a_whole_element_leaves_the_fact_not_judged(cases, dtype, is_hidden):
    (case,) = cases(f"ops/softsign/t2x3/values=huge{dtype}")
    result = assess(case, observe(case.subject), TORCH, 1).result
    assert result.verdict is Verdict.KNOWN
    assert ("the gradient of x" in (result.unjudged or ())) is is_hidden


def test_an_error_in_a_condition_is_not_swallowed():
    known = KNOWN_FAILURES[0]
    broken = replace(known, when=lambda call: call.no_such_parameter)
    with pytest.raises(KeyError, match="no_such_parameter"):
        occurrences([broken], cases_showing(known.name)[0].subject)


@pytest.mark.parametrize("name", ["scatter-of-a-larger-source", "index-fill-at-a-negative-index"])
def test_a_backward_that_raises_fails_any_other_backend(name):
    case = cases_showing(name)[0]
    other = replace(TORCH, name="reference")
    assert assess(case, observe(case.subject), other, 1).result.verdict is Verdict.FAIL


@pytest.mark.skipif(BY_NAME["as-strided-scatter-gradient"] in ABSENT, reason="it lacks the fault")
@pytest.mark.parametrize(("factor", "verdict"), [(1, Verdict.KNOWN), (7, Verdict.FAIL)])
def test_a_long_program_is_held_to_the_wrong_formula(factor, verdict):
    source = "result = torch.as_strided_scatter(x.sin(), x[0].cos(), (3,), (1,)) * x"
    case = case_of("long", parse(source).steps, {"x": ordinary("x", (2, 3))}, {})
    seen, fact = observe(case.subject), Fact(Aspect.GRADIENT, "x")
    outcome = with_fact(seen, fact, seen.facts[fact] * factor)
    assert assess_drawn(case, outcome, Examiner(TORCH, observe), 1).result.verdict is verdict


def verdict_with(case, fact, change):
    seen = observe(case.subject)
    assert assess(case, seen, TORCH, 1).result.verdict in (Verdict.PASS, Verdict.KNOWN)
    changed = np.asarray(change(seen.facts[fact]), seen.facts[fact].dtype)
    return assess(case, with_fact(seen, fact, changed), TORCH, 1).result.verdict


def nan_at(place):
    return lambda values: np.where(np.indices(values.shape)[0] == place, np.nan, values)


VAST = np.array([[[3e20, 1e20], [1e20, 2e20]], [[3, 1], [1, 2]]], np.float32)
SLICES = np.array([[3 + 1j, 1j], [0.1 + 0.2j, 0.1], [3, 1 + 1j]], np.complex64)
RENORM = [Step("renorm", Form.METHOD, (Ref("x"), np.inf, 0, 1.0), result="result")]
SVD = [Step("linalg.svd", Form.FUNCTION, (Ref("x"),), result=("U", "S", "Vh"))]


@pytest.mark.parametrize(
    ("steps", "x", "place"),
    [
        ([*SVD, *parse("result = S.clone()").steps], VAST, 0),
        ([*SVD, *parse("result = U.abs()").steps], VAST, 1),
        (RENORM, SLICES, 1),
        (RENORM, SLICES, 2),
    ],
)
def test_a_nan_fails_where_the_wrong_formula_has_none(steps, x, place):
    case = case_of("narrow", steps, {"x": x}, {})
    assert verdict_with(case, Fact(Aspect.GRADIENT, "x"), nan_at(place)) is Verdict.FAIL


def test_an_eps_that_vanishes_still_clamps():
    steps, x = parse("result = x.logit(1e-12)").steps, np.array([0, -1], np.float16)
    verdict = verdict_with(
        case_of("clamps", steps, {"x": x}, {}), Fact(Aspect.VALUE, "result"), nan_at(1)
    )
    assert verdict.breaks_conformance(strict=True)


@pytest.mark.parametrize(
    ("case_id", "fact"),
    [
        ("ops/silu/t2x3/form=flag,dtype=complex128", Fact(Aspect.SECOND_GRADIENT, "x")),
        ("ops/silu/t2x3/form=flag,dtype=complex128/mode=third", Fact(Aspect.THIRD_GRADIENT, "x")),
        ("ops/pow/t,t3/dtype=real-complex/mode=jvp-jvp", Fact(Aspect.SECOND_TANGENT, "result")),
        ("ops/pow/t,t3/dtype=real-complex/mode=jvp-vjp", Fact(Aspect.GRADIENT_TANGENT, "x")),
    ],
)
def test_a_higher_derivative_is_held_to_the_wrong_formula(cases, case_id, fact):
    (case,) = cases(case_id)
    assert verdict_with(case, fact, lambda each: each * 1.001) is Verdict.FAIL


@pytest.mark.parametrize(
    "call",
    [
        "fft.fft/t3x4/form=out-tracked",
        "fft.ihfftn/t2x3x4/form=out-tracked",
        "fft.ifft/t3x4/form=out-tracked,dtype=complex128",
    ],
)
def test_a_transform_that_refuses_a_tracked_out_may_not_accept_it(cases, call):
    (case,) = cases(f"ops/{call}")
    assert assess(case, Observation({}), TORCH, 1).result.verdict is Verdict.FAIL


@pytest.mark.parametrize(("exponent", "is_excused"), [("1j", True), ("y", False)])
def test_a_power_may_have_a_real_second_tangent_only_with_a_number(exponent, is_excused):
    steps, constant = parse(f"result = x.pow({exponent})").steps, {"y": np.array([1j, 1j])}
    program = case_of("power", steps, {"x": np.array([2.0, 3.0])}, constant, Mode.JVP_JVP).subject
    seen, fact = observe(program), Fact(Aspect.SECOND_TANGENT, "result")
    assert all(excuses(Oracle(program), seen, TORCH)) and not seen.facts[fact].imag.any()
    real = with_fact(seen, fact, seen.facts[fact].real)
    assert all(excuses(Oracle(program), real, TORCH)) is is_excused
