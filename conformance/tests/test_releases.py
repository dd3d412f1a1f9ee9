"""An older release is excused what it lacks, and is judged on the rest."""

import pytest
import torch

from gradreport.results import Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.model.observation import ErrorKind
from gradspec.triage.assess import assess


@pytest.fixture
def older(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.11.0+cpu")
    return PyTorch("torch", "cpu")


def test_a_derivative_that_no_release_has_is_refused_and_not_lacked(older, cases):
    (case,) = cases("ops/geqrf/invertible3x3/plain")
    seen = older.observe(case.subject)
    assert "the derivative for 'geqrf' is not implemented" in seen.raised.message
    assert assess(case, seen, older.backend, 1).result.verdict is Verdict.PASS


def test_a_derivative_that_came_later_is_lacked(older):
    error = NotImplementedError("the derivative for 'ormqr' is not implemented.")
    assert older.classify(error) is ErrorKind.UNSUPPORTED
