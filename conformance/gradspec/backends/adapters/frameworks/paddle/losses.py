"""Losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.paddle.common import keywords_of


def _weighs_nothing(target: Operand, ignore_index: int, reduction: str) -> bool:
    """Paddle takes such a mean to be 0, and PyTorch takes it to be NaN."""
    return reduction == "mean" and bool((target.values == ignore_index).all())


def _nll_loss(
    input: Operand, target: Operand, weight: Any, ignore_index: int, reduction: str
) -> str | None:
    if _weighs_nothing(target, ignore_index, reduction):
        return None
    return f"F.nll_loss({input}, {target}, {weight}, {ignore_index}, {reduction!r})"


def _cross_entropy(
    input: Operand,
    target: Operand,
    weight: Any,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
) -> str | None:
    is_soft = "float" in target.dtype
    if _weighs_nothing(target, ignore_index, reduction):
        return None
    if weight is not None and (is_soft or label_smoothing):
        return None  # It weighs each sample, and not each class.
    if is_soft and not np.allclose(target.values.astype(float).sum(min(1, target.ndim - 1)), 1):
        return None  # Soft labels must add up to 1.
    options = keywords_of(soft_label=is_soft or None, label_smoothing=label_smoothing or None)
    arguments = f"{input}, {target}, {weight}, {ignore_index}, {reduction!r}"
    return f"F.cross_entropy({arguments}, axis={1 if input.ndim > 2 else -1}{options})"


def _with_a_larger_eps(
    input1: Operand, input2: Operand, target: Operand, margin: float, reduction: str
) -> str:
    one, other = (f"(({each} * {each}).sum(-1) + 1e-11)" for each in (input1, input2))
    return (
        f"cosine = ({input1} * {input2}).sum(-1) / ({one} * {other}).sqrt()\n"
        f"apart = (cosine - {margin}).clamp(min=0).where({target} == -1, 0)\n"
        f"(apart + (1 - cosine).where({target} == 1, 0))"
    ) + f".{reduction}()" * (reduction != "none")


OPERATORS: dict[str, Spelling] = {
    "l1_loss mse_loss soft_margin_loss": "F.{op}({input}, {target}, {reduction})",
    # It is defined as Huber's loss divided by `beta`.
    "smooth_l1_loss": lambda input, target, reduction, beta: (
        f"F.smooth_l1_loss({input}, {target}, {reduction!r}, {beta}, is_huber=False)"
        if beta
        else None
    ),
    "kl_div": "F.kl_div({input}, {target}, {reduction}, {log_target})",
    "binary_cross_entropy": "F.{op}({input}, {target}, {weight}, {reduction})",
    "nll_loss nll_loss.2d": _nll_loss,
    "cross_entropy": _cross_entropy,
    "multi_margin_loss": lambda input, target, p, margin, weight, reduction: (
        f"F.multi_margin_loss({input}, {target}, {p}, {margin}, {weight}, {reduction!r})"
        if input.ndim > 1
        else None
    ),
    "multilabel_margin_loss": "F.multi_label_margin_loss({input}, {target}, {reduction})",
    "huber_loss": "F.smooth_l1_loss({input}, {target}, {reduction}, {delta})",
    "binary_cross_entropy_with_logits": (
        "F.{op}({input}, {target}, {weight}, {reduction}, {pos_weight})"
    ),
    "multilabel_soft_margin_loss": (
        "F.multi_label_soft_margin_loss({input}, {target}, {weight}, {reduction})"
    ),
    "poisson_nll_loss": "F.{op}({input}, {target}, {log_input}, {full}, {eps}, {reduction})",
    "gaussian_nll_loss": "F.{op}({input}, {target}, {var}, {full}, {eps}, {reduction})",
    "hinge_embedding_loss": "F.{op}({input}, {target}, {margin}, {reduction})",
    "cosine_embedding_loss": "F.{op}({input1}, {input2}, {target}, {margin}, {reduction})",
    # The signs must be floating-point numbers.
    "margin_ranking_loss": lambda input1, input2, target, margin, reduction: (
        f"F.margin_ranking_loss({input1}, {input2}, "
        f"{target if 'float' in target.dtype else f'{target}.astype({input1}.dtype)'}, "
        f"{margin}, {reduction!r})"
    ),
    "triplet_margin_loss": (
        "F.{op}({anchor}, {positive}, {negative}, {margin}, {p}, {eps}, {swap}, {reduction})"
    ),
    "triplet_margin_with_distance_loss": (
        "F.{op}({anchor}, {positive}, {negative}, None, {margin}, {swap}, {reduction})"
    ),
}

DIFFERENCES: list[Difference] = [
    Difference(
        "hinge_embedding_loss",
        "a label must be 1 or -1",
        lambda target: not np.isin(target.values, (1, -1)).all(),
        undefined=True,
    ),
    Difference(
        "cosine_embedding_loss",
        "1e-11 is added to each squared norm, where PyTorch adds 1e-12",
        lambda input1, input2, target: (
            input1.shape == input2.shape == (*target.shape, *input1.shape[-1:])
        ),
        gives=_with_a_larger_eps,
    ),
    Difference(
        "cross_entropy",
        "the losses for soft labels keep the dimension of the classes, with size 1",
        lambda target, reduction, label_smoothing: (
            reduction == "none" and ("float" in target.dtype or label_smoothing)
        ),
        gives=lambda call, input: f"{call}.unsqueeze({min(input.ndim - 1, 1)})",
    ),
]
