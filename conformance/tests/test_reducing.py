"""Shrinking, and telling known failures from new ones in long programs."""

from dataclasses import replace

import numpy as np
import pytest
from written import parse

from gradreport.results import Backend, Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.cases.builder import build
from gradspec.cases.case import Case
from gradspec.cases.values.domains import ordinary
from gradspec.model.facts import Aspect, Fact, Phase, Stage
from gradspec.model.observation import Observation, Raised, Translation
from gradspec.model.program import Form, Ref, Step
from gradspec.oracle.answers import Oracle
from gradspec.triage.assess import Assessment, assess
from gradspec.triage.attribution import assess_drawn
from gradspec.triage.examiner import Examiner
from gradspec.triage.grouping import Grouping
from gradspec.triage.shrinking import plainer_data
from gradspec.triage.shrinking.revision import revised
from gradspec.triage.shrinking.shrink import Shrinker
from gradspec.triage.shrinking.tape import Tape

TORCH = Backend("torch", "2.13.0+cpu", "cpu", [])
NEGATIVE_INDEX = "ops/index_add/t3x4,-1,i3,t3x3/invalid=near-index-below-range"


def program_of(source, shape=(4, 6)):
    def write(builder):
        builder.input("x", ordinary("x", shape), tracked=True)
        steps, outputs = parse(source)
        for step in steps:
            builder.do(step)
        return outputs

    return build("test", write).subject


def examiner(is_faulty):
    """PyTorch, but with doubled gradients in the programs for which `is_faulty` holds."""

    def observe(program):
        observation = PyTorch("torch", "cpu").observe(program)
        for fact in observation.facts:
            if fact.aspect is Aspect.GRADIENT and is_faulty(program):
                observation.facts[fact] *= 2
        return observation

    return Examiner(TORCH, observe)


def shrunk(program, is_faulty):
    backend = examiner(is_faulty)
    return Shrinker(program, backend.failure(program), backend, seconds=600).everything()


def test_steps_shapes_values_and_options_shrink():
    program = program_of("""
        _a = (x * 2.5).sin().t()
        other = _a.exp()
        result = _a.sum(0, keepdim=True).tanh() + x.mean()
    """)
    small = shrunk(program, lambda each: "sum" in each.ops)
    assert [line for step in small.steps for line in step.lines()] == ["a = x.sum()"]
    assert small.buffers["x"].tolist() == small.cotangents["a"].tolist() == 1


def test_what_the_fault_needs_stays():
    def is_faulty(program):
        return any(each.size > 4 and (each < 0).any() for each in program.buffers.values())

    (values,) = shrunk(program_of("result = x.exp().cos()"), is_faulty).buffers.values()
    assert values.size == 5 or values.size == 6
    assert np.count_nonzero(values != 1) == 1


def test_shrinking_stays_inside_the_domain_and_off_kinks():
    small = shrunk(program_of("result = (x * x - 0.01).acos()", (1,)), lambda each: True)
    oracle = Oracle(small)
    assert not oracle.answer.has_kink
    assert all(np.isfinite(each).all() for each in oracle.answer.facts.values())


def test_an_edit_without_a_meaning_is_rejected():
    program = program_of("result = x.clone().view(-1)")
    assert revised(program).doubts == set()
    assert revised(replace(program, body=program.body[1:])) is None
    assert revised(program_of("result = x.sin().view(-1)")).doubts == {"unspecified strides"}


def test_an_edit_puts_a_number_only_where_the_operator_takes_one(cases):
    def has_a_number(case_id):
        (case,) = cases(case_id)
        edits = plainer_data.candidates(case.subject)
        return any(2 in step.args[-1:] for each in edits for step in each.body)

    assert has_a_number("ops/pow/t2x3,t2x3/plain")
    assert not has_a_number(NEGATIVE_INDEX)


def test_a_program_that_is_beyond_the_reference_only_under_an_excuse_is_no_failure(cases):
    (case,) = cases(NEGATIVE_INDEX)
    *steps, last = case.subject.body
    edited = replace(case.subject, body=(*steps, replace(last, args=(*last.args[:-1], 2))))
    assert Oracle(edited).answer.refusal
    accepted = Observation({}, translation=Translation(passes=[], results={}))
    assert Examiner(replace(TORCH, name="jax"), lambda _: accepted).failure(edited) is None


