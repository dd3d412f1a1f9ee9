"""What `check_function` lets pass and says so, and that something worse still fails."""

import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from small_functions import as_if_contiguous, function, headline, kernel, normal, sine  # noqa: E402

from gradspec import check_function  # noqa: E402
from gradspec.blackbox.account import grouped  # noqa: E402


def test_once_differentiable_is_noted_and_a_silent_constant_is_not_excused():
    coverage = check_function(sine(), normal(3, 4))
    assert coverage.order == 1
    assert "differentiable only once" in str(coverage)
    silent = sine(lambda v, x: (v * x.cos()).detach(), once=False)
    assert "or set order=1" in headline(silent, normal(3, 4))
    assert check_function(silent, normal(3, 4), order=1).order == 1


def test_refused_layouts_are_one_note_and_the_others_are_still_judged():
    def strict(value):
        def checked(x):
            if not x.is_contiguous():
                raise ValueError(f"strides of {x.stride(0)} and {x.stride(1)}")
            return value(x)

        return kernel(checked, lambda v, x: v * x.cos())

    (note,) = check_function(strict(torch.sin), normal(3, 4), order=1).notes
    assert "is transposed; " in note
    assert "refused: forward raises ValueError" in note
    shifted = strict(lambda x: x.sin() + x.storage_offset())
    assert "is at an offset" in headline(shifted, normal(3, 4))


def test_backward_may_refuse_a_cotangent_but_not_trip_over_it():
    def refusing(v, x):
        assert v.is_contiguous(), "no"
        return v * x.cos()

    assert "refused: backward" in str(check_function(sine(refusing), normal(3, 4)))
    tripping = sine(lambda v, x: v.view(-1).view(x.shape) * x.cos())
    assert "backward raises RuntimeError" in headline(tripping, normal(3, 4))


def test_a_slip_that_a_launcher_wraps_is_no_refusal():
    launcher = {"__name__": "triton.runtime"}
    source = "def launch(f):\n try: return f()\n except Exception as e: raise OSError() from e"
    exec(source, launcher)
    tripping = sine(lambda v, x: launcher["launch"](lambda: v.view(-1).view(x.shape) * x.cos()))
    assert "backward raises OSError" in headline(tripping, normal(3, 4))


def test_a_size_may_be_refused_unless_the_reference_takes_it():
    def fn(x):
        return x.view(-1, 2).sin().flatten()

    assert "refused" in str(check_function(fn, normal(4), shapes=("n",)))
    assert "n is 1: forward raises" in headline(fn, normal(4), shapes=("n",), reference=torch.sin)


def test_sizes_that_are_too_large_are_listed_once():
    coverage = check_function(torch.neg, normal(800, 2), shapes=("800 n",), reference=torch.neg)
    assert "n is 127; n is 128; n is 129 and 2 more: over 100000 elements" in coverage.unjudged


def test_lines_are_grouped_only_if_they_say_the_same():
    lines = ["a: size 1", "b: size 20", "c: input0", "d: input1", "e", "e", "f: y[0]", "g: y[1]"]
    assert grouped(lines) == ("a; b: size 1", "c: input0", "d: input1", "e", "f: y[0]", "g: y[1]")


def test_sums_may_be_reordered_but_not_lose_a_term():
    rng = np.random.default_rng(0)

    def bias(terms):
        def gradient(v, x, b):
            return v, sum(v[at] / 3 for at in rng.permutation(len(v))[:terms])

        return kernel(lambda x, b: x + b / 3, gradient)

    check_function(bias(64), normal(64, 3), normal(3))
    assert "the gradient of input1" in headline(bias(63), normal(64, 3), normal(3))


def dropout(read=lambda x: x, factor=2):
    """Its draws follow the order of the memory."""

    def forward(ctx, x):
        memory = torch.empty_like(x)
        memory.as_strided((x.numel(),), (1,)).copy_(torch.rand(x.numel()))
        ctx.keep = memory > 0.5
        return read(x) * ctx.keep * 2

    return function(forward, lambda ctx, v: v * ctx.keep * factor)


