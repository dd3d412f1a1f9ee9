"""Losses."""

from __future__ import annotations

from dataclasses import replace

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.formulas import (
    lengthened,
    spare_slot,
)
from gradspec.backends.adapters.frameworks.tinygrad.common import (
    OUT_OF_RANGE,
    is_beyond,
    moved,
)


def _nll_loss(
    input: Operand, target: Operand, weight: Operand | None, ignore_index: int, reduction: str
) -> str | None:
    call = f"{input}.nll_loss({target}, {weight}, {ignore_index}, {reduction!r})"
    return call if input.ndim > 1 else None  # It needs a batch.


def _cross_entropy(
    input: Operand, target: Operand, ignore_index: int, reduction: str, label_smoothing: float
) -> str | None:
    options = f"reduction={reduction!r}, label_smoothing={label_smoothing}"
    if ignore_index == -100:
        return f"{input}.cross_entropy({target}, {options})"
    # Only this one ignores a class, and it takes the classes last.
    scores = input if input.ndim < 3 else f"{input}.permute({moved(input.ndim, 1, -1)})"
    return f"{scores}.sparse_categorical_crossentropy({target}, {ignore_index}, {options})"


def _is_class_beyond(input: Operand, target: Operand, ignore_index: int) -> bool:
    counted = replace(target, values=target.values[target.values != ignore_index])
    return "int" in target.dtype and is_beyond(counted, input.shape[:2][-1])


def _nll_loss_reading_zero(
    call: str, input: Operand, target: Operand, weight: Operand | None, ignore_index: int
) -> str:
    lines = f"ignored = {target} == {ignore_index}\n{spare_slot(input, 1, target, wraps=False)}"
    lines += f"{target} = {target}.masked_fill(ignored, {ignore_index})\n"
    return lines + (lengthened(weight, 0) if weight else "") + call


def _cross_entropy_reading_zero(
    input: Operand, target: Operand, ignore_index: int, reduction: str, label_smoothing: float
) -> str | None:
    """A class that there is not has a row of zeros for its probabilities."""
    if ignore_index != -100:
        return None
    dim = min(input.ndim - 1, 1)
    classes = f"torch.arange({input.shape[dim]}).reshape({(-1,) + (1,) * (input.ndim - dim - 1)})"
    probabilities = f"({target}.unsqueeze({dim}) == {classes}).to({input}.dtype)"
    options = f"{reduction=}, {label_smoothing=}"
    return f"torch.nn.functional.cross_entropy({input}, {probabilities}, {options})"


def _is_nearly_certain(input: Operand) -> bool:
    """Where PyTorch bounds the gradient, although the loss is smooth."""
    variance = input.values.astype(float) * (1 - input.values.astype(float))
    return bool((variance > 0).all() and (variance < 1e-12).any())


def _unbounded_entropy(input: Operand, target: Operand, reduction: str) -> str:
    losses = f"(({target} - 1) * (-{input}).log1p() - {target} * {input}.log())"
    return losses if reduction == "none" else f"{losses}.{reduction}()"


OPERATORS: dict[str, Spelling] = {
    "binary_cross_entropy": "{input}.binary_crossentropy({target}, {reduction})",
    "nll_loss nll_loss.2d": _nll_loss,
    "cross_entropy": _cross_entropy,
    "binary_cross_entropy_with_logits": (
        "{input}.binary_crossentropy_logits({target}, {reduction}, {pos_weight})"
    ),
}

DIFFERENCES: list[Difference] = [
    Difference(
        "binary_cross_entropy",
        "a binary cross entropy and its gradient have no bound near 0 and 1",
        _is_nearly_certain,
        gives=_unbounded_entropy,
    ),
    Difference(
        "nll_loss nll_loss.2d", OUT_OF_RANGE, _is_class_beyond, gives=_nll_loss_reading_zero
    ),
    Difference(
        "cross_entropy",
        OUT_OF_RANGE,
        # It ignores no class unless it is told to, so PyTorch's default is out of range.
        lambda input, target, ignore_index: _is_class_beyond(
            input, target, 0 if ignore_index == -100 else ignore_index
        ),
        gives=_cross_entropy_reading_zero,
    ),
]
