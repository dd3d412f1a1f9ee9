"""For each excuse that a framework can have: a case, and an observation that has just that excuse.

The framework is the reference itself, through an adapter with one entry changed.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

from gradreport.results import Backend
from gradspec import Difference, Framework
from gradspec.backends.adapters.adapter import Translating
from gradspec.cases.case import Case
from gradspec.cases.suite import Selection
from gradspec.model.observation import Observation
from gradspec.model.program import DTYPES

SETUP = """\
import refgrad as torch
def tensor(array, dtype):
    return torch.tensor(array).to(dtype)
def vjp(function, inputs, cotangents):
    pairs = [each for each in zip(function(*inputs), cotangents) if each[0].requires_grad]
    grads = [None] * len(inputs)
    if pairs:
        outputs, weights = map(list, zip(*pairs))
        assert [each.dtype for each in outputs] == [each.dtype for each in weights]
        grads = torch.autograd.grad(outputs, inputs, weights, create_graph=True, allow_unused=True)
    return [torch.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, grads)]
"""
PLAIN = Framework(
    setup=SETUP,
    dtypes={name: f"torch.{name}" for name in DTYPES},
    tensor="tensor({array}, {dtype})",
    to_numpy="{tensor}.array",
    track="{tensor}.requires_grad_()",
    vjp="vjp({function}, [{inputs}], {cotangents})",
    order=2,
    complex_gradients="pytorch",
    operators={},
)


class Excused(NamedTuple):
    case: Case
    observation: Observation
    backend: Backend


class Kind(NamedTuple):
    case_id: str
    # Words of the message with which the case `differs`.
    words: str
    operators: dict
    difference: Difference | None = None


CAPPED = Difference("relu", "it is capped", gives="{call}.clamp(max=1)")
CLAMPED = Difference("index_select", "it clamps", gives="{index} = {index}.clamp(0, 3); {call}")
CLAMPING = {"index_select": "{input}.index_select({dim}, {index}.clamp(0, 3))"}
OUT_OF_RANGE = "ops/index_select/t3x4,-1,i3/invalid=index-out-of-range"
KINDS = {
    "declared value": Kind(
        "ops/relu/t2x3/plain", "by design", {"relu": "{input}.clamp(0, 1)"}, CAPPED
    ),
    "declared shape": Kind(
        "ops/exp/t2x3/plain",
        "by design",
        {"exp": "{input}.exp()[None]"},
        Difference("exp", "it adds a dimension", gives="{call}.unsqueeze(0)"),
    ),
    "declared dtype": Kind(
        "ops/histc/t2x3x4,bins=4,min=-2,max=2/plain",
        "by design",
        {"histc": "{input}.histc({bins}, {min}, {max}).long()"},
        Difference("histc", "counts are integers", gives="{call}.long()"),
    ),
    "declared acceptance": Kind(OUT_OF_RANGE, "by design", CLAMPING, CLAMPED),
    "wider dtype": Kind(
        "ops/exp/t2x3/dtype=float32", "another dtype", {"exp": "{input}.double().exp()"}
    ),
    "narrower dtype": Kind(
        "ops/mul/t2x3,t2x3/dtype=mixed", "another dtype", {"mul": "({input} * {other}).float()"}
    ),
    "narrower index": Kind(
        "ops/max/t2x3x4,dim=-1/plain",
        "another dtype",
        {"max": "{input}.max({dim})[0], {input}.max({dim})[1].to(torch.int32)"},
    ),
    "ignored NaN": Kind(
        "ops/max/t2x3x4,dim=0/values=nan",
        "at a NaN",
        {"max": "{input}.masked_fill({input} != {input}, -inf).max({dim})"},
    ),
    "NaN that fails a comparison": Kind(
        "ops/relu/t2x3/values=nan", "at a NaN", {"relu": "{input}.where({input} > 0, 0)"}
    ),
    "NaN that fails a hinge": Kind(
        "ops/hinge_embedding_loss/t2x3,signs2x3/values=last-nan,dtype=float32",
        "at a NaN",
        {
            "hinge_embedding_loss": (
                "{input}.where({target} == 1, (1 - {input}).where({input} < 1, 0)).mean()"
            )
        },
    ),
    "NaN passed over in a norm": Kind(
        "ops/norm/t2x3x4,p=inf/values=nan",
        "at a NaN",
        {"norm": "{input}.masked_fill({input} != {input}, 0).norm({p})"},
    ),
    "limit at an infinity": Kind(
        "ops/leaky_relu/t2x3,negative_slope=0/values=infinite",
        "at a NaN",
        {"leaky_relu": lambda input, negative_slope: f"{input}.clamp(min=0)"},
    ),
    "tangent of a NaN": Kind(
        "ops/mean/t0x3,dim=(-1,0)/plain", "at a NaN", {"mean": "{input}.sum({dim}) / 0"}
    ),
    "triangles": Kind(
        "ops/linalg.cholesky/definite3x3/plain",
        "symmetrically",
        {"linalg.cholesky": "torch.linalg.cholesky({A}.tril() + {A}.tril(-1).mT)"},
    ),
}


@cache
def case_named(case_id):
    selection = Selection(case=(case_id,))
    (case,) = [case for batch in selection.batches() for case in selection.cases(batch)]
    return case


def observed(case_id, operators, difference=None, **fields):
    differences = [difference] if difference else []
    framework = replace(PLAIN, operators=operators, differences=differences, **fields)
    adapter, case = Translating("excused:PLAIN", "cpu", framework), case_named(case_id)
    return Excused(case, adapter.observe(case.subject), replace(adapter.backend, name="jax"))


def excused(kind):
    """A fresh observation, which the caller may corrupt."""
    case_id, _, operators, difference = KINDS[kind]
    return observed(case_id, operators, difference)
