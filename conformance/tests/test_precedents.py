"""A stored precedent spares triage for the very same observation, and for no other."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gradreport.results import Verdict
from gradspec.backends import start_adapter
from gradspec.cases.suite import Selection
from gradspec.model.facts import Aspect, Fact
from gradspec.runner import assessing
from gradspec.runner.settings import Settings
from gradspec.store.batch_file import BatchFile

KNOWN = "ops/lgamma/t2x3/plain"


@pytest.fixture
def assessed(tmp_path, monkeypatch):
    """Runs the case on PyTorch. Gives its assessment, and whether it went to triage."""
    monkeypatch.setenv("GRADSPEC_CACHE", str(tmp_path))
    adapter, selection = start_adapter("torch", "cpu"), Selection(case=(KNOWN,))
    settings = Settings("torch", "cpu", (), selection, False, False, 10)
    (batch,), triaged, assess = selection.batches(), [], assessing.assess
    monkeypatch.setattr(assessing, "assess", lambda *a, **k: triaged.append(1) or assess(*a, **k))

    def run(change=lambda seen: seen, backend=adapter.backend):
        def observe(subjects, is_known):
            yield from (change(adapter.observe(each)) for each in subjects)

        triaged.clear()
        process = SimpleNamespace(backend=backend, observe=observe)
        with closing(BatchFile(batch.prefix)) as file:
            cases = list(selection.cases(batch, adapt=file.stored, with_answers=True))
            (found,) = assessing.Assessor(batch, process, settings, file).assessments(cases)
        return found, bool(triaged)

    return run


def with_wrong_gradient(seen):
    fact = Fact(Aspect.GRADIENT, "x")
    return replace(seen, facts=seen.facts | {fact: seen.facts[fact] * 1.001})


def test_a_known_failure_is_reported_alike_without_triage(assessed):
    def shown(assessment):
        evidence, finding = assessment.evidence, assessment.evidence.finding
        return assessment.result, replace(evidence, finding=None), finding.expected, finding.actual

    (first, was_triaged), (second, is_triaged) = assessed(), assessed()
    assert first.result.verdict is Verdict.KNOWN and was_triaged and not is_triaged
    assert shown(first) == shown(second)


def test_another_observation_is_triaged_and_a_failure_every_time(assessed):
    assessed()
    for _ in range(2):
        found, is_triaged = assessed(with_wrong_gradient)
        assert found.result.verdict is Verdict.FAIL and is_triaged


def test_another_backend_gets_no_excuse_from_it(assessed):
    assessed()
    found, _ = assessed(backend=replace(start_adapter("torch", "cpu").backend, name="jax"))
    assert found.result.verdict is not Verdict.KNOWN
