"""Losses."""

from __future__ import annotations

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
}

DIFFERENCES: list[Difference] = []
