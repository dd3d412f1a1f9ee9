"""Each fault that docs/subclasses.md lists shows in its case, and in code without gradspec."""

import importlib
import inspect
import re
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import pytest
import subclass_faults
import torch
from scripts import error_of, judged

from gradreport.results import Verdict
from gradspec.backends import start_adapter

pytestmark = pytest.mark.filterwarnings("ignore")
PAGE = (Path(__file__).parents[2] / "docs" / "subclasses.md").read_text(encoding="utf-8")
BACKENDS = {
    "TwoTensor": "subclass:two_tensors",
    "MaskedTensor": "subclass:masked_tensors",
    "DTensor": "subclass:one_rank",
    "function modes": "context:modes:TransparentFunctions",
}
LISTED = defaultdict(list)
for who, case_id, witness in re.findall(
    r"^\| (.+?) \| .* \| `(\w+/.+)` \| `(\w+)` \|$", PAGE, re.M
):
    for name in who.split(", "):
        LISTED[name.strip("`")].append((case_id, witness))


def test_the_page_and_the_code_list_the_same_faults():
    written = {name for name, each in vars(subclass_faults).items() if inspect.isfunction(each)}
    assert LISTED.keys() == BACKENDS.keys()
    assert {witness for rows in LISTED.values() for _, witness in rows} == written - {"leaf"}


def test_the_page_shows_the_module_that_is_tested():
    (shown,) = re.findall(r"```python\n# two_tensors.py\n(.*?)```", PAGE, re.DOTALL)
    assert (Path(__file__).parent / "plugins" / "two_tensors.py").read_text().endswith(shown)


@pytest.mark.parametrize("name", BACKENDS)
def test_each_fault_shows_without_gradspec(name):
    kind, module, *mode = BACKENDS[name].split(":")
    module = importlib.import_module(module)

    def read(tensor):
        held = tensor if type(tensor) is torch.Tensor else module.unwrap(tensor)
        return (held[0] if isinstance(held, tuple) else held).tolist()

    for _, witness in LISTED[name]:
        getattr(subclass_faults, witness)(lambda tensor: tensor, read)
        with (
            pytest.raises((AssertionError, AttributeError, RuntimeError, ValueError)) as caught,
            getattr(module, *mode)() if mode else nullcontext(),
        ):
            getattr(subclass_faults, witness)(
                module.wrap if kind == "subclass" else torch.clone, read
            )
        assert not isinstance(caught.value, NotImplementedError), witness


@pytest.mark.parametrize("name", BACKENDS)
def test_the_listed_cases_fail_and_so_do_their_scripts(cases, name):
    adapter, ids = start_adapter(BACKENDS[name], "cpu"), [each for each, _ in LISTED[name]]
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
