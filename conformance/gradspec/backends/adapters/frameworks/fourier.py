"""The Fourier transforms of a framework that follows `numpy.fft`."""

from __future__ import annotations

from typing import Any

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Spelling


def _arguments(op: str, input: Operand, s: Any, dim: Any, norm: str | None) -> str:
    """For a transform over several dimensions, with those named and no size left at -1."""
    dims = tuple(range(-len(s or input.shape), 0) if dim is None else dim)
    if s is not None:
        own = [input.shape[each] for each in dims]
        if op.startswith(("irfft", "hfft")):
            own[-1] = 2 * (own[-1] - 1)
        s = tuple(old if new == -1 else new for old, new in zip(own, s, strict=True))
    return f"{input}, {s}, {dims}, {norm or 'backward'!r}"


def ffts(module: str, over_one: str, over_several: str) -> dict[str, Spelling]:
    """The entries of a module like `numpy.fft`, which has the transforms with these names."""

    def one(op: str, input: Operand, n: int | None, dim: int, norm: str | None) -> str:
        return f"{module}.{op}({input}, {n}, {dim}, {norm or 'backward'!r})"

    def several(op: str, input: Operand, s: Any, dim: Any, norm: str | None) -> str:
        return f"{module}.{op}({_arguments(op, input, s, dim, norm)})"

    return {
        " ".join(f"fft.{name}" for name in over_one.split()): one,
        " ".join(f"fft.{name}2 fft.{name}n" for name in over_several.split()): several,
        "fft.fftshift fft.ifftshift": f"{module}.{{op}}({{input}}, {{dim}})",
    }
