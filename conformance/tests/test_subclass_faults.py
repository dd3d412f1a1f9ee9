"""Each case that the findings name for a subclass or a mode fails there, and only there."""

import importlib
import re
from pathlib import Path

import pytest
import torch
from findings import cases_by_backend, entries
from scripts import error_of, judged

from gradreport.results import Verdict
from gradspec.backends import start_adapter

pytestmark = pytest.mark.filterwarnings("ignore")
PAGE = (Path(__file__).parents[2] / "docs" / "subclasses.md").read_text(encoding="utf-8")
LISTED = cases_by_backend(entries("pytorch"))
BACKENDS = [each for each in LISTED if each.startswith(("subclass:", "context:"))]


def test_the_page_shows_the_module_that_is_tested():
    (shown,) = re.findall(r"```python\n# two_tensors.py\n(.*?)```", PAGE, re.DOTALL)
    assert (Path(__file__).parent / "plugins" / "two_tensors.py").read_text().endswith(shown)


@pytest.mark.parametrize("name", BACKENDS)
def test_the_listed_cases_fail_and_so_do_their_scripts(cases, name):
    adapter, ids = start_adapter(name, "cpu"), set(LISTED[name])
    plain = start_adapter("torch", "cpu")
    found = cases(*ids)
    assert len(found) == len(ids)
    for case in found:
        assessment = judged(adapter, case)
        assert assessment.result.verdict is Verdict.FAIL, case.id
        assert error_of(assessment.evidence.script), case.id
        assert judged(plain, case).result.verdict is Verdict.PASS, case.id


def test_a_dispatch_mode_mends_the_backward_of_clamp(cases):
    """Under a mode, PyTorch combines its masks out of place."""
    x, low, high = torch.ones(3), torch.zeros(2, 1, requires_grad=True), torch.tensor(2.0)
    high.requires_grad_()
    with pytest.raises(RuntimeError, match="broadcast shape"):
        x.clamp(low, high).sum().backward()
    with importlib.import_module("modes").Transparent():
        x.clamp(low, high).sum().backward()
    assert (low.grad.tolist(), high.grad.item()) == ([[0], [0]], 0)
    (case,) = cases("ops/clamp/t3,t2x1,t/dtype=mixed-int,tracked=not-x")
    both = (start_adapter(each, "cpu") for each in ("torch", "context:modes:Transparent"))
    assert [judged(each, case).result.verdict for each in both] == [Verdict.KNOWN, Verdict.PASS]
