"""`check` holds the whole to finite differences, and so finds faults of the user's formula."""

import warnings

import pytest
import torch
import torch.nn.functional as F

import gradspec


def tracked(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def guarded_acos(w):
    angle = w.clamp(-1, 1).acos()
    return angle * torch.zeros(())


def guarded_quotient(x):
    quotient = x.sin() / x
    return torch.where(x == 0, 1, quotient).exp()


def guarded_softplus(x):
    grown = x.exp()
    return torch.where(x > 20, x, grown.log1p())


def flat_branch(x):
    safe = torch.where(x == 0, 1, x)
    return torch.where(x == 0, 1, safe.expm1() / safe)


def identity_of_kinks(x):
    rising = x.relu()
    return rising - (-x).relu()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("function", "at", "line", "words"),
    [
        (guarded_acos, 1.0, "angle = ", "is nan"),
        (guarded_quotient, 0.0, "quotient = ", "is nan"),
        (guarded_softplus, 100.0, "grown = ", "is nan"),
        (lambda x: (x[:1] * x[:1]).sqrt(), 0.0, "sqrt", "is nan"),
        (flat_branch, 0.0, "safe = ", "at [0] is 0, but finite differences give"),
        (identity_of_kinks, 0.0, "rising = ", "at [0] is 0, but finite differences give"),
    ],
)
def test_a_gradient_that_is_not_the_slope_is_the_users_fault(function, at, line, words, dtype):
    with pytest.raises(gradspec.ConformanceError) as raised:
        gradspec.check(function, tracked(at, 0.5, dtype=dtype), order=1)
    message = str(raised.value).partition("\n")[0]
    assert line in message and words in message and "in your code" in message
    with pytest.raises(AssertionError):
        exec(raised.value.reproduction, {"__name__": "__main__"})
    gradspec.check(function, tracked(0.25, 0.5, dtype=dtype), order=1)


@pytest.mark.parametrize(
    "function",
    [
        torch.relu,
        torch.abs,
        lambda x: x.amax(),
        lambda x: x.median(0).values,
        lambda x: x.sort().values,
        lambda x: x + (x.round() - x).detach(),
        lambda x: x * torch.no_grad()(torch.cos)(x + 1),
        lambda x: x * x.sum().item(),
        lambda x: F.embedding(torch.tensor([0, 1]), x[:, None], padding_idx=0),
    ],
)
def test_a_true_kink_and_a_deliberate_cut_are_no_fault(function):
    assert gradspec.check(function, tracked(0.0, 0.0, 0.0, 1.0, -1.0)).order


def test_an_infinite_slope_is_no_fault():
    gradspec.check(torch.sqrt, tracked(0.0, 4.0), order=1)


def test_a_surrogate_excuses_only_the_inputs_that_reach_it():
    def function(table, x):
        return F.embedding(torch.tensor([0]), table[:, None], padding_idx=0) + identity_of_kinks(x)

    assert "surrogate" in str(gradspec.check(function, tracked(1.0), tracked(1.0)))
    with pytest.raises(gradspec.ConformanceError, match="gradient of x"):
        gradspec.check(function, tracked(1.0), tracked(0.0))


def test_only_a_value_with_a_history_warns_when_it_leaves_through_numpy():
    def function(x, y):
        return x * torch.from_numpy(y.sin().detach().cpu().numpy().copy())

    with pytest.warns(UserWarning, match=r"from_numpy.* leaves through NumPy"):
        assert gradspec.check(function, tracked(1.0), tracked(2.0)).warnings
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        gradspec.check(function, tracked(1.0), torch.ones(1))


@pytest.mark.parametrize("ties", [3, 5, 9])
def test_a_median_of_ties_is_no_fault(ties):
    def function(x):
        return x.median(1).values + x.sum()

    for check in (gradspec.check, gradspec.check_function):
        check(lambda x, y: function(x) * y, tracked([0.5] * ties), tracked(2.0))