def test_other_strides_may_get_other_draws_but_need_their_own_gradient():
    coverage = check_function(dropout(), normal(3, 4))
    assert "x is transposed: the values, as other strides may get" in str(coverage)
    assert "x is transposed: the gradient" in headline(dropout(as_if_contiguous), normal(3, 4))


def test_a_reference_may_draw_other_numbers_but_the_gradient_is_still_judged():
    def reference(x):
        return x * (torch.rand(x.shape) < 0.5) * 2

    coverage = check_function(dropout(), normal(3, 4), reference=reference)
    assert "the values, as the reference may draw" in coverage.unjudged[0]
    assert "finite differences" in headline(dropout(factor=1), normal(3, 4), reference=reference)


def test_randomness_does_not_excuse_values_that_depend_on_the_flags():
    def fn(x, y):
        return (x + y * (1 if x.requires_grad else 2)) * torch.rand(x.shape)

    assert "only y requires grad: the output" in headline(fn, normal(4), normal(4, seed=1))


def test_a_generator_that_is_not_seeded_is_named():
    calls = itertools.count()
    assert "seed any generator" in headline(lambda x: x * next(calls), normal(4))


def test_a_kink_is_no_fault_and_the_rest_is_judged():
    x = torch.tensor([0.0, 1.5, -0.7, 0.3], requires_grad=True)
    check_function(torch.relu, x)
    check_function(kernel(torch.relu, lambda v, x: v * (x >= 0)), x, reference=torch.relu)
    assert "the gradient" in headline(kernel(torch.relu, lambda v, x: v), x)


def test_a_surrogate_gradient_needs_a_reference():
    rounding = kernel(torch.round, lambda v, x: v)
    assert "give a reference" in headline(rounding, normal(3, 4))
    check_function(rounding, normal(3, 4), reference=lambda x: x + (x.round() - x).detach())


def test_a_view_is_noted_unless_the_reference_gives_a_copy():
    assert "shares memory" in str(check_function(torch.t, normal(3, 4)))
    check_function(torch.t, normal(3, 4), reference=torch.t)
    assert "the reference's does not" in headline(
        torch.t, normal(3, 4), reference=lambda x: x.T * 1
    )


def test_mutates_excuses_only_the_input_that_it_names():
    def fn(x, *, total):
        total += x.detach()
        return x.sin()

    options = {"kwargs": {"total": torch.ones(4)}}
    check_function(fn, normal(4), mutates=("total",), **options)
    assert "forward writes to total" in headline(fn, normal(4), mutates=(0,), **options)


def test_a_reference_may_return_what_the_function_writes():
    check_function(torch.Tensor.sin_, normal(4), mutates=(0,), reference=torch.sin)
    found = headline(torch.Tensor.sin_, normal(4), mutates=(0,), reference=torch.cos)
    assert "after the call" in found


def test_backward_may_use_up_a_declared_input_if_it_then_refuses_to_run_again():
    check_function(sine(lambda v, x: v * x.cos_()), normal(4), mutates=(0,))
    silent = sine(lambda v, x: v * x.data.cos_())
    assert "backward runs twice" in headline(silent, normal(4), mutates=(0,))


def test_outputs_are_matched_by_key_or_in_order():
    check_function(lambda x: (x.sin(), None), normal(4), reference=torch.sin)
    check_function(
        lambda x: {"a": x.sin(), "b": x.cos()},
        normal(4),
        reference=lambda x: {"b": x.cos(), "a": x.sin()},
    )


def test_a_tensor_that_the_function_holds_itself_is_not_judged():
    weight = normal(4, seed=1)
    coverage = check_function(lambda x: x * weight, normal(4))
    assert "the gradient of 1 tensor that `fn` holds itself" in coverage.unjudged[0]
    assert weight.grad is None


