"""What saves time and memory between a case and its verdict loses nothing."""

import io
import itertools
import os
import pickle
import sys
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch

from gradspec.backends import REGISTRY, process, wire
from gradspec.eager.scope import Scope
from gradspec.model.facts import Aspect, Fact
from gradspec.model.observation import Observation
from gradspec.oracle.answers import Oracle
from gradspec.oracle.audit import Audit
from gradspec.oracle.noise import Noise
from gradspec.runner import batch, hooks
from gradspec.runner.cores import usable_cores
from gradspec.triage.findings import judge_in_full
from gradspec.triage.known import KNOWN_FAILURES


@pytest.mark.parametrize("dtype", [float, ">f4", "f2", ml_dtypes.bfloat16, int, bool, object])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_facts_cross_to_another_process_as_they_are(dtype, shape):
    fact, pipe = Fact(Aspect.SHARES_MEMORY, "x", 1, "y"), io.BytesIO()
    sent = np.arange(int(np.prod(shape))).reshape(shape).astype(dtype).T
    wire.send({fact: sent}, pipe)
    received = pickle.loads(pipe.getvalue())[fact]
    assert (received.dtype, received.shape) == (sent.dtype, sent.shape)
    assert received.tolist() == sent.tolist() and received.flags.writeable


def test_a_portion_of_large_cases_ends_early_and_the_next_goes_on(cases, monkeypatch):
    found = cases("ops/sin/t2x3/x=*")[:5]
    monkeypatch.setattr(batch, "_ELEMENTS_AT_ONCE", found[0].answer.elements)
    rest = iter(found)
    first = list(batch._portion_of(rest))
    assert len(first) == 2 and [each.id for each in [*first, *rest]] == [each.id for each in found]


def test_pytest_keeps_no_batch_report_that_it_has_passed_on():
    report = SimpleNamespace(**{hooks.REPORT_ATTRIBUTE: "packed"})
    for _ in hooks.pytest_runtest_logreport(report):
        assert vars(report)
    assert not vars(report)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which cores a process has")
def test_only_the_cores_of_this_process_count(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {3})
    assert usable_cores() == 1


@pytest.mark.parametrize("dtype", ["f8", "f2", ml_dtypes.bfloat16, int])
def test_a_large_tensor_travels_as_a_small_one_does(dtype):
    values = np.arange(60).reshape(6, 10).astype(dtype).T
    bridged, listed = Scope(torch, is_bridged=True), Scope(torch)
    tensor = bridged.tensor(values)
    assert tensor.is_contiguous() and tensor.equal(listed.tensor(values))
    read = bridged.read(tensor.t())
    tensor.zero_()
    assert read.dtype == values.dtype and read.tolist() == values.T.tolist()


def test_noise_stops_early_only_for_a_gross_gap_that_is_excused(cases):
    (case,) = cases("ops/sin/t2x3/plain")
    fact = Fact(Aspect.GRADIENT, "x")

    def noisy_runs(gap, excuse):
        oracle, facts = Oracle(case.subject), case.answer.facts
        judge_in_full(oracle, Observation(facts | {fact: facts[fact] + gap}), lambda _: excuse)
        return len(oracle.answer.moves[fact])

    known = KNOWN_FAILURES[0]
    assert [noisy_runs(1, known), noisy_runs(1e-11, known), noisy_runs(1, None)] == [1, 4, 4]


def test_noisy_runs_that_skip_the_second_order_leave_the_same_spread(cases):
    (case,) = cases("ops/sin/t2x3/plain")
    oracle, second = Oracle(case.subject), Fact(Aspect.SECOND_GRADIENT, "x")
    assert second not in next(oracle.noisier(skips_second_order=True)).moves
    assert oracle.with_spread().moves == Oracle(case.subject).with_spread().moves
    assert oracle.answer.spread(second) > 0


def test_an_audit_ignores_just_the_operators_that_it_would_only_call():
    noise = SimpleNamespace(run=lambda operator, args: "noisy")
    for flags in itertools.product([False, True], repeat=6):
        is_noisy, seeks_kinks, rounds, broadcasts, is_opaque, has_event = flags
        audit = Audit(noise if is_noisy else None, seeks_kinks)
        audit._run_opaque = lambda operator, args: "opaque"
        operator = SimpleNamespace(rounds=rounds, broadcasts=broadcasts, is_opaque=is_opaque)
        operator.function, operator.events = lambda: "plain", {"tie": bool} if has_event else {}
        is_ignored, result = audit.ignores(operator), audit.run(operator, SimpleNamespace())
        assert is_ignored == (result == "plain" and not (audit.events or audit.mixes_elements))


@pytest.mark.parametrize("number", [0, 0.25, -1.5, 64, -64, 64.5, 1e300, np.inf, np.nan])
def test_noise_spares_a_number_just_where_it_spares_an_element(cases, number):
    (case,) = cases("ops/sin/t2x3/plain")
    noise, alone, element = (
        Noise(0, case.answer.precision),
        np.array(number, float),
        np.full(1, number, float),
    )
    assert (noise._entered(alone, "") is alone) == (noise._entered(element, "") is element)


@pytest.mark.parametrize("hoards", [False, True])
def test_only_a_backend_that_hoards_gets_a_new_process_at_times(cases, monkeypatch, hoards):
    monkeypatch.setitem(REGISTRY, "reference", replace(REGISTRY["reference"], hoards=hoards))
    monkeypatch.setattr(process, "_CASES_OF_A_PROCESS", 2)
    (case,), pids = cases("ops/sin/t2x3/plain"), []
    with closing(process.BackendProcess("reference", "cpu", [], 60)) as backend:
        for _ in range(4):
            assert not backend.observe_one(case.subject).raised
            pids.append(backend._child.process.pid)
    assert [pids.index(each) for each in pids] == [0, 0, 2 * hoards, 2 * hoards]
