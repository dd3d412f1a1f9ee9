"""Chains of views, against the same chains in NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from numpy.lib.stride_tricks import sliding_window_view

import refgrad as torch


def steps_forward(index):
    items = index if isinstance(index, tuple) else (index,)
    return all((item.step or 1) > 0 for item in items if isinstance(item, slice))


def dim_of(draw, array):
    return draw(st.integers(-array.ndim, array.ndim - 1))


def index(draw, tensor, array):
    drawn = draw(basic_indices(array.shape, allow_newaxis=True).filter(steps_forward))
    items = drawn if isinstance(drawn, tuple) else (drawn,)
    # Without `...`, NumPy gives a single element as a copy.
    return tensor[drawn], array[items if ... in items else (*items, ...)]


def permute(draw, tensor, array):
    order = draw(st.permutations(range(array.ndim)))
    return tensor.permute(order), array.transpose(order)


def movedim(draw, tensor, array):
    source, destination = dim_of(draw, array), dim_of(draw, array)
    return tensor.movedim(source, destination), np.moveaxis(array, source, destination)


def squeeze(draw, tensor, array):
    return tensor.squeeze(), array.squeeze()


def expand(draw, tensor, array):
    shape = (2, *(3 if size == 1 else size for size in array.shape))
    return tensor.expand(shape), np.broadcast_to(array, shape)


def diagonal(draw, tensor, array):
    arguments = draw(st.integers(-2, 2)), *draw(st.permutations(range(array.ndim)))[:2]
    return tensor.diagonal(*arguments), array.diagonal(*arguments)


def unfold(draw, tensor, array):
    dim, step = dim_of(draw, array) % array.ndim, draw(st.integers(1, 3))
    size = draw(st.integers(0, array.shape[dim]))
    windows = sliding_window_view(array, size, dim)
    return tensor.unfold(dim, size, step), windows[(slice(None),) * dim + (slice(0, None, step),)]


VIEWS_BY_LEAST_RANK = [[index, permute, squeeze, expand], [movedim, unfold], [diagonal]]


@st.composite
def chains(draw):
    """A leaf, its clone, a view of the clone, and in NumPy the same view of the flat indices."""
    shape = draw(array_shapes(max_dims=3, max_side=4))
    array = np.arange(np.prod(shape)).reshape(shape)
    leaf = torch.tensor(array, dtype=torch.float64, requires_grad=True)
    base = view = leaf.clone()
    for _ in range(draw(st.integers(1, 4))):
        possible = [each for some in VIEWS_BY_LEAST_RANK[: array.ndim + 1] for each in some]
        view, array = draw(st.sampled_from(possible))(draw, view, array)
    return leaf, base, view, array


@given(chains())
def test_a_view_shows_the_same_elements(chain):
    _, _, view, indices = chain
    assert (view.shape, view.tolist()) == (indices.shape, indices.tolist())


@given(chains(), st.booleans())
def test_the_gradient_adds_up_where_the_elements_lie(chain, write_to_base):
    leaf, base, view, indices = chain
    if write_to_base:
        base.mul_(3)
    cotangent = np.arange(1.0, indices.size + 1).reshape(indices.shape)
    view.backward(torch.tensor(cotangent))
    expected = np.bincount(indices.ravel(), cotangent.ravel(), leaf.numel())
    assert leaf.grad.flatten().tolist() == (expected * (3 if write_to_base else 1)).tolist()


@given(chains().filter(lambda chain: np.unique(chain[3]).size == chain[3].size))
def test_a_write_reaches_exactly_the_elements_of_the_view(chain):
    leaf, base, view, indices = chain
    view.mul_(3)
    base.sum().backward()
    factors = np.where(np.isin(np.arange(leaf.numel()), indices), 3, 1)
    assert base.flatten().tolist() == (np.arange(leaf.numel()) * factors).tolist()
    assert leaf.grad.flatten().tolist() == factors.tolist()


@given(chains().filter(lambda chain: chain[3].size), st.data())
def test_reshape_is_a_view_exactly_where_numpy_s_is(chain, data):
    _, base, view, indices = chain
    divisors = [each for each in range(1, indices.size + 1) if indices.size % each == 0]
    shape = (data.draw(st.sampled_from(divisors)), -1)
    ours, theirs = view.reshape(shape), indices.reshape(shape)
    assert ours.tolist() == theirs.tolist()
    assert (ours._base is base) == np.shares_memory(theirs, indices)


def test_a_tensor_shows_its_present_memory_and_geometry_whatever_it_was_made_with():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    x.numpy().flags.writeable = False
    assert x.add_(1).t_().tolist() == [[2, 4], [3, 5]]
    y = torch.tensor([1.0])
    alias = y.detach()
    y.resize_(3).fill_(7)
    assert alias.tolist() == [7]
    alias.data = alias.view(torch.int32)
    assert alias.numpy().dtype == "int32"
