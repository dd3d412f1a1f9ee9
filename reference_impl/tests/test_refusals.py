"""Each refusal names its rule. A watcher lets those go on that have a meaning."""

import contextvars
from unittest.mock import Mock

import pytest

import refgrad as torch
from refgrad.errors import rule_of
from refgrad.watching import WATCHER

MARGIN = "torch.nn.functional.multi_margin_loss(x, torch.tensor(0), p=2)"


def run(code):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    names = {"torch": torch, "x": x, "y": x * 1, "c": torch.ones(3)}
    exec(code, names)
    return names


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("FLAG-2", "x.long().requires_grad_()"),
        ("FLAG-5", "y.requires_grad_(False)"),
        ("INPL-2", "x.add_(1)"),
        ("INPL-7", "y.resize_(1)"),
        ("INPL-8", "torch.neg(x, out=torch.ones(2))"),
        ("INPL-10", "c[:1].expand(2).add_(1)"),
        ("INPL-10", "c[1:].add_(c[:2])"),
        ("INPL-11", "c.long().add_(0.5)"),
        ("INPL-11", "c.add_(torch.ones(2, 3))"),
        ("VIEW-6", "x[0] = 1"),
        ("VIEW-7", "y.unbind()[0].add_(1)"),
        ("VIEW-9", "with torch.no_grad(): v = y[:1]\nv.add_(1)"),
        ("VIEW-11", "y[:1].detach_()"),
        ("VIEW-13", "torch.ones(2, 2).t().view(4)"),
        ("SAVE-1", "z = y.sin(); y.add_(1); z.sum().backward()"),
        ("SAVE-6", "x.numpy()"),
        ("SAVE-1", "z = y.dot(y); y.add_(1); z.backward()"),
        ("ERR-1", "torch.geqrf(x[None])[0].sum().backward()"),
        ("ERR-2", "torch.nn.functional.soft_margin_loss(c[:2], x)"),
        ("ERR-3", f"torch.autograd.grad({MARGIN}, x, create_graph=True)[0].sum().backward()"),
        ("OP-6", "x + c"),
    ],
)
def test_a_refusal_names_its_rule(rule, code):
    with pytest.raises(RuntimeError, match=rf"\[{rule}\]") as caught:
        run(code)
    assert rule_of(caught.value) == rule


@pytest.mark.parametrize(
    ("rule", "code", "gradient"),
    [
        ("SAVE-1", "z = y * y; y.add_(5); z.sum().backward()", [2, 4]),
        ("SAVE-1", "y.mul_(y).sum().backward()", [2, 4]),
        ("SAVE-1", "z = y.dot(y); y.add_(5); z.backward()", [2, 4]),
        ("VIEW-7", "y.unbind()[0].mul_(5); y.sum().backward()", [5, 1]),
        ("VIEW-7", "v = y.unbind()[1]; y.mul_(5); v.backward()", [0, 5]),
    ],
)
def test_a_watcher_gets_the_true_gradient_of_a_refused_program(rule, code, gradient):
    watcher = Mock(run=lambda operator, args: operator.function(**vars(args)))
    context = contextvars.copy_context()
    context.run(WATCHER.set, watcher)
    assert context.run(run, code)["x"].grad.tolist() == gradient
    assert {each.args for each in watcher.on_refusal.call_args_list} == {(rule,)}
