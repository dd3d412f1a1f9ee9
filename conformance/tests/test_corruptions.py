"""No corruption of a judged fact goes unpunished, whatever excuse its case has."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from corruptions import (
    FAILS,
    SOURCES,
    SURVIVES,
    Corruption,
    Subject,
    observed,
    showing_known_failure,
    with_excuse_of_a_framework,
)
from excused import KINDS
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from known_cases import CRASHING

from gradspec.judge import programs, tolerance
from gradspec.model.facts import Aspect, Fact
from gradspec.triage import subgradients
from gradspec.triage.known import KNOWN_FAILURES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning"),
]
seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
randoms = st.integers(0, 2**32).map(Random)


def fates_of(subject, random, most):
    chosen = random.sample(subject.corruptions, min(most, len(subject.corruptions)))
    return {each: subject.fate_of(each) for each in chosen}


def assert_none_survives(subject, random, most):
    fates = fates_of(subject, random, 4 if subject.is_traced else most)
    assert not [each for each, fate in fates.items() if fate == SURVIVES], subject
    return Counter(fates.values())


@pytest.mark.parametrize("source", SOURCES)
def test_in_every_kind_of_case(source):
    fates = Counter()

    @settings(seeded, max_examples=12)
    @given(randoms)
    def corrupt(random):
        note(subject := SOURCES[source](random))
        fates.update(assert_none_survives(subject, random, 30))

    corrupt()
    assert fates[FAILS] > fates.total() / 2


@pytest.mark.parametrize(
    "known", [e for e in KNOWN_FAILURES if e.name not in CRASHING], ids=lambda known: known.name
)
def test_under_each_known_failure(known):
    for subject in showing_known_failure(known.name):
        assert_none_survives(subject, Random(0), 40)


@pytest.mark.parametrize("kind", KINDS)
def test_under_each_excuse_of_a_framework(kind):
    fates = assert_none_survives(with_excuse_of_a_framework(kind), Random(0), 40)
    # The reference refuses that call, and so has no fact to hold against a corruption.
    assert bool(fates[FAILS]) == (kind != "declared acceptance")


def anything_goes_at_a_kink(self, actual):
    everywhere = {fact: np.ones(each.shape, bool) for fact, each in actual.items()}
    return {fact: subgradients.Ruling(each, ~each, ~each) for fact, each in everywhere.items()}


@pytest.mark.parametrize(
    ("owner", "name", "lenient"),
    [
        (subgradients.Subgradients, "rule_on", anything_goes_at_a_kink),
        (programs, "missing_facts", lambda *_: []),
        (tolerance, "_is_within_rounding", lambda *_: True),
    ],
)
def test_a_lenient_judge_is_found_out(cases, monkeypatch, owner, name, lenient):
    right = observed(*cases("ops/abs/t2x3/values=one-zero"))
    monkeypatch.setattr(owner, name, lenient)
    subject = Subject(right.case, right.observation, right.backend)
    assert SURVIVES in fates_of(subject, Random(0), 100).values()


@pytest.mark.parametrize("op", ["normalize/t2x3", "cosine_similarity/t2x3,t2x3"])
def test_a_function_that_is_linear_below_its_eps_has_no_other_gradient_at_zero(cases, op):
    assert_none_survives(observed(*cases(f"ops/{op}/values=zeros")), Random(0), 200)


def test_many_ties_in_half_precision_hide_no_lost_share(cases):
    (case,) = cases(
        "ops/fractional_max_pool3d/t1x2x5x5x7,2,output_size=(2,3,3),"
        "_random_samples=shifts1x2x3/values=zeros,dtype=float16"
    )
    subject, fact = observed(case), Fact(Aspect.GRADIENT, "x")
    largest = int(abs(subject.observation.facts[fact]).argmax())
    assert subject.fate_of(Corruption(fact, "zero", largest)) == FAILS


@pytest.mark.parametrize(
    "case_id",
    [
        "ops/renorm/t2x3,p=inf,dim=0,maxnorm=2.25/values=zeros",
        "ops/pow/t,t/values=two-zeros/mode=jvp-jvp",
        "ops/linalg.norm/t2x3/values=zeros/mode=jvp-jvp",
        "ops/kl_div/t2x3,t2x3/values=zeros/mode=jvp-vjp",
        "ops/std_mean/t2x3x4,dim=-3/values=zeros",
        "ops/linalg.vector_norm/t3x0,dim=-1/plain/mode=jvp-jvp",
    ],
)
def test_nan_is_no_known_failure_where_pytorch_gives_none(cases, case_id):
    subject = observed(*cases(case_id))
    assert SURVIVES not in {subject.fate_of(e) for e in subject.corruptions if e.change == "NaN"}
