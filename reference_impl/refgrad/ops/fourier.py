"""Fourier transforms. All are built from one primitive, so none has a derivative of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arguments import Arguments
from ..composite import composite
from ..dtypes import Array, DType, float32, float64
from ..errors import require
from ..geometry import NOWHERE, Shape, integers, places, wrap_dims
from ..kernel import kernel
from ..promotion import floating, of_input
from ..registry import FFT, FUNCTIONAL, MODULES, Forms
from ..tensors import Tensor
from .flat import constant, rearranged

Sizes = Sequence[int] | None
Transform = Callable[[Tensor, Shape, Shape], Tensor]


@kernel(
    forms=Forms.METHOD,
    derivatives={"input": lambda grad, ctx: grad.summed_waves(ctx.dims, ctx.sign)},
    dtype=lambda args: args.input.dtype.to_complex(),
)
def summed_waves(input: Array, dims: Shape, sign: int) -> Any:
    """Along each dimension, `sum(input[j] * exp(sign * 2j * pi * j * k / n) for j in range(n))`."""
    if not (input.size and dims):
        return input
    return np.fft.fftn(input, axes=dims) if sign < 0 else np.fft.ifftn(input, None, dims, "forward")


def _resized(input: Tensor, dims: Shape, sizes: Shape) -> Tensor:
    """Cut, or filled up with zeros."""
    gaps = [(0, 0)] * input.ndim
    for dim, size in zip(dims, sizes, strict=True):
        input = input.narrow(dim, 0, min(size, input.shape[dim]))
        gaps[dim] = 0, size - input.shape[dim]
    return rearranged(input, np.pad, gaps) if np.any(gaps) else input


def _whole(sign: int) -> Transform:
    return lambda input, dims, sizes: summed_waves(_resized(input, dims, sizes), dims, sign)


def _to_half(sign: int) -> Transform:
    """The spectrum of a real signal is symmetric, so half of the last dimension tells all."""
    return lambda input, dims, sizes: _whole(sign)(input, dims, sizes).narrow(
        dims[-1], 0, sizes[-1] // 2 + 1
    )


def _from_half(sign: int) -> Transform:
    """Each frequency also stands for its mirror image, unless it is that itself (CPLX-9)."""

    def transform(input: Tensor, dims: Shape, sizes: Shape) -> Tensor:
        frequencies = np.arange(sizes[-1])
        counts = 1 + np.sign(sizes[-1] - 2 * frequencies) - (frequencies == 0)
        half = _resized(input, dims[-1:], (sizes[-1] // 2 + 1,))
        weights = constant(counts.reshape(-1, *[1] * (input.ndim - 1 - dims[-1])))
        return summed_waves(_resized(half, dims, sizes) * weights, dims, sign).real

    return transform


def _single_or_double(args: Arguments) -> DType:
    dtype = floating(args)
    require(dtype.to_real() in (float32, float64), f"Unsupported dtype {dtype}")
    return dtype


def _declare(name: str, sign: int, kind: Callable[[int], Transform]) -> None:
    is_inverse = name.startswith("i")

    def over_any(input: Tensor, s: Sizes = None, dim: Sizes = None, norm: str | None = None) -> Any:
        """A size of -1 is the input's. `norm` says which direction divides by the count."""
        require(norm in (None, "backward", "forward", "ortho"), f"there is no norm {norm!r}")
        dims = wrap_dims(range(-len(s or input.shape), 0) if dim is None else dim, input.ndim)
        require(input.ndim if dims else kind is _whole, "there must be a dimension to transform")
        own = [input.shape[each] for each in dims]
        if kind is _from_half:
            own[-1] = 2 * (own[-1] - 1)
        require(s is None or len(s) == len(dims), "there must be one size for each dimension")
        sizes = tuple(a if b == -1 else b for a, b in zip(own, s or own, strict=True))
        require(min(sizes, default=1) > 0, f"Invalid number of data points {sizes}")
        power = 0.5 if norm == "ortho" else (norm == "forward") != is_inverse
        total = kind(sign)(input, dims, sizes)
        return total / math.prod(sizes) ** power if power else total

    def over_two(
        input: Tensor, s: Sizes = None, dim: Sizes = (-2, -1), norm: str | None = None
    ) -> Any:
        return over_any(input, s, dim, norm)

    def over_one(
        input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Any:
        require(n is None or n > 0, f"Invalid number of data points {n}")
        return over_any(input, None if n is None else [n], [dim], norm)

    for suffix, function in {"": over_one, "2": over_two, "n": over_any}.items():
        function.__name__ = name + suffix
        saves = "" if kind is _from_half else "input"  # A real one, for its size.
        forms = Forms.FUNCTION | Forms.OUT
        composite("fft", forms, saves, module=FFT, dtype=_single_or_double)(function)  # type: ignore[arg-type]


_declare("fft", -1, _whole)
_declare("ifft", 1, _whole)
_declare("rfft", -1, _to_half)
_declare("ihfft", 1, _to_half)
_declare("irfft", 1, _from_half)
_declare("hfft", -1, _from_half)


def _shifted(input: Tensor, dim: int | Sizes, direction: int) -> Tensor:
    dims = integers(range(input.ndim) if dim is None else dim)
    require(input.ndim and dims, "there must be a dimension to shift")
    return input.roll([direction * (input.size(each) // 2) for each in dims], dims)  # type: ignore[operator]


@composite("fft", Forms.FUNCTION, module=FFT)
def fftshift(input: Tensor, dim: int | Sizes = None) -> Tensor:
    return _shifted(input, dim, 1)


@composite("fft", Forms.FUNCTION, module=FFT)
def ifftshift(input: Tensor, dim: int | Sizes = None) -> Tensor:
    return _shifted(input, dim, -1)


# Of overlapping frames.


def _window(window: Tensor | None, length: int | None, n_fft: int) -> Tensor:
    """In the middle of its frame."""
    length = n_fft if length is None else length
    require(0 < length <= n_fft, "expected 0 < win_length <= n_fft")
    require(window is None or window.shape == (length,), f"expected a window of size {length}")
    left, given = (n_fft - length) // 2, constant(np.ones(length)) if window is None else window
    return rearranged(given, np.pad, (left, n_fft - length - left))


def _hop(hop_length: int | None, n_fft: int) -> int:
    hop = n_fft // 4 if hop_length is None else hop_length
    require(hop > 0, "expected hop_length > 0")
    return hop


@composite("fft", Forms.CALLS, "input window", dtype=_single_or_double)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Any:
    """A column for each frame. Without `return_complex`, each number is a pair."""
    is_complex = input.is_complex()
    require(is_complex or return_complex is not None, "a real input needs return_complex")
    require(input.ndim in (1, 2) and input.numel() and n_fft > 0, "expected one signal, or a batch")
    require(not (is_complex and onesided), "a complex signal has no one-sided spectrum")
    if center:
        pad = MODULES[FUNCTIONAL]["pad"]
        input = pad(input.unsqueeze(-2), (n_fft // 2,) * 2, pad_mode).squeeze(-2)
    frames = input.unfold(-1, n_fft, _hop(hop_length, n_fft)) * _window(window, win_length, n_fft)
    name = "fft" if is_complex or onesided is False else "rfft"
    spectrum = MODULES[FFT][name](frames, norm="ortho" if normalized else None).mT
    return spectrum.as_pairs() if return_complex is False else spectrum


@composite("fft", Forms.CALLS, "window", dtype=of_input)
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Any:
    """Adds up the windowed frames, and divides by the sum of the windows' squares."""
    require(input.is_complex() and input.ndim in (2, 3) and input.numel(), "expected spectra")
    (bins, count), hop = input.shape[-2:], _hop(hop_length, n_fft)
    onesided = bins != n_fft if onesided is None else onesided
    require(bins == (n_fft // 2 + 1 if onesided else n_fft), "the spectra do not fit n_fft")
    require(hop <= (win_length or n_fft), "expected hop_length <= win_length")
    require(not (onesided and return_complex), "a complex signal has no one-sided spectrum")
    weights = _window(window, win_length, n_fft)
    weights = weights if return_complex else weights.real
    inverse = MODULES[FFT]["ifft" if return_complex else "irfft"]
    frames = inverse(input.mT, n_fft, norm="ortho" if normalized else None) * weights
    start, total = center * (n_fft // 2), n_fft + hop * (count - 1)
    wanted = total - 2 * start if length is None else length
    covered = min(wanted, total - start)
    require(covered > 0, "no element of the signal is left")
    at = np.arange(n_fft) + hop * np.arange(count)[:, None] - start
    at = np.where((at >= 0) & (at < covered), at, NOWHERE)
    envelope = (weights * weights).expand(count, n_fft).add_at_flat(at, (covered,))
    require(np.abs(envelope.array).min() > 1e-11, "the windows do not cover the signal")
    rows = places((*input.shape[:-2], 1, 1)) * covered
    flat = np.where(at == NOWHERE, NOWHERE, rows + at)
    signal = frames.add_at_flat(flat, (*input.shape[:-2], covered)) / envelope
    return _resized(signal, (signal.ndim - 1,), (wanted,))
