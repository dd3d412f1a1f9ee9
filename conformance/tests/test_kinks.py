"""At a kink any subgradient differs, and anything else fails."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from corruptions import FAILS, Corruption, observed
from torch.utils._python_dispatch import TorchDispatchMode
from written import case_of, parse

import gradspec
from gradreport.results import Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.model.facts import FIRST_ORDER, Aspect, Fact
from gradspec.model.program import Form, Ref, Step
from gradspec.triage.assess import assess

PASS, DIFFERS, FAIL = (Verdict.PASS, None), (Verdict.DIFFERS, "OP-5"), (Verdict.FAIL, "KINK-10")
SMOOTH_FAIL = (Verdict.FAIL, "OP-3")


def verdict_of(case, gradients, aspects=FIRST_ORDER):
    right = observed(case)
    changed = {
        Fact(aspect, name): np.broadcast_to(each, case.subject.buffers[name].shape).astype(float)
        for aspect in aspects
        for name, each in gradients.items()
    }
    seen = replace(right.observation, facts=right.observation.facts | changed)
    result = assess(case, seen, right.backend, 1).result
    return result.verdict, result.rule


def summed(source, **inputs):
    """With cotangents of 1, so that each gradient is a slope."""
    tracked = {name: np.array(each, float) for name, each in inputs.items()}
    case = case_of("kink", parse(f"result = {source}").steps, tracked, {})
    ones = {name: np.ones_like(each) for name, each in case.subject.cotangents.items()}
    return replace(case, subject=case.subject.with_vectors(ones, case.subject.directions))


@pytest.mark.parametrize(
    ("source", "x", "gradient", "verdict"),
    [
        ("x.abs()", [0, -2], [0, -1], PASS),
        ("x.abs()", [0, -2], [1, -1], DIFFERS),
        ("x.abs()", [0, -2], [-0.3, -1], DIFFERS),
        ("x.abs()", [0, -2], [1.01, -1], FAIL),
        ("x.abs()", [0, -2], [np.nan, -1], FAIL),
        ("x.abs()", [0, -2], [0, -0.999], SMOOTH_FAIL),
        ("x.relu() * 3", [0, 1], [3, 3], DIFFERS),
        ("x.relu() * 3", [0, 1], [-1, 3], FAIL),
        ("x.amax()", [3, 3], [1, 0], DIFFERS),
        ("x.amax()", [3, 3], [0.25, 0.75], DIFFERS),
        ("x.amax()", [3, 3], [2, 2], FAIL),
        ("x.amax()", [3, 3], [1, 1], FAIL),
        ("x.amax()", [3, 3], [0, 0], FAIL),
        ("x.amax()", [3, 3], [2, -1], FAIL),
        ("x.amax()", [3, 3, 1], [0.5, 0.25, 0.25], SMOOTH_FAIL),
        ("x.floor()", [1], [1], SMOOTH_FAIL),
        ("x.sqrt()", [0], [0], SMOOTH_FAIL),
    ],
)
def test_a_first_gradient(source, x, gradient, verdict):
    assert verdict_of(summed(source, x=x), {"x": gradient}) == verdict


@pytest.mark.parametrize(
    ("other", "verdict"), [("y", DIFFERS), ("y.detach()", SMOOTH_FAIL), ("x", SMOOTH_FAIL)]
)
def test_atan2_may_have_a_nan_at_the_origin_only_if_both_operands_move(other, verdict):
    assert verdict_of(summed(f"x.atan2({other})", x=[0], y=[0]), {"x": [np.nan]}) == verdict


@pytest.mark.parametrize(("slope", "verdict"), [(1, DIFFERS), (-1, DIFFERS), (-1.000001, FAIL)])
def test_the_limit_of_a_curved_side_is_valid(cases, slope, verdict):
    (case,) = cases("ops/special.i0e/t1/values=one-zero")
    (cotangent,) = case.subject.cotangents.values()
    assert verdict_of(case, {"x": slope * cotangent}) == verdict


@pytest.mark.parametrize(("x", "y", "verdict"), [(1, 0, DIFFERS), (1, 1, FAIL), (0, 0.5, FAIL)])
def test_a_tie_between_two_inputs(x, y, verdict):
    case = summed("torch.maximum(x, y)", x=[2], y=[2])
    assert verdict_of(case, {"x": x, "y": y}) == verdict


@pytest.mark.parametrize(("share", "verdict"), [(1 / 4, Verdict.DIFFERS), (1 / 3, Verdict.FAIL)])
def test_every_element_of_many_short_ties_gets_its_turn(cases, share, verdict):
    (case,) = cases("ops/max_pool2d/t1x19x4x4,kernel_size=2/values=zeros")
    (cotangent,) = case.subject.cotangents.values()
    assert verdict_of(case, {"x": share * cotangent.repeat(2, -1).repeat(2, -2)})[0] is verdict


@pytest.mark.parametrize("aspects", [FIRST_ORDER, [Aspect.SECOND_GRADIENT]])
def test_garbage_in_a_case_with_a_kink(cases, aspects):
    (case,) = cases("ops/abs/t2x3/values=one-zero")
    assert verdict_of(case, {"x": 12345}, aspects)[0] is Verdict.FAIL


@pytest.mark.parametrize(("share", "verdict"), [(1, Verdict.PASS), (1.5, Verdict.FAIL)])
def test_a_second_gradient_lies_between_its_sides(share, verdict):
    case = summed("x.relu() * x", x=[0])
    to_the_right = 2 * case.subject.directions["x"]
    assert verdict_of(case, {"x": share * to_the_right}, [Aspect.SECOND_GRADIENT])[0] is verdict


class Changing(TorchDispatchMode):
    def __init__(self, op, change):
        super().__init__()
        self.op, self.change = op, change

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        return self.change(result) if op is self.op else result


@pytest.mark.parametrize("side", [4, 40])
def test_a_tie_in_a_pooling_excuses_no_other_gradient_of_a_model(side):
    def model(image):
        return torch.nn.functional.max_pool2d(image.relu(), 2).tanh()

    image = torch.arange(side * side, dtype=torch.float64).sin().view(1, side, side)
    image[0, :2, :2] = 0.5
    gradspec.check(model, image.requires_grad_(), strict=True)
    backward = torch.ops.aten.max_pool2d_with_indices_backward.default
    with Changing(backward, lambda grad: grad * 1.01), pytest.raises(gradspec.ConformanceError):
        gradspec.check(model, image)


@pytest.mark.parametrize(
    ("gradient", "verdict"), [([-0.5, 0.5], DIFFERS), ([0.5, -0.5], DIFFERS), ([0.5, 0.5], FAIL)]
)
def test_a_tie_may_be_shared_whichever_index_is_returned(gradient, verdict):
    found = Step("max", Form.METHOD, (Ref("x"), 0, True), result=("values", "indices"))
    steps = [found, *parse("result = values - x.gather(0, indices)").steps]
    case = case_of("shared", steps, {"x": np.array([3.0, 3.0])}, {})
    cotangent = case.subject.cotangents["result"]
    assert verdict_of(case, {"x": cotangent * np.array(gradient)}) == verdict


@pytest.mark.parametrize(
    "case_id",
    [
        "ops/min/t131x2,dim=0/values=ties",
        "ops/min/t131x2,dim=0/values=zeros",
        "ops/max_pool3d/t2x2x3x4x3,kernel_size=2,stride=1/values=ties",
    ],
)
def test_equal_shares_of_long_and_overlapping_ties_are_valid(cases, monkeypatch, case_id):
    def sharing_min(x, dim):
        return x.amin(dim), x.argmin(dim)

    def sharing_pool(x, kernel_size, stride):
        for dim in (2, 3, 4):
            x = x.unfold(dim, kernel_size, stride)
        return x.amax((-3, -2, -1))

    monkeypatch.setattr(torch, "min", sharing_min)
    monkeypatch.setattr(torch.nn.functional, "max_pool3d", sharing_pool)
    adapter, (case,) = PyTorch("torch", "cpu"), cases(case_id)
    result = assess(case, adapter.observe(case.subject), adapter.backend, 1).result
    assert (result.verdict, result.rule) == DIFFERS


@pytest.mark.parametrize(("share", "verdict"), [(1, Verdict.DIFFERS), (1.01, Verdict.FAIL)])
def test_the_shares_of_a_tie_too_long_to_sample_add_up(share, verdict):
    case = summed("x.amax()", x=np.zeros(1000))
    assert verdict_of(case, {"x": share * np.linspace(0, 0.002, 1000)})[0] is verdict


def test_a_slope_that_is_unbounded_one_way_keeps_its_sign(cases):
    (case,) = cases("ops/binary_cross_entropy/t2x3,t2x3/values=one-zero,tracked=x")
    right = observed(case).observation.facts[Fact(Aspect.GRADIENT, "x")]
    assert verdict_of(case, {"x": np.where(np.abs(right) > 1e6, -right, right)}) == FAIL


def test_a_lost_share_shows_in_half_precision(cases):
    right = observed(*cases("ops/min.all/t2x3x4/values=zeros,dtype=float16"))
    assert right.fate_of(Corruption(Fact(Aspect.GRADIENT, "x"), "zero", 2)) == FAILS
