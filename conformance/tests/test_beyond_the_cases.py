"""The reference beside PyTorch, where no case of the suite would notice a change to it."""

import pytest
import torch

import refgrad
from gradspec.backends import start_adapter
from gradspec.cases.builder import build
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.operators.invalid_calls import mistakes
from gradspec.cases.operators.recipe import Recipe
from gradspec.model.facts import DERIVATIVES
from gradspec.oracle.answers import Oracle
from refgrad.registry import OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore")
on_both = pytest.mark.parametrize("module", [refgrad, torch], ids=["refgrad", "torch"])


def evaluate(module, code):
    x = module.tensor([1.0, 2.0], requires_grad=True)
    names = {"torch": module, "F": module.nn.functional, "ones": module.ones, "x": x}
    return eval(code, names)


def test_pytorch_accepts_each_mistake_that_the_reference_accepts():
    """Such a mistake is no case, so a refusal that the reference lost would go unseen."""
    adapter, accepted = start_adapter("torch", "cpu"), 0
    for name, operator in OPERATORS.items():
        for mistake, call in mistakes(operator, DESCRIPTIONS[name].calls[0]):
            if build(name, Recipe(operator, call, {"invalid": mistake}).write):
                continue
            assert mistake != "index-out-of-range", name
            built = build(name, Recipe(operator, call, {}).write)
            if built and not built.answer().refusal:
                raised = adapter.observe(built.subject).raised
                assert not (raised and raised.stage.is_forward), (name, mistake)
                accepted += 1
    assert accepted > 400


@on_both
@pytest.mark.parametrize(
    "code",
    [
        "F.scaled_dot_product_attention(*[ones(2, 2)] * 3, ones(2, 2).long())",
        "F.scaled_dot_product_attention(*[ones(2, 2)] * 3, ones(2, 2), is_causal=True)",
        "F.conv_transpose2d(ones(1, 1, 1, 1), ones(1, 1, 2, 2), padding=1)",
        "F.binary_cross_entropy(ones(2), ones(2), ones(3, 2))",
        "F.layer_norm(ones(2), (2,), ones(2).double())",
        "F.avg_pool2d(ones(1, 2, 2), 2, divisor_override=0)",
        "ones(()).index_select(0, torch.tensor([0, 0]))",
        "torch.histc(ones(2), 0)",
        "torch.einsum('i1->i', ones(2, 2))",
        "torch.meshgrid(ones(2), indexing='none')",
        "F.channel_shuffle(ones(1, 2, 2), 0)",
        "torch.linalg.lstsq(ones(2, 2), ones(2, 1), driver='none')",
        "torch.autograd.grad(x.sum(), x, allow_unused=False, materialize_grads=True)",
    ],
)
def test_an_invalid_option_is_refused(module, code):
    with pytest.raises((RuntimeError, ValueError, IndexError)):
        evaluate(module, code)


@on_both
@pytest.mark.parametrize(
    "code, expected",
    [
        ("torch.arange(1, 6, 2).tolist()", [1, 3, 5]),
        ("ones(1).uniform_(2, 2).item()", 2),
        ("F.avg_pool2d(ones(1, 2, 2), 2, divisor_override=1).item()", 4),
        ("F.embedding(torch.tensor([0]), ones(1, 1).double(), max_norm=1).item()", 1),
        ("(ones(()).half() * 2.5).dtype == torch.float16", True),
        ("torch.fft.rfft2(ones(2, 3, 6)).shape", (2, 3, 4)),
        ("torch.linalg.pinv(x.diag(), rcond=0.6).sum().item()", 0.5),
        ("torch.linalg.pinv(x.diag(), rtol=0.6).sum().item()", 0.5),
        ("x[1:].data_ptr() - x.data_ptr()", 4),
        ("torch.no_grad(x.sin)().requires_grad", False),
        ("F.silu(x).grad_fn.next_functions[0][1]", 0),
        ("F.mse_loss(x, ones(2)).grad_fn.next_functions[1]", (None, 0)),
    ],
)
def test_a_call_at_the_edge_has_its_value(module, code, expected):
    assert evaluate(module, code) == expected


def test_no_plain_case_has_a_derivative_that_is_left_out_as_nan(cases):
    """Such elements have no meaning, so a formula that gave NaN by mistake would fail nobody."""
    answers = {case.id: Oracle(case.subject).answer for case in cases("ops/*/t2x3/plain")}
    left_out = [
        name
        for name, answer in answers.items()
        if any(answer.undefined(each).any() for each in answer.facts if each.aspect in DERIVATIVES)
    ]
    assert left_out == [] and "ops/sinc/t2x3/plain" in answers