SQUARE = normal(4, 4).detach()
DOMAINS = {
    "positive": (SQUARE.exp(), lambda x: (x > 0).all()),
    "negative": (-SQUARE.exp(), lambda x: (x < 0).all()),
    "below one": (SQUARE.sigmoid(), lambda x: ((x > 0) & (x < 1)).all()),
    "above one": (1 + SQUARE.exp(), lambda x: (x > 1).all()),
    "probabilities": (SQUARE.softmax(-1), lambda x: ((x.sum(-1) - 1).abs() < 1e-4).all()),
    "log-probabilities": (SQUARE.log_softmax(-1), lambda x: (x.logsumexp(-1).abs() < 0.1).all()),
    "symmetric": (SQUARE + SQUARE.T, lambda x: torch.allclose(x, x.T, atol=1e-5)),
    "lower": (SQUARE.tril(), lambda x: not x.triu(1).any()),
    "upper": (SQUARE.triu(), lambda x: not x.tril(-1).any()),
}


@pytest.mark.parametrize("name", DOMAINS)
def test_values_stay_in_the_domain_and_a_fault_is_still_found(name):
    example, holds = DOMAINS[name]
    seen = []

    def value(x):
        seen.append(bool(holds(x)))
        return x.sin()

    x = example.clone().requires_grad_()
    check_function(kernel(value, lambda v, x: v * x.cos()), x)
    assert all(seen)
    assert "the gradient" in headline(sine(lambda v, x: 1.01 * v * x.cos()), x)


def test_indices_stay_in_range_and_in_order_and_a_permutation_stays_one():
    seen = []

    def fn(x, index, order):
        is_sorted = index.tolist() == sorted(index.tolist())
        seen.append(is_sorted and sorted(order.tolist()) == list(range(4)))
        return x[index][order]

    coverage = check_function(fn, normal(5), torch.tensor([0, 2, 2, 4]), torch.tensor([2, 0, 3, 1]))
    assert not coverage.notes
    assert all(seen)


def test_a_gradient_need_only_be_right_along_the_log_probabilities():
    def loss(x):
        return torch.nn.functional.ctc_loss(x, torch.tensor([1, 2]), (3,), (2,))

    check_function(loss, normal(3, 4).log_softmax(-1))
    assert "the gradient" in headline(loss, normal(3, 4))


def test_masked_scores_are_no_fault():
    x = normal(3, 4).detach().masked_fill(torch.eye(3, 4).bool(), -torch.inf).requires_grad_()
    assert check_function(lambda x: x.softmax(-1), x).order == 2
    wrong = kernel(lambda x: x.softmax(-1), lambda v, x: v * x.softmax(-1))
    assert "the gradient" in headline(wrong, x)


def test_large_values_reach_a_plateau():
    unmasked = kernel(lambda x: x.clamp(-20, 20), lambda v, x: v)
    assert "has large values" in headline(unmasked, normal(3, 4))


def test_fewer_digits_than_the_reference_fail_with_advice():
    found = headline(lambda x: x.half().sin().float(), normal(3, 4), reference=torch.sin)
    assert "with fewer digits on purpose" in found


def test_a_reference_without_a_gradient_still_judges_values_and_shapes():
    def lacking(v, x):
        if len(x) != 4:
            raise NotImplementedError
        return v * x.cos()

    options = {"reference": sine(lacking), "shapes": ("n",)}
    assert "finite differences stand in" in str(check_function(torch.sin, normal(4), **options))
    assert "n is 15: the output" in headline(lambda x: x.sin() + (len(x) > 4), normal(4), **options)
    assert "has the shape [4]" in headline(torch.sin, normal(4), reference=torch.sum)


def test_an_infinity_is_left_open_only_where_rounding_decides_a_singular_result():
    def infinite_if_expanded(value):
        return lambda a: value(a) - (0 if a.stride(0) else torch.inf)

    # Of equal rows it is what rounding leaves, as a determinant is.
    def residue(a):
        return (a[0].sum() / 3 - (a[1] / 3).sum()) * 1e7

    a = normal(2, 9).detach().float().requires_grad_()
    check_function(infinite_if_expanded(residue), a, order=1)
    assert "expanded" in headline(infinite_if_expanded(lambda a: (a * a).sum()), a, order=1)
