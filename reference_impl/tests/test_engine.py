import gc
import weakref

import pytest

import refgrad as torch


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


@pytest.mark.slow
def test_a_chain_of_100_000_operations_backpropagates_and_is_freed():
    x = y = leaf(1.0)
    for step in range(100_000):
        y = y * (4.0 if step % 2 else 0.25) if step else y * 0.75
    y.backward()
    assert x.grad.tolist() == [3.0]
    first_node = weakref.ref(y.grad_fn)
    del y
    gc.collect()
    assert first_node() is None


def test_a_long_chain_of_writes_through_a_view_backpropagates():
    x = leaf(1.0, 1.0)
    base = x.clone()
    view = base[:1]
    for _ in range(3001):
        view.neg_()
    base.sum().backward()
    assert x.grad.tolist() == [-1, 1]


def test_a_node_runs_once_however_many_paths_reach_it():
    x = y = leaf(1.0)
    for _ in range(60):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**60


def test_backward_adds_to_the_same_grad_and_leaves_the_cotangent_alone():
    x, cotangent = leaf(1.0, 2.0), torch.ones(2, dtype=torch.float64)
    x.view(2).backward(cotangent)
    first = x.grad
    x.view(2).backward(cotangent)
    assert x.grad is first
    assert (first.tolist(), cotangent.tolist()) == ([2, 2], [1, 1])


def test_a_graph_with_saved_tensors_is_freed_unless_retained():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_create_graph_gives_derivatives_of_any_order():
    x = leaf(2.0)
    y, seen = x**4, []
    for _ in range(4):
        (y,) = torch.autograd.grad(y, x, create_graph=True)
        seen.append(y.item())
    assert seen == [32, 48, 48, 24]
    assert x.grad is None


def test_the_results_of_one_call_share_a_node():
    x = leaf(1.0, 2.0, 3.0)
    parts = x.unbind()
    assert [part.output_nr for part in parts] == [0, 1, 2]
    assert parts[0].grad_fn is parts[2].grad_fn
    parts[1].backward()
    assert x.grad.tolist() == [0, 1, 0]


def test_backward_with_inputs_fills_only_those():
    a, b = leaf(2.0), leaf(3.0)
    (a * b).backward(inputs=[a])
    assert (a.grad.item(), b.grad) == (3, None)


def test_an_unused_input_is_an_error_unless_allowed():
    x, unused = leaf(1.0), leaf(1.0)
    with pytest.raises(RuntimeError, match="not have been used"):
        torch.autograd.grad(x * 2, unused)
    assert torch.autograd.grad(x * 2, unused, allow_unused=True) == (None,)
    assert torch.autograd.grad(x * 2, unused, materialize_grads=True)[0].tolist() == [0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: torch.ones(1).backward(), "does not require grad"),
        (lambda: (leaf(1.0, 2.0) * 2).backward(), "only for scalar outputs"),
        (lambda: (leaf(1.0, 2.0) * 2).backward(torch.ones(3)), "Mismatch in shape"),
        (lambda: torch.autograd.grad(leaf(1.0) * 2, torch.ones(1)), "does not require grad"),
    ],
)
def test_a_wrong_root_or_input_is_refused(call, words):
    with pytest.raises(RuntimeError, match=words):
        call()


def test_a_view_taken_before_its_base_required_grad_leads_nowhere():
    base = torch.ones(2, 2)
    early = base[1:]
    base.requires_grad_()
    early[0].backward(torch.ones(2))
    assert base.grad is None
