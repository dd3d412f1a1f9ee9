"""What saves time and memory between a case and its verdict loses nothing."""

import io
import os
import pickle
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from gradspec.backends import wire
from gradspec.model.facts import Aspect, Fact
from gradspec.runner import batch, hooks
from gradspec.runner.cores import usable_cores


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
