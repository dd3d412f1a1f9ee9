"""Losses."""

from __future__ import annotations

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.mlx.common import class_axis


def _classified(
    op: str, input: Operand, target: Operand, ignore_index: int, options: str
) -> str | None:
    # With probabilities as targets, MLX takes it that they sum to 1.
    if "int" not in target.dtype or (target.values == ignore_index).any():
        return None
    return f"nn.losses.{op}({input}, {target}, axis={class_axis(input)}, {options})"


def _kl_div(input: Operand, target: Operand, reduction: str, log_target: bool) -> str | None:
    # MLX takes logarithms as targets, and sums over one dimension before it reduces.
    is_batched = reduction == "batchmean" and input.ndim == 2
    if not log_target or not (reduction == "sum" or is_batched):
        return None
    return f"nn.losses.kl_div_loss({input}, {target}, -1, {'mean' if is_batched else 'sum'!r})"


def _triplet_loss(
    anchor: Operand,
    positive: Operand,
    negative: Operand,
    margin: float,
    p: float,
    eps: float,
    reduction: str,
) -> str | None:
    # MLX takes the root of a sum of powers, which the orders 0 and infinity are not.
    if p == 0 or np.isinf(p):
        return None
    options = f"-1, {p}, {margin}, {eps}, {reduction!r}"
    return f"nn.losses.triplet_loss({anchor}, {positive}, {negative}, {options})"


def _with_eps_in_the_sum(
    anchor: Operand,
    positive: Operand,
    negative: Operand,
    margin: float,
    p: float,
    eps: float,
    reduction: str,
) -> str:
    near, far = (
        f"((({anchor} - {each}).abs() ** {p}).sum(-1) + {eps}) ** {1 / p}"
        for each in (positive, negative)
    )
    return f"({near} - {far} + {margin}).relu()" + f".{reduction}()" * (reduction != "none")


def _cosine_similarity(x1: Operand, x2: Operand, dim: int, eps: float) -> str | None:
    # MLX takes each norm before it broadcasts.
    if x1.ndim != x2.ndim or x1.shape[dim] != x2.shape[dim]:
        return None
    return f"nn.losses.cosine_similarity_loss({x1}, {x2}, {dim}, {eps})"


def _is_near_eps(x1: Operand, x2: Operand, dim: int, eps: float) -> bool:
    first, second = (np.linalg.norm(each.values.astype(float), axis=dim) for each in (x1, x2))
    return bool(((first < eps) | (second < eps) | (first * second < eps)).any())


OPERATORS: dict[str, Spelling] = {
    "l1_loss mse_loss": "nn.losses.{op}({input}, {target}, {reduction})",
    "smooth_l1_loss": "nn.losses.smooth_l1_loss({input}, {target}, {beta}, {reduction})",
    "binary_cross_entropy": (
        "nn.losses.binary_cross_entropy({input}, {target}, {weight}, False, {reduction})"
    ),
    "kl_div": _kl_div,
    "nll_loss nll_loss.2d": lambda op, input, target, ignore_index, reduction: _classified(
        op, input, target, ignore_index, f"{reduction=}"
    ),
    "cross_entropy": lambda op, input, target, ignore_index, reduction, label_smoothing: (
        _classified(op, input, target, ignore_index, f"{label_smoothing=}, {reduction=}")
    ),
    "huber_loss": "nn.losses.huber_loss({input}, {target}, {delta}, {reduction})",
    "binary_cross_entropy_with_logits": (
        "nn.losses.binary_cross_entropy({input}, {target}, {weight}, True, {reduction})"
    ),
    "gaussian_nll_loss": "nn.losses.{op}({input}, {target}, {var}, {full}, {eps}, {reduction})",
    "margin_ranking_loss": "nn.losses.{op}({input1}, {input2}, {target}, {margin}, {reduction})",
    "triplet_margin_loss": _triplet_loss,
    "cosine_similarity": _cosine_similarity,
}

DIFFERENCES: list[Difference] = [
    Difference(
        "triplet_margin_loss",
        "the eps of a triplet loss is added to the sum of the powers, and not to each difference",
        gives=_with_eps_in_the_sum,
    ),
    Difference(
        "cosine_similarity",
        "the eps of a cosine bounds the product of the norms, and not each of them",
        _is_near_eps,
        gives=(
            "norms = {x1}.norm(2, {dim}) * {x2}.norm(2, {dim})\n"
            "({x1} * {x2}).sum({dim}) / norms.clamp(min={eps})"
        ),
    ),
    Difference(
        "gaussian_nll_loss",
        "a variance below eps counts as eps in the gradient too",
        lambda var, eps: (var.values < eps).any(),
        gives="{var} = {var}.clamp(min={eps}); {call}",
    ),
]
