"""Reads the arguments of a call as a kernel does."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

NO_REDUCTION, MEAN_REDUCTION = 0, 1  # ATen's codes for reduction="none" and "mean"


def operands_of(args: Any, kwargs: Any) -> tuple[Any, Any]:
    given = dict(zip(("input", "other"), args, strict=False)) | kwargs
    return given.get("input"), given.get("other")


def pair_of(sizes: list[int]) -> list[int]:
    """The height and width of an option, for which one number can stand."""
    return sizes * (2 // len(sizes))


def is_integer(x: Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool)


def working_copy(tensor: Tensor) -> Tensor:
    """An operand as a kernel holds it, in float32 at least, and safe from the kernel's write."""
    return tensor.detach().to(torch.promote_types(tensor.dtype, torch.float32), copy=True)


def reduced_rows(x: Tensor, dims: Any) -> Tensor:
    """A matrix with one row for each result of a reduction. No dims stands for all."""
    reduced = sorted(dim % x.dim() for dim in dims or range(x.dim()))
    kept = [dim for dim in range(x.dim()) if dim not in reduced]
    return x.detach().permute(kept + reduced).reshape(math.prod(x.size(dim) for dim in kept), -1)
