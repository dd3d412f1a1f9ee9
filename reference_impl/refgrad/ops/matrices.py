"""What the files of linear algebra share. A matrix is the last two dimensions of a tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..errors import LinAlgError, invalid_call, require
from ..operator import Operator
from ..promotion import identical_floating
from ..registry import LINALG, Forms
from ..tensors import Tensor
from .flat import constant

# The side of the fixed suite's largest matrix, whose elimination one rounding is seen to cover.
_STEPS_IN_ONE_ROUNDING = 33


def linalg(
    saves: str = "", forms: Forms = Forms.FUNCTION | Forms.OUT, module: str = LINALG, **traits: Any
) -> Callable[[Callable[..., Any]], Operator[Any]]:
    return composite("linalg", forms, saves, module=module, dtype=identical_floating, **traits)


def sides(matrices: Tensor) -> tuple[int, int]:
    require(matrices.ndim >= 2, f"expected matrices, not shape {list(matrices.shape)}")
    return matrices.shape[-2], matrices.shape[-1]


def side_of_square(matrices: Tensor) -> int:
    rows, columns = sides(matrices)
    require(rows == columns, f"expected square matrices, not {rows} by {columns}")
    return rows


def identity(rows: int, columns: int | None = None) -> Tensor:
    return constant(np.eye(rows, columns))


def of_elimination(args: Arguments) -> float:
    """Its error grows with its steps, and a triangular matrix needs none."""
    is_full = np.tril(args.A, -1).any() and np.triu(args.A, 1).any()
    return float(args.A.shape[-1] / _STEPS_IN_ONE_ROUNDING * is_full)


def symmetrised(matrices: Tensor) -> Tensor:
    return (matrices + matrices.mH) / 2


def lapack(routine: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return routine(*args, **kwargs)
    except np.linalg.LinAlgError as error:
        raise invalid_call(str(error), LinAlgError) from None