def test_each_step_alone_computes_what_it_did_in_the_program(cases):
    for case in cases("programs/many-writes/?", "programs/written-input/?"):
        tape = Tape(case.subject)
        for unit in tape.units():
            facts = Oracle(revised(tape.alone(unit)).program).answer.facts
            for name, snapshot in tape.made[unit.start].items():
                np.testing.assert_array_equal(facts[Fact(Aspect.VALUE, name)], snapshot.values)


@pytest.mark.parametrize(("faulty", "verdict"), [("", Verdict.KNOWN), ("cos", Verdict.FAIL)])
def test_a_known_failure_hides_no_other_in_a_long_program(faulty, verdict):
    program = program_of("""
        _a = torch.as_strided_scatter(x.clone(), x[0].sin(), (6,), (1,))
        result = _a * x.cos()
    """)
    backend = examiner(lambda each: faulty in each.ops)
    case = Case("programs/test", "Programs", program.ops, program)
    assert assess_drawn(case, backend.observe(program), backend, 1).result.verdict is verdict


@pytest.mark.parametrize(("faulty", "verdict"), [("", Verdict.KNOWN), ("cos", Verdict.FAIL)])
def test_a_known_failure_that_takes_two_steps_is_found_by_shrinking(faulty, verdict):
    # The scatter changes no value, so that only the write shows that its result overlaps itself.
    plain = program_of(
        """
        _windows = x.detach().unfold(0, 2, 1)
        copy = torch.select_scatter(_windows, _windows[0], 0, 0)
        other = x.cos()
        """,
        (3,),
    )
    write = Step("fill_", Form.INPLACE, (Ref("row"), 5.0))
    row = Step("select", Form.METHOD, (Ref("copy"), 0, 0), result="row")
    program, backend = (
        replace(plain, body=(*plain.body, row, write)),
        examiner(lambda each: faulty in each.ops),
    )
    case, outcome = (
        Case("programs/test", "Programs", program.ops, program),
        backend.observe(program),
    )
    assert assess_drawn(case, outcome, backend, 1).result.verdict is Verdict.FAIL
    assert assess_drawn(case, outcome, backend, 1, may_shrink=True).result.verdict is verdict


def test_an_operator_that_shrinking_removes_is_cleared_even_if_it_brings_in_another():
    def failing(source):
        program, backend = program_of(source), examiner(lambda _: True)
        case = Case("programs/search/0", "Programs", program.ops, program)
        return assess(case, backend.observe(program), TORCH, 1)

    grouping = Grouping([failing("a = x.tanh(); a")])
    (group,) = grouping.groups()
    assert group.cause == "tanh"
    grouping.learn(group, failing("a = x.narrow(0, 0, 1); a"))
    assert [each.cause for each in grouping.groups()] == ["narrow"]


def test_what_shrinking_shows_of_an_error_holds_for_the_groups_that_never_lack_that_operator():
    def raising(op, source, message="it cannot be done"):
        program = program_of(source)
        case = Case(f"ops/{op}/{source}", "Operators", program.ops, program)
        seen = examiner(lambda _: False).observe(program)
        facts = {fact: each for fact, each in seen.facts.items() if fact.aspect is Aspect.VALUE}
        raised = Raised(Stage(Phase.BACKWARD), ("RuntimeError",), message)
        return assess(case, Observation(facts, raised=raised), TORCH, 1)

    flipped = [raising(op, f"a = x.{op}().flip(0)") for op in ("exp", "sin", "tanh")]
    alone, unlike = raising("tanh", "a = x.tanh()"), raising("cos", "a = x.cos().flip(0)", "no")
    others = [
        replace(alone.result, id=f"ops/flip/{n}", verdict=Verdict.PASS, ops=["flip"])
        for n in range(50)
    ]
    grouping = Grouping([*flipped, alone, unlike, *map(Assessment, others)])
    (group,) = [each for each in grouping.groups() if each.cause == "exp"]
    grouping.learn(group, raising("flip", "a = x.flip(0)"))
    sizes = {each.cause: len(each.members) for each in grouping.groups()}
    assert sizes == {"flip": 2, "tanh": 2, "cos": 1}
