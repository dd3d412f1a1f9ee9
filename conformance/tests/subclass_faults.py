"""The faults that docs/subclasses.md lists, each as code that needs only PyTorch.

Each function asserts the right answer. `make` gives a tensor of the kind that is tried.
"""

import torch
import torch.nn.functional as F


def leaf(make, values):
    return make(torch.tensor(values)).requires_grad_()


def view_in_inference_mode(make, read):
    x = make(torch.tensor([[1.0, 2.0]]))
    with torch.inference_mode():
        view = x.t()
    assert read(view) == [[1], [2]]


def view_of_an_inference_tensor(make, read):
    with torch.inference_mode():
        x = make(torch.ones(2))
    assert x[:1].is_inference()


def assigned_data(make, read):
    x = make(torch.ones(2))
    x.data = make(torch.zeros(2))
    assert read(x * 1) == [0, 0]


def view_of_a_detached_base(make, read):
    base = leaf(make, [1.0, 1.0]) * 1
    view = base[:1]
    base.detach_().mul_(2)
    assert (view * leaf(make, [1.0])).shape == (1,)


def resized_out(make, read):
    x, out = make(torch.ones(2, 2)), make(torch.ones(0))
    assert torch.mm(x, x, out=out).shape == (2, 2)


def view_of_a_transposed_base(make, read):
    x = leaf(make, [[1.0, 2.0], [3.0, 4.0]])
    base = x * 1
    row = base[0]
    base.t_()
    row.backward(make(torch.tensor([5.0, 6.0])))
    assert read(x.grad) == [[5, 6], [0, 0]]


def zeros_without_memory(make, read):
    x, weight = leaf(make, [1.0, -2.0]), leaf(make, [3.0, 4.0])
    ((x * weight).sgn() + x).sum().backward()
    assert read(x.grad) == [1, 1]


def plain_tensor_in_backward(make, read):
    x = leaf(make, [[2.0, 0.0, 3.0], [1.0, 2.0, 3.0]])
    x.prod(1).sum().backward()
    assert read(x.grad) == [[0, 6, 0], [6, 3, 2]]


def shape_from_values(make, read):
    assert read(make(torch.tensor([0.0, 1.0])).nonzero()) == [[1]]


def view_of_nothing(make, read):
    assert make(torch.ones(0, 3)).view(3, 0, 2).shape == (3, 0, 2)


def views_are_copies(make, read):
    x = make(torch.ones(2))
    x[:1].mul_(2)
    assert read(x) == [2, 1]


def gradient_without_data(make, read):
    x, ones = leaf(make, [1.0]), leaf(make, [1.0])
    (first,) = torch.autograd.grad(x.abs(), x, ones, create_graph=True)
    assert read(torch.autograd.grad(first, x, ones.detach())[0].clone()) == [0]


def broadcasting(make, read):
    assert read(make(torch.ones(2, 1)) * make(torch.ones(2))) == [[1, 1], [1, 1]]


def endless_where(make, read):
    x = make(torch.tensor([-1.0, 1.0]))
    assert read(torch.where(x > 0, x, x * 2)) == [-2, 1]


def keywords(make, read):
    x = leaf(make, [1.0])
    assert read(torch.sub(x, x, alpha=2)) == [-1]


def dropped_weight(make, read):
    x, target, weight = (make(torch.tensor([each])) for each in (1.0, 0.0, 3.0))
    assert read(F.l1_loss(x, target, weight=weight, reduction="sum")) == 3
