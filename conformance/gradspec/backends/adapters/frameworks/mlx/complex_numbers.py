"""Complex numbers and Fourier transforms."""

from __future__ import annotations

import numpy as np

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.fourier import ffts


def _is_kept_by_a_sum(*parts: Operand) -> bool:
    """Only `x + 1j * y` joins two parts, and it spoils an infinity and the sign of a zero."""
    values = np.concatenate([each.values.ravel() for each in parts])
    return bool(np.isfinite(values).all() and not np.signbit(values[values == 0].real).any())


def _norm(normalized: bool) -> str:
    return repr("ortho" if normalized else "backward")


def _stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Operand | None,
    center: bool,
    pad_mode: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
) -> str | None:
    framing = f"{n_fft}, {hop_length}, {win_length}, {window}, {center}"
    options = f"{pad_mode.replace('replicate', 'edge')!r}, {_norm(normalized)}, {onesided}"
    return None if return_complex is False else f"mx.fft.stft({input}, {framing}, {options})"


def _istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Operand | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
    return_complex: bool,
) -> str | None:
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if onesided == return_complex:  # Whole spectra give a complex signal, and only they do.
        return None
    framing = f"{n_fft}, {hop_length}, {win_length}, {window}, {center}"
    return f"mx.fft.istft({input}, {framing}, {_norm(normalized)}, {onesided}, {length})"


OPERATORS: dict[str, Spelling] = {
    "real imag": "mx.{op}({input})",
    # There are no lazy bits, so these are copies.
    "conj conj_physical": "mx.conj({input})",
    "adjoint": "mx.conj(mx.swapaxes({input}, -1, -2))",
    "_neg_view": "mx.negative({input})",
    "resolve_conj resolve_neg": "mx.array({input})",
    "complex": lambda real, imag: (
        f"{real} + 1j * {imag}" if _is_kept_by_a_sum(real, imag) else None
    ),
    "view_as_real": "mx.stack([mx.real({input}), mx.imag({input})], -1)",
    "view_as_complex": lambda input: (
        f"{input}[..., 0] + 1j * {input}[..., 1]" if _is_kept_by_a_sum(input) else None
    ),
    **ffts("mx.fft", "fft ifft rfft irfft", "fft ifft rfft irfft"),
    "stft": _stft,
    "istft": _istft,
}

DIFFERENCES: list[Difference] = []
