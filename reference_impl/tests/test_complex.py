"""Complex views and writes, against finite differences and against a program without either."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refgrad as torch
from refgrad.autograd import gradcheck, gradgradcheck
from refgrad.autograd.checks import GradcheckError
from refgrad.ops import transcendental

VALUES = np.array([[1 + 2j, -0.5 + 0.3j], [-1.2 - 0.7j, 0.4 - 1.1j]])
# Each view, and what it shows of NumPy's values.
VIEWS = {
    "conj": (torch.conj, np.conj),
    "neg": (torch._neg_view, np.negative),
    "real": (torch.real, np.real),
    "imag": (
        lambda t: t.imag if t.is_complex() else t,
        lambda a: a.imag if np.iscomplexobj(a) else a,
    ),
    "reversed": (lambda t: t.T, np.transpose),
    "tail": (lambda t: t[..., -1:], lambda a: a[..., -1:]),
}
CHAINS = st.lists(st.sampled_from(sorted(VIEWS)), min_size=1, max_size=4)


def point():
    return torch.tensor(VALUES, requires_grad=True)


def through(chain, tensor, side=0):
    for name in chain:
        tensor = VIEWS[name][side](tensor)
    return tensor


@given(CHAINS)
def test_a_chain_of_views_shows_what_numpy_computes(chain):
    assert np.array_equal(through(chain, point()).numpy(force=True), through(chain, VALUES, 1))


@settings(max_examples=15)
@given(CHAINS, CHAINS)
def test_a_write_through_one_chain_has_the_derivatives_of_what_another_shows(written, read):
    def program(z):
        base = z.clone()
        sibling = through(read, base)
        through(written, base).sin_()
        return sibling * 1

    assert gradcheck(program, (point(),))
    direction, step = torch.tensor(VALUES[::-1] * 1j), 1e-6
    _, tangent = torch.func.jvp(program, (point(),), (direction,))
    ahead, behind = (program(point() + way * step * direction) for way in (1, -1))
    assert torch.allclose(tangent, (ahead - behind) / (2 * step), atol=1e-6)


@pytest.mark.parametrize("function", [torch.sin, torch.abs, torch.sgn, torch.angle, torch.asinh])
def test_both_parts_have_their_first_and_second_gradients(function):
    assert gradcheck(function, (point(),)) and gradgradcheck(function, (point(),))


def test_gradcheck_sees_a_missing_conjugate(monkeypatch):
    monkeypatch.setattr(transcendental.sin, "is_holomorphic", False)
    with pytest.raises(GradcheckError, match="mismatch"):
        gradcheck(torch.sin, (point(),))


@pytest.mark.parametrize(
    "name", ["sqrt", "log", "log1p", "asin", "acos", "atanh", "acosh", "asinh", "atan"]
)
@pytest.mark.parametrize("side", [1.0, -1.0])
def test_on_a_cut_the_value_and_the_gradient_are_the_limits_from_the_side_of_the_zero(name, side):
    def at(distance):
        parts = (-2.0, side * distance)
        z = torch.tensor(np.array(complex(*parts[:: -1 if name in ("asinh", "atan") else 1])))
        result = getattr(torch, name)(z.requires_grad_())
        return [result.item(), torch.autograd.grad(result, z, torch.ones_like(z))[0].item()]

    assert np.allclose(at(0.0), at(1e-10))


@pytest.mark.parametrize("name", ["rand", "randn"])
@pytest.mark.parametrize("like", [torch.int64, torch.float32, torch.complex64])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_numbers_like_a_tensor_are_drawn_for_the_dtype_that_is_asked_for(name, like, dtype):
    torch.manual_seed(0)
    expected = getattr(torch, name)(5, dtype=dtype)
    torch.manual_seed(0)
    drawn = getattr(torch, f"{name}_like")(torch.ones(5, dtype=like), dtype=dtype)
    assert drawn.tolist() == expected.tolist()
